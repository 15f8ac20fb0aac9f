"""Measures how far apart two launches left the same memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch

from despina._commands.compare.copies import Region
from despina._device.tensors import span

#: Elements are widened to float64 this many at a time.
_CHUNK = 1 << 22
#: How many roundings two correct results may be apart.
_ROUNDINGS = 4
#: Long float32 sums in two orders, and approximate functions, differ by far more than a rounding.
_FLOAT32_TOLERANCE = 1e-4
_FLOAT64_TOLERANCE = 1e-10


class Difference(NamedTuple):
    argument: str
    dtype: str
    #: How many elements either launch changed, and how many of those differ.
    written: int
    differing: int
    largest: float
    #: The largest of |ours - theirs| / (|theirs| + the root mean square of what Triton wrote).
    error: float
    tolerance: float

    @property
    def is_close(self) -> bool:
        return self.error <= self.tolerance


def tolerance_of(dtype: torch.dtype) -> float:
    if not dtype.is_floating_point:
        return 0.0
    if dtype.itemsize > 2:
        return _FLOAT32_TOLERANCE if dtype.itemsize == 4 else _FLOAT64_TOLERANCE
    # A few roundings of an 8-bit float would excuse anything.
    return torch.finfo(dtype).eps * (_ROUNDINGS if dtype.itemsize == 2 else 1)


def differences(
    region: Region,
    tensors: Iterable[tuple[str, torch.Tensor]],
    theirs: torch.Tensor,
    slack: float,
) -> Iterator[Difference]:
    """Compares the region as it is with the bytes `theirs`, for each tensor that was written.

    `slack` is the tolerance of the least precise arithmetic in the kernel.
    """
    rest = region.working.clone()
    named = list(tensors)
    for name, tensor in named:
        first, last = span(tensor)
        start = region.offset_of(tensor)
        part = slice(start, start + last - first)
        states = (state[part] for state in (region.initial, theirs, region.working))
        if (found := _compare(name, tensor.dtype, slack, *states)).written:
            yield found
        rest[part] = theirs[part]
    if not torch.equal(rest, theirs):
        name, tensor = named[0]
        yield _compare(f"memory beyond {name}", tensor.dtype, slack, region.initial, theirs, rest)


def _compare(name: str, dtype: torch.dtype, slack: float, *states: torch.Tensor) -> Difference:
    """`states` are the bytes at first, after Triton, and after Despina."""
    written = differing = counted = 0
    squares = largest = error = 0.0
    for theirs, _, are_same in _written_elements(dtype, *states):
        written += len(theirs)
        differing += int((~are_same).sum())
        finite = theirs[theirs.isfinite()]
        squares += float(finite.square().sum())
        counted += len(finite)
    typical = math.sqrt(squares / counted) if counted else 0.0
    for theirs, ours, are_same in _written_elements(dtype, *states) if differing else ():
        if not are_same.all():
            theirs, ours = theirs[~are_same], ours[~are_same]
            gaps = (ours - theirs).abs()
            if not dtype.is_floating_point:  # float64 cannot tell all 64-bit integers apart
                gaps = gaps.clamp(min=1)
            errors = gaps / (theirs.abs() + typical)
            largest = max(largest, float(gaps.nan_to_num(math.inf, math.inf).max()))
            error = max(error, float(errors.nan_to_num(math.inf, math.inf).max()))
    tolerance = max(tolerance_of(dtype), slack) if dtype.is_floating_point else 0.0
    spelling = str(dtype).removeprefix("torch.")
    return Difference(name, spelling, written, differing, largest, error, tolerance)


def _written_elements(
    dtype: torch.dtype, *states: torch.Tensor
) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
    """Triton's values and Despina's in float64, and which are the same. A NaN is like any other."""
    bits = getattr(torch, f"int{dtype.itemsize * 8}")
    size = len(states[0]) // dtype.itemsize * dtype.itemsize
    step = _CHUNK * dtype.itemsize
    for start in range(0, size, step):
        part = slice(start, min(start + step, size))
        initial, theirs, ours = (state[part].clone().view(bits) for state in states)
        is_written = (theirs != initial) | (ours != initial)
        theirs, ours = theirs[is_written], ours[is_written]
        are_same = theirs == ours
        theirs, ours = theirs.view(dtype).double(), ours.view(dtype).double()
        if dtype.is_floating_point:
            are_same |= (theirs == ours) | (theirs.isnan() & ours.isnan())
        yield theirs, ours, are_same
