"""Tensor descriptors for a tensor whose rows are groups of unequal size, such as experts' tokens.

A descriptor's extents are fixed at launch, but an access must stop at the end of its group. So the
ragged axis is declared 2**30 rows long, and is addressed from its far end: row `r` of a group of
`size` is row `2**30 - size + r`, which is out of bounds just when `r >= size`. Two axes in front
bring the address back. The second steps by rows, to the group's end. The first has the stride
`2**34 - row_stride`, and 2**30 steps of that are -2**30 rows, modulo 2**64.

Libraries index these descriptors themselves, so the layout is part of the interface.
"""

from collections.abc import Sequence
from typing import Any

import despina.language as tl
from despina._device.descriptor import TensorDescriptor
from despina.runtime.jit import jit

__all__ = [
    "atomic_add_ragged",
    "create_ragged_descriptor",
    "load_ragged",
    "store_ragged",
    "to_ragged_indices",
]

_ROWS = 2**30
#: The extent of the two axes in front, which no coordinate reaches.
_UNBOUNDED = 2**31 - 2**16
_MAX_RANK = 3


def create_ragged_descriptor(
    T: Any, block_shape: Sequence[int], ragged_dim: int = 0
) -> TensorDescriptor:
    """Describes `T`, of rank 2 or 3, to `load_ragged` and `store_ragged`."""
    shape, strides = list(T.shape), list(T.stride())
    axis = ragged_dim + len(shape) * (ragged_dim < 0)
    if not 0 <= axis < len(shape) - 1 or not len(block_shape) == len(shape) <= _MAX_RANK:
        raise ValueError(
            "a ragged descriptor needs a tensor and a block of rank 2 or 3, and a ragged axis that "
            f"is not the last. Got the shape {shape}, the block {block_shape} and axis {ragged_dim}"
        )
    if shape[axis] > _ROWS:
        raise ValueError(f"a ragged axis has at most 2**30 rows, got {shape[axis]}")
    shape[axis] = _ROWS
    return TensorDescriptor(
        T,
        [_UNBOUNDED, _UNBOUNDED, *shape],
        [2**64 // _ROWS - strides[axis], strides[axis], *strides],
        [1, 1, *block_shape],
    )


# Inductor copies these functions into its own files, so their annotations name only `tl`.
@jit
def to_ragged_indices(
    batch_offset: tl.tensor, batch_size: tl.tensor, row: tl.tensor
) -> tuple[int, tl.tensor, tl.tensor]:
    """The coordinates along the two axes in front, and along the ragged axis, of a group's row."""
    return 2**30, batch_offset + batch_size, 2**30 - batch_size + row


@jit
def _offsets(
    descriptor: tl.tensor_descriptor,
    start: tl.tensor,
    size: tl.tensor,
    coords: list[tl.tensor],
    axis: int,
) -> list[tl.tensor]:
    tl.static_assert(
        len(descriptor.shape) == len(coords) + 2,
        "this needs a descriptor from create_ragged_descriptor, and a coordinate for each axis",
    )
    back, end, row = to_ragged_indices(start, size, coords[axis])
    return [back, end] + coords[:axis] + [row] + coords[axis + 1 :]  # noqa: RUF005


@jit
def load_ragged(
    TMA: tl.tensor_descriptor,
    batch_offset: tl.tensor,
    batch_size: tl.tensor,
    coords: list[tl.tensor],
    ragged_dim: int = 0,
) -> tl.tensor:
    """The block at `coords` of `batch_size` rows from `batch_offset`. Later rows read as zero."""
    block = TMA.load(_offsets(TMA, batch_offset, batch_size, coords, ragged_dim))
    return tl.reshape(block, TMA.block_shape[2:])


@jit
def store_ragged(
    TMA: tl.tensor_descriptor,
    batch_offset: tl.tensor,
    batch_size: tl.tensor,
    coords: list[tl.tensor],
    data: tl.tensor,
    ragged_dim: int = 0,
) -> None:
    """Writes the part of `data` that `load_ragged` would read."""
    offsets = _offsets(TMA, batch_offset, batch_size, coords, ragged_dim)
    TMA.store(offsets, data[None, None])


@jit
def atomic_add_ragged(
    TMA: tl.tensor_descriptor,
    batch_offset: tl.tensor,
    batch_size: tl.tensor,
    coords: list[tl.tensor],
    data: tl.tensor,
    ragged_dim: int = 0,
) -> None:
    """Atomically adds the part of `data` that `store_ragged` would write."""
    offsets = _offsets(TMA, batch_offset, batch_size, coords, ragged_dim)
    TMA.atomic_add(offsets, data[None, None])
