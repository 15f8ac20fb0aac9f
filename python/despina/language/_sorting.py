"""Sorting, by a bitonic network.

Floats are sorted as integer keys of the same order, so every element survives bit for bit: -0.0
comes before 0.0, and a NaN beyond the infinity of its sign.
"""

from __future__ import annotations

from despina.language import _types
from despina.language._constexpr import static_int
from despina.language._elementwise import maximum, minimum, where
from despina.language._functions import next_power_of_2, primitive
from despina.language._reductions import reduce, xor_sum
from despina.language._shapes import (
    checked_axis,
    full,
    positions,
    reshape,
    stretch,
)
from despina.language._tensor import method, tensor

# The 32-bit keys in one 16-byte load.
_NEIGHBOURS = 4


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
    k = static_int(k, "k")
    if not 1 <= k <= x.shape[dim]:
        raise ValueError(f"tl.topk cannot take {k} elements along axis {dim} of {x}")
    keys = _select(_whole_keys(x, dim, descending), dim, descending, next_power_of_2(k))
    return _first_values(keys, dim, k, x.dtype)


def _merge_runs(x: tensor, dim: int | None, descending: bool, shortest_run: int | None) -> tensor:
    """Sorts bitonic runs of `shortest_run`, then of twice that, and so on up to the whole axis."""
    dim = checked_axis(-1 if dim is None else dim, x)
    keys = _whole_keys(x, dim, descending)
    # Keys that have been filled up are no longer bitonic.
    run = 2 if keys.shape != x.shape else shortest_run or max(x.shape[dim], 2)
    keys = _run_network(keys, dim, descending, run, keys.shape[dim])
    return _first_values(keys, dim, x.shape[dim], x.dtype)


def _whole_keys(x: tensor, dim: int, descending: bool) -> tensor:
    """The keys of `x`. The network needs a power of two, so the axis is filled with last keys."""
    keys, length = _order_keys(x), x.shape[dim]
    if length == next_power_of_2(length):
        return keys
    last = keys.dtype.get_int_min_value() if descending else keys.dtype.get_int_max_value()
    keys = stretch(keys, dim, 0, next_power_of_2(length))
    return where(positions(keys.shape, dim) < length, keys, full((), last, keys.dtype))


def _first_values(keys: tensor, dim: int, count: int, dtype: _types.dtype) -> tensor:
    keys = keys[(*[slice(None)] * dim, slice(count))]
    return _flip_negatives(keys).to(dtype, bitcast=True) if dtype.is_floating() else keys


def _select(keys: tensor, dim: int, descending: bool, count: int) -> tensor:
    """The first `count` keys in sorted order, for a power of two.

    Of a rising and a falling run, the better key at each position gives the best half of both, as
    a bitonic run. So only runs of `count` are ever sorted, and each round has half as many.
    """
    better = maximum if descending else minimum
    outer, inner = keys.shape[:dim], keys.shape[dim + 1 :]
    if count == 1:
        best: tensor = reduce(keys, dim, better, keep_dims=True)
        return best
    keys = _run_network(keys, dim, descending, 2, count // 2)
    neighbours = _NEIGHBOURS
    while (length := keys.shape[dim]) > count:
        # A GPU thread holds a few neighbours, and then keys that lie far apart. Pairing runs in
        # that order leaves the fewest keys to trade between threads.
        distance = count if neighbours > count else length // 2
        neighbours //= 2
        keys = _merge(keys, dim, (positions(keys.shape, dim) & distance) != 0, count)
        pairs = reshape(keys, *outer, length // (2 * distance), 2, distance, *inner)
        keys = reshape(reduce(pairs, dim + 1, better), *outer, length // 2, *inner)
    return _merge(keys, dim, bool(descending), count)


def _run_network(keys: tensor, dim: int, descending: bool, run: int, longest_run: int) -> tensor:
    while run <= longest_run:
        # Alternate runs fall, which makes each pair of them bitonic. The last run is alone.
        falls = ((positions(keys.shape, dim) & run) != 0) ^ bool(descending)
        keys = _merge(keys, dim, falls, run)
        run *= 2
    return keys


def _merge(keys: tensor, dim: int, falls: tensor | bool, run: int) -> tensor:
    """Sorts each bitonic run of that length, downwards where it `falls`."""
    index = positions(keys.shape, dim)
    while run := run // 2:
        partners = _swap_blocks(keys, dim, run)
        takes_greater = ((index & run) != 0) ^ falls
        keys = where(takes_greater, maximum(keys, partners), minimum(keys, partners))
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
