"""Shared memory: buffers, and their views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from despina.language import _semantics, _shapes, _types
from despina.language._constexpr import static_ints, unwrap
from despina.language._functions import primitive
from despina.language._gluon.bits import (
    Arrangement,
    Axes,
    Shape,
    apply,
    is_power_of_2,
    powers_below,
    union,
    without_bits,
)
from despina.language._gluon.layouts import BlockedLayout, spread_of
from despina.language._gluon.memory import Buffer, BufferType
from despina.language._gluon.placed import Placed, agree
from despina.language._gluon.program import (
    build,
    build_tile,
    current,
    integer,
    place,
    refuse_foreign,
    require_blocks,
)
from despina.language._gluon.shared_layouts import (
    NVMMASharedLayout,
    SharedLayout,
    SharedLinearLayout,
    arrangement_of,
)
from despina.language._gluon.tiles import converted, dealt_to
from despina.language._gluon.types import distributed_type
from despina.language._tensor import Operand, tensor, to_tensor

#: The widest swizzle repeats after so many bytes, counted from address zero.
_WIDEST_ALIGNMENT = 1024
_TMA_ALIGNMENT = 128


class shared_memory_descriptor_type(BufferType):
    """A tile in shared memory. Axes in front of those that `layout` has count its stages."""

    def __init__(
        self, element_ty: _types.dtype, shape: Sequence[int], layout: Any, alloc_shape: Any = None
    ) -> None:
        self.element_ty: _types.dtype = unwrap(element_ty)
        self.shape = static_ints(shape, "an extent")
        self.layout = unwrap(layout)
        self.alloc_shape = tuple(alloc_shape or self.shape)
        refuse_foreign(self.layout)
        if not isinstance(self.layout, SharedLayout):
            raise TypeError(
                f"shared memory needs a layout such as SwizzledSharedLayout, got {self.layout!r}"
            )
        if min(self.shape, default=0) < 1:
            raise ValueError(f"a buffer needs positive extents, got {list(self.shape)}")
        leading = self.shape[: max(len(self.shape) - self.layout._rank, 0)]
        self._arrangement = arrangement_of(self.layout, self.shape[len(leading) :])
        stage = self._tile_bytes
        if isinstance(self.layout, NVMMASharedLayout):
            stage = max(stage, _TMA_ALIGNMENT, 8 * self.layout.swizzle_byte_width)
        #: The bytes from one stage to the next, along each leading axis.
        self._strides = tuple(
            stage * math.prod(leading[axis + 1 :]) for axis in range(len(leading))
        )

    def _view(self, **changes: Any) -> shared_memory_descriptor_type:
        view = object.__new__(type(self))
        vars(view).update(vars(self), **changes)
        return view

    @property
    def _tile_shape(self) -> Shape:
        return self.shape[len(self._strides) :]

    @property
    def _element_bytes(self) -> int:
        return 8 if self.element_ty.is_ptr() else max(self.element_ty.itemsize, 1)

    @property
    def _tile_bytes(self) -> int:
        return self._arrangement.span * self._element_bytes

    @property
    def nbytes_per_cta(self) -> int:
        """The bytes of the elements that one block holds."""
        sharers = 1 << union(self._arrangement.blocks).bit_count()
        return math.prod(self.shape) * self._element_bytes // sharers

    def _in_one_block(self) -> shared_memory_descriptor_type:
        axes, taken = Axes(self.shape), union(self._arrangement.blocks)
        shape = tuple(
            extent >> (taken & axes.mask(axis)).bit_count()
            for axis, extent in enumerate(self.shape)
        )
        return self._view(shape=shape, _arrangement=self._arrangement.in_one_block())

    def _text(self, stages: int = 0) -> str:
        if self._strides and not stages:
            stages = -(-self.shape[0] * self._strides[0] // self._tile_bytes)
        tile = _semantics.type_text(self.element_ty, self._tile_shape)
        return f"!gpu.buffer<{f'{stages} x ' * bool(stages)}{tile} {self._arrangement.text()}>"

    def _identity(self) -> tuple[Any, ...]:
        return *super()._identity(), self._arrangement, self._strides

    def __repr__(self) -> str:
        return f"shared {self.element_ty.codegen_name()}{list(self.shape)} in {self.layout}"


class shared_memory_descriptor(Buffer[shared_memory_descriptor_type]):
    """A buffer in shared memory, or a view of one. `allocate_shared_memory` makes it."""

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes_per_cta(self) -> int:
        return self.type.nbytes_per_cta

    def _at(self, offset: Operand, type: shared_memory_descriptor_type) -> shared_memory_descriptor:
        [handle] = build("gpu.subview", [self._handle, offset], [type._text()])
        return shared_memory_descriptor(handle, type)

    def _tile(self, what: str) -> Arrangement:
        if self.type._strides:
            raise ValueError(f"{what} needs one tile, got {self}\nhelp: pick a stage with .index()")
        return self.type._arrangement

    # Views.

    @primitive
    def index(self, index: Operand) -> shared_memory_descriptor:
        """The part at `index` along the first axis, which may be known only at run time."""
        position, kind = integer(index, "an index"), self.type
        known = _semantics.known_value(position)
        if known is not None and not 0 <= known < self.shape[0]:
            raise ValueError(f"the index {known} is out of range for {self}")
        if kind._strides:
            stage = kind._view(shape=self.shape[1:], _strides=kind._strides[1:])
            return self._at(position * kind._strides[0], stage)
        first = self.slice(known or 0, 1)
        step, rest = union(first.type._arrangement.offsets) + 1, kind._arrangement
        is_plain = rest.offsets[len(first.type._arrangement.offsets) :] == tuple(
            step * each for each in powers_below(self.shape[0])
        )
        if known is None and (rest.padding or rest.skew or not is_plain):
            raise ValueError(
                f"the first axis of {self} is part of its layout, so its index must be a constant\n"
                "help: give the layout only the axes of one stage"
            )
        offset = position * (step * kind._element_bytes) if known is None else 0
        return first._at(offset, first.type._view(shape=self.shape[1:] or (1,)))

    @primitive
    def slice(self, start: int, length: int, dim: int = 0) -> shared_memory_descriptor:
        """`length` places from `start` along axis `dim`.

        Along an axis of the layout, `length` is a power of two that divides `start`.
        """
        start, length, dim = static_ints((start, length, dim), "an argument of slice")
        if not 0 <= dim < self.rank or start < 0 or not 0 < length <= self.shape[dim] - start:
            raise ValueError(f"{self} has no {length} places from {start} along axis {dim}")
        kind, shape = self.type, (*self.shape[:dim], length, *self.shape[dim + 1 :])
        if dim < len(kind._strides):
            return self._at(start * kind._strides[dim], kind._view(shape=shape))
        if not is_power_of_2(length) or start % length:
            raise ValueError(
                f"a slice needs a length that is a power of two and divides its start, got "
                f"{length} from {start}"
            )
        axes, axis, whole = Axes(kind._tile_shape), dim - len(kind._strides), kind._arrangement
        fixed = axes.at(axis, -length)
        if fixed & union(whole.blocks):
            raise ValueError(f"a slice of {self} must take the same part of what each block holds")
        offsets = tuple(each for bit, each in enumerate(whole.offsets) if not fixed >> bit & 1)
        first = apply(whole.offsets, axes.at(axis, start)) ^ whole.skew
        blocks = tuple(without_bits(bit, fixed) for bit in whole.blocks)
        part = whole._replace(offsets=offsets, skew=first & union(offsets), blocks=blocks)
        offset = whole.padded(first & ~union(offsets)) * kind._element_bytes
        return self._at(offset, kind._view(shape=shape, _arrangement=part))

    def _rearranged(
        self, shape: Shape, arrangement: Arrangement, layout: Any
    ) -> shared_memory_descriptor:
        layout = layout or SharedLinearLayout._of(arrangement, shape) or self.layout
        return self._at(0, self.type._view(shape=shape, layout=layout, _arrangement=arrangement))

    @primitive
    def permute(self, order: Sequence[int]) -> shared_memory_descriptor:
        """The same bytes, as the tile whose axis `i` is axis `order[i]` of this one."""
        order, whole = static_ints(order, "an axis"), self._tile("permute")
        if sorted(order) != [*range(self.rank)]:
            raise ValueError(f"a permutation must name each axis of {self} once, got {list(order)}")
        moved = Axes(self.shape).permuted(order)
        offsets = tuple(offset for _, offset in sorted(zip(moved, whole.offsets, strict=True)))
        blocks = tuple(apply(moved, bit) for bit in whole.blocks)
        layout = self.layout._permuted(order) if self.layout._rank == self.rank else None
        shape = tuple(self.shape[axis] for axis in order)
        return self._rearranged(shape, whole._replace(offsets=offsets, blocks=blocks), layout)

    @primitive
    def reshape(self, shape: Sequence[int]) -> shared_memory_descriptor:
        """The same elements in another shape, in row-major order."""
        shape, whole = static_ints(shape, "an extent"), self._tile("reshape")
        if math.prod(shape) != self.numel or min(shape, default=0) < 1:
            raise ValueError(f"cannot reshape {self} to {list(shape)}")
        return self._rearranged(shape, whole, self.layout if shape == self.shape else None)

    @primitive
    def reinterpret(
        self, dtype: Any = None, shape: Sequence[int] | None = None, layout: Any = None
    ) -> shared_memory_descriptor:
        """The bytes from this buffer's start on, with another type, shape or layout."""
        if self.type._arrangement.skew:
            raise ValueError(
                f"this slice of {self} starts within a swizzled row, so it has no start"
            )
        return self._at(0, _typed(dtype or self.dtype, shape or self.shape, layout or self.layout))

    _reinterpret = reinterpret

    @primitive
    def _keep_alive(self) -> None:
        """Counts as a use, so that no other buffer takes these bytes before here."""
        build("gpu.keep_alive", [self._handle])

    # Accesses.

    @primitive
    def load(self, layout: Any = None) -> tensor:
        """Reads the tile into registers, in `layout`."""
        blocks, wanted = self._tile("load").blocks, place(layout, self.shape)
        own = dealt_to(blocks, wanted, self.shape)
        tile = build_tile("gpu.shared_load", [self._handle], (self.dtype, self.shape), own)
        return tile if own is wanted else converted(tile, wanted)

    @primitive
    def store(self, value: tensor) -> None:
        """Writes a tile of this shape and type, from any layout."""
        self._store(value)

    def _store(self, value: tensor, *attributes: str) -> None:
        blocks = self._tile("store").blocks
        if not isinstance(value, tensor) or (value.dtype, value.shape) != (self.dtype, self.shape):
            raise ValueError(
                f"cannot store {value!r} in {self}\nhelp: give it the buffer's shape, and its type "
                "with .to()"
            )
        given = _semantics.layout_of(value)
        own = dealt_to(blocks, given, self.shape)
        value = value if own is given else converted(value, own)
        pins = [own.pin("operand", self.shape)] if own else []
        build("gpu.shared_store", [value, self._handle], [], [*pins, *attributes])

    def _numbers(self, indices: tensor, axis: int) -> tensor:
        """The number of the element that each index picks."""
        if union(self._tile("a gather or a scatter").blocks):
            raise ValueError(
                f"each block must hold all of {self} to gather from it or scatter to it"
            )
        axis = _shapes.checked_axis(axis, indices)
        fits = len(indices.shape) == self.rank and all(
            each == axis or indices.shape[each] <= self.shape[each] for each in range(self.rank)
        )
        if not fits or not indices.dtype.is_int():
            raise ValueError(f"{indices} cannot index axis {axis} of {self}")
        steps = Axes(self.shape).steps
        numbers = (indices.to(_types.int32) & self.shape[axis] - 1) * steps[axis]
        for other in range(self.rank):
            if other != axis:
                numbers += _shapes.positions(indices.shape, other) * steps[other]
        return numbers

    @primitive
    def gather(self, indices: tensor, axis: int) -> tensor:
        """`result[i, j] = self[i, indices[i, j]]` for `axis=1`. An index wraps at the extent."""
        numbers, result = self._numbers(indices, axis), (self.dtype, indices.shape)
        return build_tile(
            "gpu.shared_gather", [numbers, self._handle], result, _semantics.layout_of(indices)
        )

    def _scatter(
        self, kind: str, values: Operand, indices: tensor, axis: int, mask: Operand | None
    ) -> list[tensor]:
        operands = [indices, values, True if mask is None else mask]
        indices, values, mask = _semantics.broadcast_together(operands)
        if values.dtype != self.dtype:
            raise ValueError(f"cannot scatter {values} to {self}")
        tiles = [self._numbers(indices, axis), values, mask.to(_types.int1)]
        layout: Placed | None = agree(
            [*map(_semantics.layout_of, tiles)], values.shape, "the operands"
        )
        pins = [layout.pin("operand", values.shape)] if layout else []
        if not kind:
            return build("gpu.shared_scatter", [*tiles, self._handle], [], pins)
        is_word = self.dtype.primitive_bitwidth >= 32 and (
            self.dtype.is_int() or kind == "exchange"
        )
        if not is_word and (kind != "add" or not self.dtype.is_standard_floating()):
            raise ValueError(f"shared memory has no atomic {kind} on {self.dtype.codegen_name()}")
        kind = "u" * (kind in ("max", "min") and self.dtype.is_int_unsigned()) + kind
        count, spread = values.numel, layout and spread_of(layout.layout, values.shape)
        if spread and all(spread.lanes + spread.warps):
            return [self._update(kind, tiles, layout)]
        # Each element must be updated once, so threads that would hold copies are masked off.
        warps, copies = current().warps, max(32 * current().warps // count, 1)
        rows = [
            _shapes.broadcast_to(
                _shapes.reshape(converted(each, None), (1, count)), (copies, count)
            )
            for each in tiles
        ]
        rows[2] &= _shapes.positions((copies, count), 0) == 0
        blocks = [[0]] * len(powers_below(current().blocks))
        dealt = place(BlockedLayout([1], [32], [warps], [0], blocks), (copies * count,))
        flat = [converted(_shapes.reshape(each, (copies * count,)), dealt) for each in rows]
        old = self._update(kind, flat, dealt)[:count]
        return [converted(_shapes.reshape(old, values.shape), layout)]

    def _update(self, kind: str, tiles: list[tensor], layout: Placed | None) -> tensor:
        shape = tiles[0].shape
        attributes = [f'kind = "{kind}"', *([layout.pin("operand", shape)] if layout else [])]
        operands = [*tiles, self._handle]
        return build_tile("gpu.shared_scatter", operands, (self.dtype, shape), layout, attributes)

    @primitive
    def scatter(self, values: Operand, indices: tensor, axis: int) -> None:
        """`self[i, indices[i, j]] = values[i, j]` for `axis=1`."""
        self._scatter("", values, indices, axis, None)


def _atomic_scatter(kind: str) -> Any:
    def update(
        self: shared_memory_descriptor,
        values: Operand,
        indices: tensor,
        axis: int,
        mask: Operand | None = None,
    ) -> tensor:
        """Like `scatter`, but updates each element atomically. Gives the old values."""
        return self._scatter(kind, values, indices, axis, mask)[0]

    return primitive(update)


for _name in ("add", "max", "min", "and", "or", "xor", "xchg"):
    setattr(
        shared_memory_descriptor,
        f"atomic_scatter_{_name}",
        _atomic_scatter(_name.replace("xchg", "exchange")),
    )


def require_buffer(value: Any, what: str) -> shared_memory_descriptor:
    if not isinstance(value, shared_memory_descriptor):
        raise TypeError(f"{what} must be in shared memory, got {value!r}")
    return value


def _typed(
    element: _types.dtype, shape: Sequence[int], layout: Any
) -> shared_memory_descriptor_type:
    """Without a `cga_layout`, every block of the cluster has a copy of its own."""
    kind = shared_memory_descriptor_type(element, shape, layout)
    blocks = kind._arrangement.blocks or (0,) * len(powers_below(current().blocks))
    require_blocks(layout, len(blocks))
    return kind._view(_arrangement=kind._arrangement._replace(blocks=blocks))


@primitive
def allocate_shared_memory(
    element_ty: _types.dtype, shape: Sequence[int], layout: Any, value: tensor | None = None
) -> shared_memory_descriptor:
    """A buffer, which holds `value` if that is given. Its bytes are reused after its last use."""
    kind = _typed(element_ty, shape, layout)
    total = kind.shape[0] * kind._strides[0] if kind._strides else kind._tile_bytes
    if total >= 1 << 30:
        raise ValueError(f"{kind} needs {total} bytes, which no GPU has")
    alignment = min(
        1 << total.bit_length() - 1, 16 if kind._arrangement.padding else _WIDEST_ALIGNMENT
    )
    if isinstance(layout, NVMMASharedLayout):
        alignment = max(alignment, _TMA_ALIGNMENT, 8 * layout.swizzle_byte_width)
    ring = kind._text(0 if kind._strides else 1)
    [handle] = build("gpu.alloc", [], [ring], [f"alignment = {alignment} : i32"])
    buffer = shared_memory_descriptor(handle, kind)
    buffer = buffer if kind._strides else buffer._at(0, kind)
    if value is not None:
        buffer.store(to_tensor(value))
    return buffer


@primitive
def bank_conflicts(distr_ty: distributed_type, shared_ty: shared_memory_descriptor_type) -> int:
    """The cycles beyond the first that each set of addresses takes, to read one into the other."""
    if (distr_ty.shape, distr_ty.element_ty) != (shared_ty.shape, shared_ty.element_ty):
        raise ValueError(f"{distr_ty} and {shared_ty} differ in shape or type")
    whole = shared_ty._arrangement
    spread = spread_of(distr_ty.layout, distr_ty.shape).with_blocks(whole.blocks)
    lanes, warps = (
        [without_bits(bit, union(whole.blocks)) for bit in part]
        for part in (spread.lanes, spread.warps)
    )
    offsets, size = whole.in_one_block().offsets, shared_ty._element_bytes
    return _semantics.conflicts_of_load(lanes, warps, offsets, whole.padding, size) - 1
