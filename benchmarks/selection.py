"""Time `tl.topk` beside Triton's on a GPU, and beside `torch.topk` on the CPU.

Each program takes the greatest `k` of one row of float32, and every result is checked. It fails if
one is wrong, if Despina is slower in any case, or if on a GPU its mean speed-up is below 1.3.
"""

import argparse
import importlib
import itertools
import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from harness import loader
from harness.timing import Timer

LENGTHS = (256, 512, 1024, 2048, 4096)
COUNTS = (2, 8, 64)
#: The elements of all the rows together.
ELEMENTS = {"cuda": 1 << 25, "cpu": 1 << 20}
LEAST_MEAN = {"cuda": 1.3, "cpu": 1.0}


def kernel_under(compiler: str) -> Any:
    """The same source, compiled by Triton or by Despina."""
    return importlib.import_module(f"workloads_{compiler}._selection").top_of_each_row


def launcher(
    compiler: str, x: torch.Tensor, k: int, num_warps: int
) -> tuple[Callable[[], object], torch.Tensor]:
    """A call that selects from each row of `x`, and the tensor that it fills."""
    out = torch.full((len(x), k), torch.nan, device=x.device)
    launch = kernel_under(compiler)[(len(x),)]
    return partial(launch, x, out, x.shape[1], k, num_warps=num_warps), out


def compile_once(variant: tuple[str, int, int, int]) -> None:
    """Leave one variant in its compiler's disk cache."""
    compiler, length, k, num_warps = variant
    kernel_under(compiler).warmup(
        torch.float32, torch.float32, length, k, num_warps=num_warps, grid=(1,)
    )


def best_seconds(
    timer: Timer, compilers: list[str], x: torch.Tensor, k: int, warps: list[int]
) -> dict[str, float]:
    """Each contender's time, with the number of warps that suits it best."""
    calls: dict[str, Callable[[], object]] = {"torch": partial(torch.topk, x, k)}
    expected = torch.topk(x, k).values
    for compiler, num_warps in itertools.product(compilers, warps):
        call, out = launcher(compiler, x, k, num_warps)
        call()
        if not torch.equal(out, expected):
            sys.exit(f"{compiler} is wrong for {k} of {x.shape[1]} with num_warps={num_warps}")
        calls[f"{compiler} {num_warps}"] = call
    timings = timer.compare(calls)
    return {
        contender: min(each.seconds for name, each in timings.items() if name.startswith(contender))
        for contender in [*compilers, "torch"]
    }


def main() -> int:
    """Print one row per case, and the geometric mean."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=ELEMENTS, default="cuda")
    parser.add_argument(
        "--warps", type=int, nargs="+", default=[4], help="each compiler gets its best of these"
    )
    parser.add_argument("--jobs", type=int, default=8, help="processes that compile for a GPU")
    args = parser.parse_args()
    on_gpu = args.device == "cuda"
    compilers = loader.choose_compilers("triton,despina" if on_gpu else "despina", args.device)
    folder = tempfile.TemporaryDirectory(prefix="bench-")
    for compiler in compilers:
        loader.stage(Path(folder.name), compiler)
        loader.load(Path(folder.name), compiler, "_selection")
    if on_gpu:  # before this process uses the GPU, which would leave its children without one
        variants = itertools.product(compilers, LENGTHS[::-1], COUNTS[::-1], args.warps)
        with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
            list(pool.map(compile_once, variants))

    torch.manual_seed(0)
    timer, rival, ratios = Timer(args.device), "triton" if on_gpu else "torch", []
    heads = "".join(f"{name + ' us':>12}" for name in [*compilers, "torch"])
    print(f"{'row':>5}{'k':>4}{heads}{'over ' + rival:>13}")
    for length, k in itertools.product(LENGTHS, COUNTS):
        x = torch.randn(ELEMENTS[args.device] // length, length, device=args.device)
        seconds = best_seconds(timer, compilers, x, k, args.warps)
        ratios.append(seconds[rival] / seconds["despina"])
        cells = "".join(f"{each * 1e6:12.1f}" for each in seconds.values())
        print(f"{length:>5}{k:>4}{cells}{ratios[-1]:13.2f}", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.2f}, least {min(ratios):.2f}")
    return 0 if min(ratios) >= 1 and mean >= LEAST_MEAN[args.device] else 1


if __name__ == "__main__":
    sys.exit(main())
