"""Reductions and scans."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from despina.language import _semantics, _types
from despina.language._constexpr import as_tuple, static_int
from despina.language._elementwise import maximum, minimum, where, widen_bfloat16
from despina.language._functions import next_power_of_2, primitive
from despina.language._rules import rules
from despina.language._shapes import broadcast_to, checked_axis, full, positions, ravel, reshape
from despina.language._tensor import Operand, method, tensor, to_tensor
from despina.language.math import div_rn, exp

_Comparison = Callable[[tensor, tensor], tensor]


@method
def reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Combines the elements along `axis`, or all of them for None, in any order.

    `input` is a tile, or a tuple of tiles of one shape. `combine_fn` takes one scalar of each for
    the left value, then one of each for the right, and returns one of each.
    """
    tiles = [to_tensor(tile) for tile in as_tuple(input)]
    if axis is None:
        results = _semantics.reduce([ravel(tile) for tile in tiles], 0, combine_fn)
    else:
        results = _semantics.reduce(tiles, static_int(axis, "an axis"), combine_fn)
    if keep_dims:
        kept = _kept_shape(tiles[0], axis)
        results = [reshape(result, kept) for result in results]
    return tuple(results) if isinstance(input, tuple) else results[0]


def _kept_shape(tile: tensor, axis: int | None) -> list[int]:
    reduced = range(len(tile.shape)) if axis is None else [checked_axis(axis, tile)]
    return [1 if index in reduced else extent for index, extent in enumerate(tile.shape)]


@method
def associative_scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False) -> Any:
    """Each inclusive prefix along `axis`, or suffix if `reverse`, combined as in `tl.reduce`.

    `combine_fn` need not be commutative: its left value is the one that the scan meets first.
    """
    axis = static_int(axis, "an axis")
    results = _semantics.scan(as_tuple(input), axis, combine_fn, bool(reverse))
    return tuple(results) if isinstance(input, tuple) else results[0]


def _fold(input: Operand, axis: int | None, combine: Any, keep_dims: bool) -> tensor:
    result: tensor = reduce(input, axis, combine, keep_dims)
    return result


def _for_summing(input: Operand, dtype: _types.dtype | None) -> tensor:
    input = to_tensor(input)
    if dtype is None and input.dtype.is_int() and input.dtype.int_bitwidth < 32:
        dtype = _types.get_int_dtype(32, input.dtype.is_int_signed())
    return input if dtype is None else input.to(dtype)


@method
def sum(
    input: Operand,
    axis: int | None = None,
    keep_dims: bool = False,
    dtype: _types.dtype | None = None,
) -> tensor:
    """The sum along `axis`, in `dtype`. By default only integers narrower than 32 bits widen."""
    return _fold(_for_summing(input, dtype), axis, operator.add, keep_dims)


