"""Block pointers and tensor descriptors: two ways to address a block of a strided array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from despina.language import _semantics, _types
from despina.language._aggregates import Aggregate
from despina.language._constexpr import as_tuple, static_ints
from despina.language._functions import must_use_result, primitive
from despina.language._shapes import Integers, arange, positions
from despina.language._tensor import Operand, method, tensor, to_tensor

_DESCRIPTOR_ROW_BYTES = 16
_DESCRIPTOR_MAX_RANK = 5


def _pointee(base: Any) -> _types.dtype:
    if isinstance(base, tensor) and isinstance(base.type, _types.pointer_type):
        return base.type.element_ty
    raise TypeError(f"the base must be one pointer, got {base!r}")


def _per_axis(values: Any, what: str, rank: int, dtype: _types.dtype) -> tuple[tensor, ...]:
    scalars = [to_tensor(value) for value in as_tuple(values)]
    if len(scalars) != rank or not all(s.dtype.is_int() and s.numel == 1 for s in scalars):
        raise ValueError(f"{what} must be {rank} integer scalars, one per axis, got {values!r}")
    for scalar in scalars:
        known = _semantics.known_value(scalar) or 0
        if not dtype.get_int_min_value() <= known <= dtype.get_int_max_value():
            raise ValueError(f"{what} must fit in {dtype}, got {known}")
    return tuple([_semantics.full((), scalar, dtype) for scalar in scalars])


def _offsets(values: Any, rank: int) -> tuple[tensor, ...]:
    for value in as_tuple(values):
        if isinstance(value, tensor) and value.dtype.primitive_bitwidth > 32:
            raise TypeError(
                f"the offsets of a block have 32 bits, got {value}\n"
                "help: convert it with .to(tl.int32), or add it to the base pointer"
            )
    return _per_axis(values, "offsets", rank, _types.int32)


def _block_shape(values: Integers) -> tuple[int, ...]:
    shape = static_ints(values, "block_shape")
    if not shape:
        raise ValueError("a block needs at least one axis")
    _semantics.check_shape(shape)
    return shape


def _pads_with_nan(option: str | None) -> bool:
    if option not in (None, "", "zero", "nan"):
        raise ValueError(f"padding_option must be 'zero' or 'nan', got {option!r}")
    return option == "nan"


class block_pointer(Aggregate):
    """What `tl.make_block_ptr` gives."""

    def __init__(
        self, base: tensor, shape: Any, strides: Any, offsets: Any, block_shape: Integers
    ) -> None:
        _pointee(base)
        self.base = base
        self.block_shape = _block_shape(block_shape)
        rank = len(self.block_shape)
        self.extents = _per_axis(shape, "shape", rank, _types.int64)
        self.strides = _per_axis(strides, "strides", rank, _types.int64)
        self.offsets = _offsets(offsets, rank)

    @property
    def type(self) -> _types.pointer_type:
        return _types.pointer_type(_types.block_type(_pointee(self.base), self.block_shape))

    dtype = type

    @must_use_result("It gives a new block pointer, and leaves the old one as it was.")  # type: ignore[untyped-decorator]
    @primitive
    def advance(self, offsets: Sequence[Operand]) -> block_pointer:
        """The same as `tl.advance`."""
        steps = _offsets(offsets, len(self.offsets))
        moved = [
            offset if _semantics.known_value(step) == 0 else offset + step
            for offset, step in zip(self.offsets, steps, strict=True)
        ]
        return block_pointer(self.base, self.extents, self.strides, moved, self.block_shape)

    def _box(self, boundary_check: Integers | None) -> _semantics.Box:
        axes = static_ints(() if boundary_check is None else boundary_check, "boundary_check")
        rank = len(self.block_shape)
        if not all(0 <= axis < rank for axis in axes):
            raise ValueError(f"boundary_check must name axes of a block of rank {rank}, got {axes}")
        checked = [axis in axes for axis in range(rank)]
        return _semantics.Box(
            self.base, self.extents, self.strides, self.offsets, self.block_shape, checked, False
        )

    def _read(self, boundary_check: Integers, padding_option: str) -> tensor:
        block = self._box(boundary_check).read(_pads_with_nan(padding_option))
        # As in Triton, a block pointer shows booleans as bytes.
        return block.to(_types.int8) if block.dtype.is_bool() else block


@primitive
def make_block_ptr(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    offsets: Sequence[Operand],
    block_shape: Integers,
    order: Integers,
) -> block_pointer:
    """Points to the block of `block_shape` at `offsets` in an array of `shape` and `strides`.

    `order` lists the axes from the fastest-varying to the slowest. It is only a hint.
    """
    pointer = block_pointer(base, shape, strides, offsets, block_shape)
    if sorted(static_ints(order, "order")) != list(range(len(pointer.block_shape))):
        raise ValueError(f"order must name each of the block's axes once, got {order}")
    return pointer


@method
def advance(base: block_pointer, offsets: Sequence[Operand]) -> block_pointer:
    """A block pointer that is `offsets` elements further along each axis."""
    if not isinstance(base, block_pointer):
        raise TypeError(f"tl.advance needs a block pointer, got {base!r}")
    return base.advance(offsets)  # type: ignore[no-any-return]


must_use_result(advance, block_pointer.advance._must_use_result)


def _descriptor_atomic(kind: str) -> Any:
    @primitive
    def update(self: tensor_descriptor, offsets: Sequence[Operand], value: tensor) -> None:
        """Atomically combines `value` with the part of the block at `offsets` that is in bounds."""
        pointers, in_bounds = self._address(self._indices(offsets))
        _semantics.atomic(kind, pointers, value, in_bounds, "relaxed", "gpu")

    return update


class tensor_descriptor(Aggregate):
    """A strided array and the shape of the blocks that are moved to and from it.

    What is out of bounds reads as zero, or NaN, and is not written.
    """

    def __init__(
        self,
        handle: tensor,
        shape: Sequence[Operand],
        strides: Sequence[Operand],
        block_type: _types.block_type,
        pads_with_nan: bool = False,
    ) -> None:
        self.base = handle
        self.shape = _per_axis(shape, "shape", len(block_type.shape), _types.int32)
        self._extents = _per_axis(shape, "shape", len(block_type.shape), _types.int64)
        self.strides = _per_axis(strides, "strides", len(block_type.shape), _types.int64)
        self._block_type = block_type
        # As a tensor, it can differ between the arms of a branch or the trips of a loop.
        self._pads_with_nan = to_tensor(pads_with_nan)
        self._rounds_to_tf32 = False
        if pads_with_nan and not block_type.element_ty.is_floating():
            raise ValueError(f"padding with NaN needs floats, got {block_type.element_ty}")

    @property
    def block_type(self) -> _types.block_type:
        """The type of a block."""
        return self._block_type

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The extents of a block."""
        return self.block_type.shape

    @property
    def dtype(self) -> _types.dtype:
        """The type of each element."""
        return self.block_type.element_ty

    @primitive
    def load(self, offsets: Sequence[Operand]) -> tensor:
        """The block at `offsets`. The last offset is a multiple of 16 bytes."""
        pads_with_nan = _semantics.known_value(self._pads_with_nan)
        block = self._box(offsets).read(bool(pads_with_nan))
        if pads_with_nan is None:
            block = self._padded(block, self._in_bounds(self._indices(offsets)))
        return self._rounded(block)

    @primitive
    def store(self, offsets: Sequence[Operand], value: tensor) -> None:
        """Writes `value` to the block at `offsets`. The last offset is a multiple of 16 bytes."""
        self._box(offsets).write(value)

    @primitive
    def gather(self, *args: Any) -> tensor:
        """`gather(rows, column)` loads a block of one row for each of `rows`, from `column` on."""
        pointers, in_bounds = self._address_rows(*args)
        rows = _semantics.load(pointers, in_bounds, None, "", "", False)
        return self._rounded(self._padded(rows, in_bounds))

    @primitive
    def scatter(self, value: tensor, *args: Any) -> None:
        """`scatter(value, rows, column)` stores what `gather(rows, column)` would load."""
        pointers, in_bounds = self._address_rows(*args)
        _semantics.store(pointers, value, in_bounds, "", "")

    atomic_add = _descriptor_atomic("add")
    atomic_and = _descriptor_atomic("and")
    atomic_max = _descriptor_atomic("max")
    atomic_min = _descriptor_atomic("min")
    atomic_or = _descriptor_atomic("or")
    atomic_xor = _descriptor_atomic("xor")

    def _box(self, offsets: Sequence[Operand]) -> _semantics.Box:
        rank = len(self.shape)
        starts = _offsets(offsets, rank)
        return _semantics.Box(
            self.base, self._extents, self.strides, starts, self.block_shape, [True] * rank, True
        )

    def _indices(self, offsets: Sequence[Operand]) -> list[tensor]:
        """Those of the block at `offsets`, one tile per axis."""
        starts = _offsets(offsets, len(self.shape))
        return [start + positions(self.block_shape, axis) for axis, start in enumerate(starts)]

    def _in_bounds(self, indices: Sequence[tensor]) -> tensor:
        pairs = zip(indices, self._extents, strict=True)
        return functools.reduce(operator.and_, [(at >= 0) & (at < extent) for at, extent in pairs])

    def _address(self, indices: Sequence[tensor]) -> tuple[tensor, tensor]:
        """The pointers to the elements at `indices`, and which are in bounds."""
        pointers = self.base
        for index, stride in zip(indices, self.strides, strict=True):
            pointers += index * stride
        return pointers, self._in_bounds(indices)

    def _padded(self, block: tensor, in_bounds: tensor) -> tensor:
        """`block` has zeros where it is out of bounds."""
        if not self.dtype.is_floating() or _semantics.known_value(self._pads_with_nan) == 0:
            return block
        return _semantics.where(self._pads_with_nan & ~in_bounds, float("nan"), block)

    def _rounded(self, block: tensor) -> tensor:
        if not self._rounds_to_tf32:
            return block
        bits = block.to(_types.uint32, bitcast=True)
        nearest_even = (bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000
        return _semantics.where(block != block, block, nearest_even.to(block.dtype, bitcast=True))

    def _address_rows(self, rows: tensor, column: Operand) -> tuple[tensor, tensor]:
        if len(self.shape) != 2 or self.block_shape[0] != 1 or len(to_tensor(rows).shape) != 1:
            raise ValueError(
                "gather and scatter need a block shape of [1, columns] and rows of rank 1, got "
                f"{list(self.block_shape)} and {rows}"
            )
        return self._address([rows[:, None], column + arange(0, self.block_shape[1])[None, :]])


@primitive
def make_tensor_descriptor(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    block_shape: Integers,
    padding_option: str = "zero",
) -> tensor_descriptor:
    """Describes an array of rank 1 to 5, to be moved in blocks of `block_shape`.

    The last stride is 1. `base` and the other strides are multiples of 16 bytes.
    """
    block = _types.block_type(_pointee(base), _block_shape(block_shape))
    if len(block.shape) > _DESCRIPTOR_MAX_RANK:
        raise ValueError(f"a descriptor has at most {_DESCRIPTOR_MAX_RANK} axes, got {block_shape}")
    if block.shape[-1] * max(block.element_ty.itemsize, 1) < _DESCRIPTOR_ROW_BYTES:
        raise ValueError(
            f"Descriptor block shape must have at least {_DESCRIPTOR_ROW_BYTES} bytes in its last "
            f"dimension, got {block.shape[-1]} elements of {block.element_ty.codegen_name()}"
        )
    descriptor = tensor_descriptor(base, shape, strides, block, _pads_with_nan(padding_option))
    if _semantics.known_value(descriptor.strides[-1]) != 1:
        raise ValueError(f"a descriptor's last stride must be the constant 1, got {strides[-1]}")
    return descriptor


def host_descriptor(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    block_shape: Integers,
    pads_with_nan: bool,
    rounds_to_tf32: bool,
) -> tensor_descriptor:
    """What a kernel sees of a `TensorDescriptor`."""
    padding = "nan" if pads_with_nan else "zero"
    descriptor = make_tensor_descriptor(base, shape, strides, block_shape, padding)
    descriptor._rounds_to_tf32 = rounds_to_tf32 and descriptor.dtype is _types.float32
    return descriptor


@primitive
def load_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Operand]) -> tensor:
    """The same as `desc.load(offsets)`."""
    return desc.load(offsets)


@primitive
def store_tensor_descriptor(
    desc: tensor_descriptor, offsets: Sequence[Operand], value: tensor
) -> None:
    """The same as `desc.store(offsets, value)`."""
    desc.store(offsets, value)
