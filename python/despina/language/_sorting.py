"""Sorting, selecting and searching.

All of them use PyTorch's order, in which every NaN is greater than infinity. Where indices are
involved, equal elements keep their order, and -0.0 equals 0.0 and one NaN another.
"""

from __future__ import annotations

from typing import Any

from despina.language import _semantics, _types
from despina.language._constexpr import as_tuple, static_int, unwrap
from despina.language._elementwise import minimum, where
from despina.language._functions import next_power_of_2, primitive
from despina.language._network import Network, Words
from despina.language._reductions import sum
from despina.language._shapes import (
    broadcast_to,
    checked_axis,
    full,
    gather,
    positions,
    ravel,
    reshape,
    stretch,
    zeros,
)
from despina.language._tensor import Operand, method, tensor, to_tensor


@method
def sort(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """`x` sorted along `dim`, by default the last axis. NaN is greatest, and -0.0 is below 0.0."""
    dim = _sorted_axis("sort", x, dim)
    return _first_values(x, dim, x.shape[dim], bool(descending))


@method
def argsort(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """The `int32` indices that sort `x` along `dim`. Equal elements keep their order."""
    dim = _sorted_axis("argsort", x, dim)
    return _first_indices(x, dim, x.shape[dim], bool(descending))


@primitive
def sort_by_key(
    keys: tensor, values: Any, dim: int | None = None, descending: bool = False
) -> tuple[tensor, Any]:
    """`keys` sorted along `dim`, and `values` in the same order. Equal keys keep their order.

    `values` is a tile, or a tuple of tiles, of any type. Each is broadcast to the shape of `keys`.
    """
    dim = _sorted_axis("sort_by_key", keys, dim)
    order = _first_indices(keys, dim, keys.shape[dim], bool(descending))
    moved = tuple(gather(broadcast_to(each, keys.shape), order, dim) for each in as_tuple(values))
    return gather(keys, order, dim), moved if isinstance(values, tuple) else moved[0]


@method
def topk(
    x: tensor, k: int, dim: int | None = None, descending: bool = True, return_indices: bool = False
) -> Any:
    """The `k` greatest elements along `dim`, greatest first; or else the least, least first.

    With `return_indices`, also their `int32` indices. Of equal elements, the lower index is first.
    """
    dim, k = _sorted_axis("topk", x, dim), static_int(k, "k")
    if not 1 <= k <= x.shape[dim]:
        raise ValueError(f"tl.topk cannot take {k} elements along axis {dim} of {x}")
    if not return_indices:
        return _first_values(x, dim, k, bool(descending))
    indices = _first_indices(x, dim, k, bool(descending))
    return gather(x, indices, dim), indices


@primitive
def bitonic_merge(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """Like `tl.sort`, but quicker, for elements that rise and then fall along `dim`."""
    dim = _sorted_axis("bitonic_merge", x, dim)
    if x.shape[dim] != next_power_of_2(x.shape[dim]):  # padded keys would not be bitonic
        return sort(x, dim, descending)
    network = Network((_exact_keys(x),), dim, bool(descending), _bits_of(x))
    return _from_exact_keys(network.merged()[0], x.dtype)


@primitive
def searchsorted(sorted_sequence: tensor, values: Operand, right: bool = False) -> tensor:
    """For each of `values`, how many elements of a rising sequence are less than it, as `int32`.

    With `right`, equal elements count too. A sequence of rank 1 serves `values` of any shape.
    Otherwise each row along the last axis serves the same row of `values`.
    """
    axis = _sorted_axis("searchsorted", sorted_sequence, None)
    sequence, wanted = map(_tying_keys, _comparable(sorted_sequence, values))
    shape, length = wanted.shape, sequence.shape[axis]
    if axis == 0:
        wanted = ravel(wanted)
    if wanted.shape[:-1] != sequence.shape[:-1]:
        raise ValueError(
            "tl.searchsorted needs a sequence of rank 1, or a row of values for each of its rows, "
            f"got {sorted_sequence} and {to_tensor(values)}"
        )

    def precedes(keys: tensor) -> tensor:
        return keys <= wanted if right else keys < wanted

    if wanted.shape[axis] == 1:  # one reduction is quicker than a chain of gathers
        return reshape(sum(precedes(sequence).to(_types.int32), axis), shape)
    count = zeros(wanted.shape, _types.int32)
    for bit in reversed(range(length.bit_length())):
        further = minimum(count + (1 << bit), length)
        count = where(precedes(gather(sequence, further - 1, axis)), further, count)
    return reshape(count, shape)


def _comparable(sequence: tensor, values: Operand) -> tuple[tensor, tensor]:
    """Both in a type that holds them. Arithmetic's may wrap or round, and so unsort a sequence."""
    if isinstance(unwrap(values), float) and sequence.dtype.is_int():
        values = full((), values, _types.float64)
    if not isinstance(values, tensor) or values.dtype == sequence.dtype or values.dtype.is_ptr():
        sequence, values = _semantics.promote(sequence, values)
        return sequence, values
    types = sequence.dtype, values.dtype
    if any(each.is_floating() for each in types):
        is_narrow = all(
            each.primitive_bitwidth <= (32 if each.is_floating() else 16) for each in types
        )
        common = _types.float32 if is_narrow else _types.float64
    else:
        is_signed = any(each.is_int_signed() for each in types)
        bits = max(each.int_bitwidth + (is_signed and not each.is_int_signed()) for each in types)
        if bits > 64:
            raise TypeError(
                f"tl.searchsorted has no type that holds both {sequence} and {values}\n"
                "help: cast one of them with .to()"
            )
        common = _types.get_int_dtype(next_power_of_2(bits), is_signed)
    return sequence.to(common), values.to(common)


def _sorted_axis(name: str, x: tensor, dim: int | None) -> int:
    if not x.shape or x.dtype.is_ptr():
        raise TypeError(f"tl.{name} needs a tile of numbers, got {x}")
    return checked_axis(-1 if dim is None else dim, x)


def _first_values(x: tensor, dim: int, count: int, descending: bool) -> tensor:
    keys = _padded(_exact_keys(x), dim, descending)
    (first,) = _first((keys,), dim, count, descending, _bits_of(x))
    return _from_exact_keys(first, x.dtype)


def _first_indices(x: tensor, dim: int, count: int, descending: bool) -> tensor:
    """Sorts keys that end in their index, in one word if both fit."""
    keys = _padded(~_tying_keys(x) if descending else _tying_keys(x), dim, descending=False)
    index = broadcast_to(positions(keys.shape, dim), keys.shape)
    width = keys.dtype.int_bitwidth
    if width == 64:
        return _first((keys, index), dim, count, False, _bits_of(x))[1]
    fits_32_bits = keys.shape[dim] <= 1 << (32 - width)
    word = _types.get_int_dtype(32 if fits_32_bits else 64, keys.dtype.is_int_signed())
    index_bits = 32 - width if fits_32_bits else 32
    packed = keys.to(word) << index_bits | index.to(_types.uint32).to(word)
    (first,) = _first((packed,), dim, count, False, _bits_of(x))
    return (first & (keys.shape[dim] - 1)).to(_types.int32)


def _first(words: Words, dim: int, count: int, descending: bool, element_bits: int) -> Words:
    words = Network(words, dim, descending, element_bits).first(next_power_of_2(count))
    return tuple(word[(*[slice(None)] * dim, slice(count))] for word in words)


def _padded(keys: tensor, dim: int, descending: bool) -> tensor:
    """The network needs a power of two, so the axis is filled with keys that come last."""
    length = keys.shape[dim]
    if length == next_power_of_2(length):
        return keys
    last = keys.dtype.get_int_min_value() if descending else keys.dtype.get_int_max_value()
    keys = stretch(keys, dim, 0, next_power_of_2(length))
    return where(positions(keys.shape, dim) < length, keys, full((), last, keys.dtype))


def _exact_keys(x: tensor) -> tensor:
    """Integers of at least 32 bits, in the order of `x`, from which every bit can be recovered."""
    if x.dtype.is_floating():  # The subtraction wraps negative NaNs round to the top.
        x = _flip_negatives(_signed_bits(x)) - _nans_of_each_sign(x.dtype)
    return x.to(_types.int32) if x.dtype.int_bitwidth < 32 else x


def _from_exact_keys(keys: tensor, dtype: _types.dtype) -> tensor:
    if not dtype.is_floating():
        return keys.to(dtype)
    keys = keys.to(_types.get_int_dtype(dtype.primitive_bitwidth, True))
    return _flip_negatives(keys + _nans_of_each_sign(dtype)).to(dtype, bitcast=True)


def _tying_keys(x: tensor) -> tensor:
    """Integers in the order of `x`, which are the same for both zeros and for all NaNs."""
    if not x.dtype.is_floating():
        return x.to(_types.uint8) if x.dtype.is_bool() else x
    bits = _signed_bits(x)
    top = full((), bits.dtype.get_int_max_value(), bits.dtype)
    size = bits & top
    return where(size > top - _nans_of_each_sign(x.dtype), top, where(bits < 0, -size, size))


def _signed_bits(x: tensor) -> tensor:
    return x.to(_types.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True)


def _flip_negatives(bits: tensor) -> tensor:
    """Converts between sign-and-magnitude order and two's-complement order, either way."""
    return bits ^ ((bits >> (bits.dtype.int_bitwidth - 1)) & bits.dtype.get_int_max_value())


def _nans_of_each_sign(dtype: _types.dtype) -> int:
    without_infinity = {_types.float8e4nv: 1, _types.float8e4b15: 0}
    return without_infinity.get(dtype, (1 << dtype.fp_mantissa_width) - 1)


def _bits_of(x: tensor) -> int:
    return max(x.dtype.primitive_bitwidth, 8)