@method
def xor_sum(input: Operand, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The exclusive or of the integers along `axis`."""
    return _fold(input, axis, operator.xor, keep_dims)


@method
def reduce_or(input: Operand, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The bitwise or of the integers along `axis`."""
    return _fold(input, axis, operator.or_, keep_dims)


@method
def any(input: Operand, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """Whether some element along `axis` is not zero, as `int1`."""
    return _fold(to_tensor(input).to(_types.int1), axis, operator.or_, keep_dims)


@method
def all(input: Operand, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """Whether no element along `axis` is zero, as `int1`."""
    return _fold(to_tensor(input).to(_types.int1), axis, operator.and_, keep_dims)


@method
def mean(input: Operand, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The mean along `axis`: in `float64` for that type, and in `float32` for any other."""
    input = to_tensor(input)
    if input.dtype is not _types.float64:
        input = input.to(_types.float32)
    total = sum(input, axis, keep_dims)
    count = input.numel // total.numel
    if count == next_power_of_2(count):  # the reciprocal is exact
        return total * (1 / count)
    return div_rn(total, count)


def _extreme_with_index(
    input: Operand, axis: int | None, beats: _Comparison, keep_dims: bool
) -> tuple[tensor, tensor]:
    def combine(a: tensor, a_index: tensor, b: tensor, b_index: tensor) -> tuple[tensor, tensor]:
        first_wins = beats(a, b) | ((a == b) & (a_index < b_index))
        if b.dtype.is_floating():
            first_wins |= b != b
        return where(first_wins, a, b), where(first_wins, a_index, b_index)

    input = widen_bfloat16(input)
    values, along = (ravel(input), 0) if axis is None else (input, checked_axis(axis, input))
    indices = broadcast_to(positions(values.shape, along), values.shape)
    best, index = _semantics.reduce((values, indices), along, primitive(combine))
    if best.dtype.is_floating():  # among NaNs alone, the order of combining would choose
        index = where(best != best, 0, index)
    shape = _kept_shape(input, axis) if keep_dims else best.shape
    return reshape(best, shape), reshape(index, shape)


def _extremum(name: str, which: str, pick: Any, beats: _Comparison) -> Callable[..., Any]:
    """Makes `tl.max` or `tl.min`."""

    def extremum(
        input: Operand,
        axis: int | None = None,
        return_indices: bool = False,
        return_indices_tie_break_left: bool = True,
        keep_dims: bool = False,
    ) -> Any:
        if return_indices:
            return _extreme_with_index(input, axis, beats, keep_dims)
        input = to_tensor(input)
        if input.dtype.primitive_bitwidth < 32:
            input = input.to(_types.float32 if input.dtype.is_floating() else _types.int32)
        return _fold(input, axis, pick, keep_dims)

    extremum.__name__ = extremum.__qualname__ = name
    extremum.__doc__ = (
        f"The {which} element along `axis`, ignoring NaN; with `return_indices`, also its first "
        "index.\n\nWithout indices, types narrower than 32 bits give `float32` or `int32`."
    )
    return method(extremum)


max = _extremum("max", "greatest", maximum, operator.gt)
min = _extremum("min", "least", minimum, operator.lt)


@method
def argmax(
    input: Operand, axis: int | None = None, tie_break_left: bool = True, keep_dims: bool = False
) -> tensor:
    """The first index of the greatest element along `axis`, ignoring NaN, as `int32`."""
    return _extreme_with_index(input, axis, operator.gt, keep_dims)[1]


@method
def argmin(
    input: Operand, axis: int | None = None, tie_break_left: bool = True, keep_dims: bool = False
) -> tensor:
    """The first index of the least element along `axis`, ignoring NaN, as `int32`."""
    return _extreme_with_index(input, axis, operator.lt, keep_dims)[1]


def _accumulate(
    terms: tensor, axis: int, combine: Any, reverse: bool, identity: int | None
) -> tensor:
    """A scan. With an `identity`, each result leaves out its own term."""

    def extend(total: tensor, _: tensor, more: tensor, before: tensor) -> tuple[tensor, tensor]:
        return combine(total, more), combine(total, before)

    if identity is None:
        result: tensor = associative_scan(terms, axis, combine, reverse)
    else:  # Taking the term away again would lose the small ones before it, or give NaN.
        nothing = full(terms.shape, identity, terms.dtype)
        result = associative_scan((terms, nothing), axis, primitive(extend), reverse)[1]
    return result


@method
def cumsum(
    input: tensor,
    axis: int = 0,
    reverse: bool = False,
    dtype: _types.dtype | None = None,
    exclusive: bool = False,
) -> tensor:
    """The running sum along `axis`, in `dtype`. If `exclusive`, each leaves out its own element.

    By default it widens as `tl.sum` does, and before Triton 3.9 `bfloat16` to `float32`.
    """
    terms = _for_summing(widen_bfloat16(input), dtype)
    if exclusive and terms.dtype.is_int():
        return _accumulate(terms, axis, operator.add, reverse, None) - terms
    return _accumulate(terms, axis, operator.add, reverse, 0 if exclusive else None)


@method
def cumprod(
    input: tensor,
    axis: int = 0,
    reverse: bool = False,
    dtype: _types.dtype | None = None,
    exclusive: bool = False,
) -> tensor:
    """The running product along `axis`, in `dtype`. If `exclusive`, the first result is 1.

    By default it widens as `tl.cumsum` does, but for integers before Triton 3.9.
    """
    factors = widen_bfloat16(input)
    if dtype is not None or rules().widens_products:
        factors = _for_summing(factors, dtype)
    return _accumulate(factors, axis, operator.mul, reverse, 1 if exclusive else None)


@method
def histogram(input: tensor, num_bins: int, mask: Operand | None = None) -> tensor:
    """How often each of `range(num_bins)` occurs where `mask` is true. Other values are ignored."""
    return _semantics.histogram(input, static_int(num_bins, "num_bins"), mask)


@method
def sigmoid(x: Operand) -> tensor:
    """`1 / (1 + exp(-x))`."""
    return 1 / (1 + exp(-x))


@method
def softmax(
    x: tensor, dim: int | None = None, keep_dims: bool = False, ieee_rounding: bool = False
) -> tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`, by default the first axis. It keeps x's shape."""
    dim = 0 if dim is None else dim
    weights = exp(x - max(x, dim, keep_dims=True))
    total = sum(weights, dim, keep_dims=True)
    return div_rn(weights, total) if ieee_rounding else weights / total
