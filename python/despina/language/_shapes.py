"""Making tiles, and rearranging their elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from despina.language import _semantics, _types
from despina.language._constexpr import static_int, static_ints
from despina.language._functions import primitive
from despina.language._tensor import Operand, method, tensor, to_tensor

Integers: TypeAlias = "int | Sequence[int]"


def checked_axis(axis: int, value: Operand) -> int:
    """`axis` of `value`, counted from the front."""
    return _semantics.check_axis(static_int(axis, "an axis"), value)


def positions(shape: Sequence[int], axis: int) -> tensor:
    """0, 1, 2, ... along `axis`, with extent 1 on the other axes of `shape`."""
    line = [extent if index == axis else 1 for index, extent in enumerate(shape)]
    return reshape(arange(0, shape[axis]), line)


@primitive
def arange(start: int, end: int) -> tensor:
    """The `int32` values from `start` up to, but not including, `end`."""
    return _semantics.arange(
        static_int(start, "the start of tl.arange"), static_int(end, "the end of tl.arange")
    )


@primitive
def full(shape: Integers, value: Operand, dtype: _types.dtype) -> tensor:
    """A tile whose every element is the scalar `value`."""
    return _semantics.full(static_ints(shape, "an extent"), value, dtype)


@primitive
def zeros(shape: Integers, dtype: _types.dtype) -> tensor:
    """A tile of zeros."""
    return full(shape, 0, dtype)


@primitive
def zeros_like(input: tensor) -> tensor:
    """Zeros of the shape and type of `input`."""
    return full(to_tensor(input).shape, 0, to_tensor(input).dtype)


@primitive
def broadcast(input: Operand, other: Operand) -> tuple[tensor, tensor]:
    """Both operands in the shape that they broadcast to."""
    first, second = _semantics.broadcast_together((input, other))
    return first, second


@method
def broadcast_to(input: Operand, *shape: Integers) -> tensor:
    """`input`, repeated along its axes of extent 1 and along any new leading axes."""
    return _semantics.broadcast_to(input, static_ints(shape, "an extent"))


@method
def reshape(input: Operand, *shape: Integers, can_reorder: bool = False) -> tensor:
    """The same elements in another shape, in row-major order even if `can_reorder`."""
    return _semantics.reshape(input, static_ints(shape, "an extent"))


@method
def view(input: Operand, *shape: Integers) -> tensor:
    """An older name for `tl.reshape`."""
    return reshape(input, *shape)


@method
def ravel(x: Operand, can_reorder: bool = False) -> tensor:
    """The elements of `x` as a tile of rank 1."""
    return reshape(x, to_tensor(x).numel)


@method
def expand_dims(input: Operand, axis: Integers) -> tensor:
    """`input` with a new axis of extent 1 at each `axis`, counted in the result."""
    axes, shape = static_ints(axis, "an axis"), list(to_tensor(input).shape)
    rank = len(shape) + len(axes)
    for each in axes:
        if not -rank <= each < rank:
            raise ValueError(f"invalid axis {each} for a result of rank {rank}")
    normalized = [each % rank for each in axes]
    if len(set(normalized)) != len(axes):
        raise ValueError(f"tl.expand_dims got duplicate axes, normalized axes = {normalized}")
    for each in sorted(normalized):
        shape.insert(each, 1)
    return reshape(input, shape)


@method
def unsqueeze(x: Operand, dim: int) -> tensor:
    """`x` with a new axis of extent 1 at `dim`."""
    return expand_dims(x, dim)


@method
def squeeze(x: tensor, dim: int) -> tensor:
    """`x` without its axis `dim`, which has extent 1."""
    dim = checked_axis(dim, x)
    if x.shape[dim] != 1:
        raise ValueError(f"tl.squeeze needs an axis of extent 1, got axis {dim} of {x}")
    return reshape(x, x.shape[:dim] + x.shape[dim + 1 :])


@method
def permute(input: tensor, *dims: Integers) -> tensor:
    """The tile whose axis `i` is axis `dims[i]` of `input`."""
    return _semantics.permute(input, static_ints(dims, "an axis"))


@method
def trans(input: tensor, *dims: Integers) -> tensor:
    """Like `tl.permute`; without `dims`, it swaps the last two axes."""
    if dims:
        return permute(input, *dims)
    rank = len(to_tensor(input).shape)
    if rank < 2:
        raise ValueError(f"tl.trans needs a tile of rank 2 or more, got {input}")
    return permute(input, *range(rank - 2), -1, -2)


@primitive
def join(a: Operand, b: Operand) -> tensor:
    """`a` and `b` stacked along a new last axis, of extent 2."""
    return _semantics.join(a, b)


@method
def split(a: tensor) -> tuple[tensor, tensor]:
    """The inverse of `tl.join`: the two halves of a last axis of extent 2."""
    return _semantics.split(a)


def merge_pairs(pairs: tensor, axis: int, alternate: bool) -> tensor:
    """Folds the last axis of a `tl.join` into `axis`: element by element, or half after half."""
    shape = list(pairs.shape[:-1])
    order = list(range(len(shape)))
    order.insert(axis + alternate, len(shape))
    shape[axis] *= 2
    return reshape(permute(pairs, order), shape)


@primitive
def interleave(a: Operand, b: Operand) -> tensor:
    """The elements of `a` and `b` in turn, along the last axis."""
    pairs = join(a, b)
    rank = len(pairs.shape) - 1
    return merge_pairs(pairs, rank - 1, alternate=True) if rank else pairs


@primitive
def cat(input: tensor, other: tensor, can_reorder: bool = False, dim: int = 0) -> tensor:
    """`input` followed by `other` along `dim`. Their other extents are equal."""
    dim = checked_axis(dim, input)
    first, second = list(input.shape), list(to_tensor(other).shape)
    if first == second:
        return merge_pairs(join(input, other), dim, alternate=False)
    if len(first) != len(second) or first != [*second[:dim], first[dim], *second[dim + 1 :]]:
        raise ValueError(
            f"tl.cat needs tiles of one shape, except along axis {dim}, got {input} and {other}"
        )
    if input.dtype != other.dtype:
        raise ValueError(f"tl.cat needs tiles of one type, got {input} and {other}")
    length = first[dim] + second[dim]
    left, right = stretch(input, dim, 0, length), stretch(other, dim, first[dim], length)
    return _semantics.where(positions(left.shape, dim) < first[dim], left, right)


def stretch(tile: tensor, axis: int, start: int, length: int) -> tensor:
    """`tile` from `start` on, along an `axis` of `length`. Its ends repeat to fill the rest."""
    shape = [*tile.shape[:axis], length, *tile.shape[axis + 1 :]]
    index = _semantics.maximum(positions(shape, axis) - start, 0, False)
    index = _semantics.minimum(index, tile.shape[axis] - 1, False)
    return gather(tile, broadcast_to(index, shape), axis)


@method
def gather(src: tensor, index: tensor, axis: int) -> tensor:
    """`result[i, j] = src[i, index[i, j]]` for `axis=1`, and likewise for other axes and ranks."""
    return _semantics.gather(src, index, static_int(axis, "an axis"))


@method
def flip(x: tensor, dim: int | None = None) -> tensor:
    """`x` reversed along `dim`, by default the last axis."""
    dim = checked_axis(-1 if dim is None else dim, x)
    mirrored = x.shape[dim] - 1 - positions(x.shape, dim)
    return gather(x, broadcast_to(mirrored, x.shape), dim)
