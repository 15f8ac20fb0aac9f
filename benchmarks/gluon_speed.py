"""Times the kernels of Triton's Gluon tutorials under both compilers, and ours beside cuBLAS.

Each compiler has a process, and the two take turns, so both meet the same clocks and heat.
"""

import argparse
import functools
import importlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

ROUNDS, ROUND_MILLISECONDS = 7, 20
SIDE, DEPTH, VECTOR_SIDE, OWN_SIDE = 8192, 16384, 32768, 8192


def tutorial(number):
    [path] = Path().glob(f"{number:02}-*.py")
    return importlib.import_module(path.stem)


def operands(dtype, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, device="cuda", dtype=dtype) for shape in shapes]


def elementwise_cases():
    from triton.experimental.gluon import language as gl

    copies, tma, roles = map(tutorial, (3, 4, 8))
    a, b, c = operands(torch.float32, *[(VECTOR_SIDE, VECTOR_SIDE)] * 3)
    for function, *options in [
        (copies.elementwise_add,),
        (copies.elementwise_add_cpasync, gl.SwizzledSharedLayout(1, 1, 1, [1, 0])),
        (copies.elementwise_add_pipelined, 32, 64, 2),
        (copies.elementwise_add_pipelined, 32, 64, 3),
        (tma.elementwise_add_tma, 32, 64, 2),
        (tma.elementwise_add_tma, 64, 128, 3),
        (roles.elementwise_add_warp_specialized, 64, 128, 3, 1, 4),
    ]:
        yield function, (a, b, c), options, lambda: a + b


def matmul_cases():
    wgmma, persistence = map(tutorial, (5, 7))
    small = operands(torch.float16, (64, 128), (128, 128)) + operands(
        torch.float32, *[(64, 128)] * 2
    )
    for width, in_registers in itertools.product([16, 32, 64, 128], [False, True]):
        yield (
            wgmma.small_mma,
            small,
            (width, in_registers, 4),
            lambda: small[0].float() @ small[1].float() + small[2],
        )

    a, b, c = operands(torch.float16, (SIDE, DEPTH), (DEPTH, SIDE), (SIDE, SIDE))

    def configs(buffers):
        found = (wgmma.find_configs(occupancy, torch.float16, buffers) for occupancy in (1, 2))
        return dict.fromkeys(config[:4] for config in itertools.chain(*found))

    plain, shapes = persistence.PersistentTileScheduler, [(128, 2), (64, 3), (64, 4)]
    grouped = map(persistence.GroupedPersistentTileScheduler, (1, 2, 4, 6, 8))
    for function, *options in [
        *((wgmma.blocked_matmul, *config[:3], False, config[3]) for config in configs(1)),
        *((wgmma.blocked_matmul_pipelined, *config) for config in [*configs(2), (64, 256, 128, 4)]),
        *((persistence.matmul_pipelined, 128, 256, *shape, 8) for shape in shapes),
        *((persistence.persistent_matmul, 128, 256, *shape, 8, plain) for shape in shapes),
        *((persistence.persistent_matmul, 128, 256, 64, 3, 8, each) for each in grouped),
        (persistence.persistent_matmul_pipelined, 128, 256, 64, 3, 8, plain),
    ]:
        yield function, (a, b, c), options, lambda: a @ b


def timer(call):
    """Gives a function that returns the milliseconds of one call, replayed from a CUDA graph."""

    def measure(graph, calls):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / calls

    def capture(calls):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            for _ in range(calls):
                call()
        return functools.partial(measure, graph, calls)

    return capture(min(max(round(ROUND_MILLISECONDS / capture(1)()), 1), 200))


def serve(compiler):
    """Answers each line of input with the next case, and then with each of its rounds."""
    compilations = []
    if compiler == "despina":
        importlib.import_module("despina").install_as_triton()
    else:  # its own clock leaves out the launcher that it builds, and loading the binary
        listener = importlib.import_module("triton").knobs.compilation
        listener.listener = lambda times, **_: compilations.append(times.total / 1e6)
    sys.path.insert(0, "")
    tutorial(3).memcpy_1d_cpasync(*operands(torch.float32, (64,), (64,)))
    for function, tensors, options, expected in itertools.chain(
        elementwise_cases(), matmul_cases()
    ):
        input()
        call = functools.partial(function, *tensors, *options)
        compilations.clear()
        # Some cases differ in nothing that a cache sees.
        shutil.rmtree(os.environ[f"{compiler.upper()}_CACHE_DIR"], ignore_errors=True)
        tensors[-1].zero_()
        torch.cuda.synchronize()
        started = time.perf_counter()
        call()
        seconds = time.perf_counter() - started if compiler == "despina" else sum(compilations)
        is_right = torch.allclose(tensors[-1], expected(), rtol=2e-3, atol=0.1)
        words = [getattr(each, "__name__", str(each)).partition("(vec")[0] for each in options]
        name = " ".join([function.__module__[:2], function.__name__, *words])
        measure = timer(call)
        print(json.dumps([name, seconds, is_right]), flush=True)
        for _ in range(ROUNDS):
            input()
            print(measure(), flush=True)
    input()
    print("null", flush=True)


def ask(worker):
    print(file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def compare_compilers(folder):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {
            "TRITON_CACHE_DIR": f"{cache}/t",
            "DESPINA_CACHE_DIR": f"{cache}/d",
        }
        command = [sys.executable, Path(__file__).resolve(), "--serve"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = [
            subprocess.Popen([*command, name], cwd=folder, env=environment, **pipes)
            for name in ("triton", "despina")
        ]
        speeds, compiles, all_right = [], [], True
        print(f"{'':78} {'Triton ms':>10} {'Despina ms':>10} {'speed':>6} {'compile':>8}")
        while all(cases := [ask(worker) for worker in workers]):
            (name, their_seconds, _), (_, our_seconds, is_right) = cases
            rounds = [[ask(worker) for worker in workers] for _ in range(ROUNDS)]
            theirs, ours = map(statistics.median, zip(*rounds, strict=True))
            speeds.append(theirs / ours)
            compiles.append(their_seconds / our_seconds)
            all_right &= is_right
            figures = f"{theirs:10.4f} {ours:10.4f} {speeds[-1]:6.3f} {compiles[-1]:8.2f}"
            print(f"{name:78} {figures}{'' if is_right else ' WRONG'}", flush=True)
    # Triton compiles one kernel for all the tile schedulers that differ only in a closure.
    for what, ratios in ("speed", speeds), ("compiling", [*filter(None, compiles)]):
        mean = statistics.geometric_mean(ratios)
        print(f"{what}: geometric mean {mean:.3f}, least {min(ratios):.3f}, of {len(ratios)}")
    return all_right


def compare_with_cublas():
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tutorials"))
    contenders = dict(importlib.import_module("13_gluon").contenders(OWN_SIDE))
    for call in contenders.values():
        call()
    timers = [*map(timer, contenders.values())]
    rounds = [[measure() for measure in timers] for _ in range(3 * ROUNDS)]
    times = [*map(statistics.median, zip(*rounds, strict=True))]
    for name, milliseconds in zip(contenders, times, strict=True):
        print(f"{name:20} {milliseconds:7.3f} ms, {times[-1] / milliseconds:.3f} of cuBLAS")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="Triton 3.6's python/tutorials/gluon")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve)
    print(torch.cuda.get_device_name())
    compare_with_cublas()
    return int(bool(args.folder) and not compare_compilers(args.folder))


if __name__ == "__main__":
    sys.exit(main())
