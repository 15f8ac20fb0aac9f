"""What `for` and `while` loops take."""

from __future__ import annotations

import builtins
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from despina.language import _semantics
from despina.language._constexpr import static_int
from despina.language._functions import primitive
from despina.language._tensor import Operand, tensor
from despina.language._uses import note_use


class _Bounds:
    def __init__(
        self, arg1: Operand, arg2: Operand | None = None, step: Operand | None = None
    ) -> None:
        self.start: Operand = 0 if arg2 is None else arg1
        self.end: Operand = arg1 if arg2 is None else arg2
        self.step = 1 if step is None else step

    def __iter__(self) -> Iterator[int]:
        bounds = (self.start, self.end, self.step)
        return iter(builtins.range(*[static_int(each, "an unrolled range") for each in bounds]))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.start!r}, {self.end!r}, {self.step!r})"


class static_range(_Bounds):
    """Like `range`, but the loop is unrolled, and its index is known at compile time."""


class range(_Bounds):
    """Like `range`, with hints about how the loop is compiled. None of them changes results.

    `num_stages` is how many iterations' loads may be in flight, and `warp_specialize` asks for
    warps of their own to do the loading. Where there are such warps, their loads run ahead from one
    pass of an inner loop into the next, with or without `flatten`. Loops are never fused, so
    `flatten` only asks for a remark that says whether this happens.
    `loop_unroll_factor` unrolls the loop that many times on a GPU, unless it has a `tl.dot` or
    `num_stages`. The other options are accepted and ignored.
    """

    def __init__(
        self,
        arg1: Operand,
        arg2: Operand | None = None,
        step: Operand | None = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        super().__init__(arg1, arg2, step)
        self.num_stages = num_stages
        if num_stages is not None:
            self.num_stages = min(max(static_int(num_stages, "num_stages"), 1), 1 << 16)
        # It is only a wish, so one that is not known yet is ignored.
        wish = loop_unroll_factor
        wish = _semantics.known_value(wish) if isinstance(wish, tensor) else wish
        factor = static_int(wish or 1, "loop_unroll_factor")
        self.loop_unroll_factor = min(max(factor, 1), 1 << 16)
        self.flatten = bool(flatten)
        self.warp_specialize = bool(warp_specialize)


@primitive
def condition(arg1: Operand, disable_licm: bool = False) -> Operand:
    """The condition of a `while` loop, `arg1`. The option is accepted and ignored."""
    return arg1


def measure_iterable(iterable: Iterable[Any], enough: int) -> tuple[Iterator[Any], int]:
    """An iterator over `iterable`, and its length, counted no further than `enough`."""
    note_use("iter", iterable)
    items = iter(iterable)
    try:
        length = operator.length_hint(items, -1)
    except OverflowError:
        length = enough
    if length >= 0:
        return items, min(length, enough)
    first = list(itertools.islice(items, enough))
    return itertools.chain(first, items), len(first)


def in_fixed_order(collection: Iterable[Any]) -> Iterable[Any]:
    """A set's own order may differ between processes, and would change the kernel's code."""
    return sorted(collection, key=repr) if isinstance(collection, set | frozenset) else collection
