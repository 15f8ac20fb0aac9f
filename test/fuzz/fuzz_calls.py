"""Fuzzes the launch: views that alias, large tensors, tuning, and constants that change.

Each case runs on one back end, and the memory is then compared with what NumPy works out.
"""

import os
import sys
import types

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core
os.environ.setdefault("OMP_NUM_THREADS", "2")

import numpy as np
import torch
from fuzz_call_cases import BLOCKS, CONSTANTS, LARGE_ARENA, SMALL_ARENA, generate
from fuzz_launch import DESPINA, defined, settings
from fuzz_options import parser_for
from fuzz_survey import survey

import despina
from despina.runtime.errors import CompilerBug, ExecutionError

NAMES = {
    **DESPINA,
    "constexpr_function": despina.constexpr_function,
    "ModuleType": types.ModuleType,
}
BACKENDS = {"cpu": ("native", "sim:sm_90", "native", "reference"), "cuda": ("cuda",)}


class Wrong(Exception):
    """Its arguments are the kind of fault, and the details."""


class Memory:
    """The arena, and a model of those of its elements that the case could touch."""

    def __init__(self, case, device):
        self.case, is_large = case, case.storage == "large"
        size, dtype = (LARGE_ARENA, "int8") if is_large else (SMALL_ARENA, "int32")
        self.array = np.empty(size, dtype) if device == "cpu" else None
        self.arena = (
            torch.from_numpy(self.array)
            if device == "cpu"
            else torch.empty(size, dtype=getattr(torch, dtype), device=device)
        )
        self.where = self.near_accesses() if is_large else np.arange(size)
        self.model = np.random.default_rng(case.seed).integers(-99, 99, len(self.where), dtype)
        self.arena[self.where] = torch.from_numpy(self.model).to(device)

    def near_accesses(self):
        sides = [(self.case.places(p), p.start) for p in (self.case.source, self.case.target)]
        wrapped = [(places - start).astype(np.int32) + np.int64(start) for places, start in sides]
        return np.unique(np.add.outer([*wrapped, *(places for places, _ in sides)], [-1, 0, 1]))

    def storage(self, place):
        """The arena's indices at which the storage of this side begins and ends."""
        if self.case.storage != "two":
            return 0, len(self.arena)
        places = self.case.places(place)
        is_short = self.case.overhangs and place is self.case.target
        return int(places.min()), int(places.max()) + 1 - is_short

    def argument(self, place):
        begin, end = self.storage(place)
        whole = (
            torch.from_numpy(self.array[begin:end]) if self.case.storage == "two" else self.arena
        )
        if self.case.is_numpy:
            whole = whole.numpy() if self.case.storage == "two" else self.array
        rest, strides = whole[place.start - begin :], place[1:4]
        if place.view == "whole" and min(strides) >= 0 and not self.case.overhangs:
            if self.case.is_numpy:
                steps = [stride * rest.itemsize for stride in strides]
                return np.ndarray(self.case.shape, rest.dtype, rest, strides=steps)
            return rest.as_strided(self.case.shape, strides)
        if place.view == "row" and place.step > 0:
            return rest[:: place.step][: self.case.shape[2]]
        return rest if place.view == "rest" else rest[:1]

    def bystander(self):
        """An element that the kernel leaves alone: between those that it writes, if one is."""
        reads, writes = (self.case.places(p) for p in (self.case.source, self.case.target))
        others = np.setdiff1d(self.where[self.where > writes.min()], [reads, writes])
        return int(others[0])

    def compare(self, kind, ignored=(0, 0)):
        actual = self.arena[self.where].cpu().numpy()
        is_compared = (self.where < ignored[0]) | (self.where >= ignored[1])
        if len(wrong := np.flatnonzero((actual != self.model) & is_compared)):
            offset = self.where[wrong[0]] - self.case.target.start
            values = f"{actual[wrong[0]]}, not {self.model[wrong[0]]}"
            raise Wrong(kind, f"{len(wrong)} elements differ; target[{offset}] is {values}")


def run_once(call, quantiles):
    call()
    return [1.0 for _ in quantiles]


def launcher(case, kernel, memory):
    """Launches the case. While it is being tuned, somebody else keeps writing beside it."""
    source, target = (memory.argument(place) for place in (case.source, case.target))
    table = torch.arange(64, device=memory.arena.device)
    table[63] = memory.arena[case.target.start :].data_ptr()
    steps, rows, columns = case.shape
    arguments = source, target, table, rows, columns, steps, *case.source[1:4], *case.target[1:4]
    if not case.tuning:
        block = BLOCKS[case.seed // 4 % len(BLOCKS)]
        return lambda: kernel[(despina.cdiv(rows, block),)](*arguments, block)

    def grid(meta):
        memory.arena[bystander] += 1
        memory.model[bystander] += 1
        return (despina.cdiv(rows, meta["BLOCK"]),)

    bystander = memory.bystander()
    configs = [despina.Config({"BLOCK": block}) for block in BLOCKS]
    tuned = despina.autotune(configs, [], do_bench=run_once if case.tuning == "counted" else None)
    tuned_kernel = tuned(kernel)
    return lambda: tuned_kernel[grid](*arguments)


def is_refusal(error):
    kinds = despina.CompilationError, RuntimeError, TypeError, ValueError
    return isinstance(error, kinds) and not isinstance(error, ExecutionError | CompilerBug)


def expect_stop(launch, memory):
    try:
        launch()
    except ExecutionError:
        return memory.compare("corruption", ignored=memory.storage(memory.case.target))
    raise Wrong("corruption", "a store outside its storage raised nothing")


def exercise(case, kernel, backend):
    """Gives a harmless outcome, or raises."""
    memory = Memory(case, "cuda" if backend == "cuda" else "cpu")
    launch = launcher(case, kernel, memory)
    if case.overhangs:
        expect_stop(launch, memory)
        return "passed"
    is_large = case.storage == "large"
    kind = "large tensor" if is_large else "trace of tuning" if case.tuning else "mismatch"
    for gain in (2, 3) if case.is_changed else (2,):
        if gain == 3:
            kind = "stale code"
            exec(CONSTANTS[case.constant].change, kernel.fn.__globals__)
        try:
            compiled = launch()
        except Exception as error:
            if not is_refusal(error) or not (is_large or gain == 3):
                raise
            memory.compare("corruption")
            return "refused"
        case.apply(memory.model, memory.where, gain)
        memory.compare(kind)
        if backend == "native" and case.must_be_fast() and compiled.general_launches:
            raise Wrong("slow code", "views that it keeps apart took the general variant")
    return "passed"


def check(job):
    seed, device, backends = job
    case, backend = generate(seed, device), backends[seed % len(backends)]
    host = {"DESPINA_BACKEND": backend * (backend != "cuda"), "DESPINA_SIM_SEED": str(seed)}
    try:
        with settings(**host), defined(case.text(), NAMES) as kernel:
            return exercise(case, kernel, backend), ""
    except Wrong as wrong:
        return wrong.args[0], f"on {backend}: {wrong.args[1]}"
    except Exception as error:
        return type(error).__name__, f"on {backend}: {error}"


def main():
    args = parser_for(__doc__).parse_args()
    if args.show:
        case = generate(args.seed, args.device)
        return print(f"# {case}\n{case.text()}")
    return survey(check, args, BACKENDS, "calls")


if __name__ == "__main__":
    sys.exit(main())
