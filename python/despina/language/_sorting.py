"""Sorting, by a bitonic network.

Floats are sorted as integer keys of the same order, so every element survives bit for bit: -0.0
comes before 0.0, and a NaN beyond the infinity of its sign.
"""

from __future__ import annotations

from despina.language import _types
from despina.language._constexpr import static_int
from despina.language._elementwise import maximum, minimum, where
from despina.language._functions import next_power_of_2, primitive
from despina.language._reductions import xor_sum
from despina.language._shapes import (
    broadcast_to,
    checked_axis,
    full,
    gather,
    positions,
    reshape,
    stretch,
)
from despina.language._tensor import method, tensor


@method
def sort(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """`x` sorted along `dim`, by default the last axis."""
    return _merge_runs(x, dim, descending, shortest_run=2)


@primitive
def bitonic_merge(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """Like `tl.sort`, but quicker, for elements that rise and then fall along `dim`."""
    return _merge_runs(x, dim, descending, shortest_run=None)


@primitive
def topk(x: tensor, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """The `k` greatest elements along `dim`, greatest first; or else the least, least first."""
    dim = checked_axis(-1 if dim is None else dim, x)
    shape = list(x.shape)
    shape[dim] = static_int(k, "k")
    if not 1 <= shape[dim] <= x.shape[dim]:
        raise ValueError(f"tl.topk cannot take {shape[dim]} elements along axis {dim} of {x}")
    return gather(sort(x, dim, descending), broadcast_to(positions(shape, dim), shape), dim)


def _merge_runs(x: tensor, dim: int | None, descending: bool, shortest_run: int | None) -> tensor:
    """Sorts bitonic runs of `shortest_run`, then of twice that, and so on up to the whole axis."""
    dim = checked_axis(-1 if dim is None else dim, x)
    keys = _order_keys(x)
    length, whole = x.shape[dim], next_power_of_2(x.shape[dim])
    if length == whole:
        keys = _run_network(keys, dim, descending, shortest_run or max(length, 2))
    else:
        # The network needs a power of two, so fill the axis up with keys that sort last.
        last = keys.dtype.get_int_min_value() if descending else keys.dtype.get_int_max_value()
        keys = stretch(keys, dim, 0, whole)
        keys = where(positions(keys.shape, dim) < length, keys, full((), last, keys.dtype))
        keys = _run_network(keys, dim, descending, 2)[(*[slice(None)] * dim, slice(length))]
    return _flip_negatives(keys).to(x.dtype, bitcast=True) if x.dtype.is_floating() else keys


def _run_network(keys: tensor, dim: int, descending: bool, run: int) -> tensor:
    index = positions(keys.shape, dim)
    while run <= keys.shape[dim]:
        # Alternate runs fall, which makes each pair of them bitonic. The last run is alone.
        falls = ((index & run) != 0) ^ bool(descending)
        distance = run // 2
        while distance:
            partners = _swap_blocks(keys, dim, distance)
            takes_greater = ((index & distance) != 0) ^ falls
            keys = where(takes_greater, maximum(keys, partners), minimum(keys, partners))
            distance //= 2
        run *= 2
    return keys


def _order_keys(x: tensor) -> tensor:
    if not x.dtype.is_floating():
        return x
    return _flip_negatives(
        x.to(_types.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True)
    )


def _flip_negatives(bits: tensor) -> tensor:
    """Converts between sign-and-magnitude order and two's-complement order, either way."""
    return bits ^ ((bits >> (bits.dtype.int_bitwidth - 1)) & bits.dtype.get_int_max_value())


def _swap_blocks(keys: tensor, dim: int, size: int) -> tensor:
    """Exchanges each block of `size` consecutive elements along `dim` with its neighbour."""
    outer, length, inner = keys.shape[:dim], keys.shape[dim], keys.shape[dim + 1 :]
    pairs = reshape(keys, *outer, length // (2 * size), 2, size, *inner)
    return reshape(pairs ^ xor_sum(pairs, dim + 1, keep_dims=True), keys.shape)
