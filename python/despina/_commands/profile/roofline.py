"""The least time that a launch's bytes and flops need, at the rates that PyTorch reaches here."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from despina import _C
from despina._commands.intercepting import Launch
from despina._device.tensors import HOST
from despina._device.timer import Run, Timer
from despina._inspect.instrumented import Instrumented, words

#: For each of a kernel's counters of dots: the type of the matmul that sets the rate on a GPU, and
#: how many times as fast the tensor cores are on the dot's own type.
_GPU_MATMULS = [("float16", 2), ("float16", 1), ("float32", 1), ("float64", 1), ("float16", 0.5)]
_CPU_MATMULS = [("float32", 1)] * 3 + [("float64", 1), ("float32", 1)]
_COPIED_BYTES = 128 << 20
_GPU_MATMUL_SIZE, _CPU_MATMUL_SIZE = 4096, 768


class Roofline(NamedTuple):
    bytes: int
    flops: int
    #: The milliseconds that each needs by itself.
    memory_time: float
    compute_time: float


def roofline_of(launch: Launch) -> Roofline:
    """Runs it once. A byte counts once for being read and once for being written."""
    kernel, grid, _, args = launch
    device = launch.device()
    twin = Instrumented(kernel, _C.count_work, ["*i64"])
    counters = words(_C.DOT_COUNTERS + 2 * len(kernel._expectations[1]), 0, device)
    twin.start(grid, None, args, counters)
    counts = counters.tolist()
    flops, requested = counts[: _C.DOT_COUNTERS], counts[_C.DOT_COUNTERS :]

    # Both are upper bounds: tiles overlap and are masked, and a range has gaps.
    moved = sum(
        min(requested[2 * reach.parameter + is_write], max(end - begin, 0))
        for reach in kernel._reach(grid, args)
        for is_write, (begin, end) in enumerate((reach.read, reach.written))
    )
    matmuls = zip(flops, _CPU_MATMULS if device == HOST else _GPU_MATMULS, strict=True)
    compute = sum(n / (factor * _flops_per_ms(device, kind)) for n, (kind, factor) in matmuls if n)
    return Roofline(moved, sum(flops), moved / _bytes_per_ms(device), compute)


def _least_time(device: int, work: Callable[[], object]) -> float:
    return min(Timer(device).sample(Run(work)))


def _ones(device: int, kind: str, *shape: int) -> Any:
    torch: Any = importlib.import_module("torch")
    return torch.ones(shape, dtype=getattr(torch, kind), device="cpu" if device == HOST else device)


@functools.cache
def _bytes_per_ms(device: int) -> float:
    source, target = _ones(device, "uint8", 2, _COPIED_BYTES)
    return 2 * _COPIED_BYTES / _least_time(device, lambda: target.copy_(source))


@functools.cache
def _flops_per_ms(device: int, kind: str) -> float:
    torch: Any = importlib.import_module("torch")
    size = _CPU_MATMUL_SIZE if device == HOST else _GPU_MATMUL_SIZE
    left, right, product = _ones(device, kind, 3, size, size)
    return 2 * size**3 / _least_time(device, lambda: torch.mm(left, right, out=product))
