"""Tensor memory: buffers, and their views."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from despina import _C
from despina._base.errors import NotOfferedError
from despina.language import _semantics, _types
from despina.language._constexpr import static_ints, unwrap
from despina.language._functions import primitive
from despina.language._gluon.bits import Axes, Images, Shape, apply, is_power_of_2, union
from despina.language._gluon.layouts import DistributedLinearLayout, spread_of
from despina.language._gluon.memory import Buffer, BufferType
from despina.language._gluon.placed import Placed
from despina.language._gluon.program import build, build_tile, current, integer, only_if, place
from despina.language._gluon.tensor_memory_layouts import (
    COLUMN_BYTES,
    NEXT_LANE,
    NO_CLUSTERS,
    UPPER_HALF,
    TensorMemoryLayout,
    in_words,
    places_of,
    reaches,
    register_layout,
    usual_spread,
)
from despina.language._gluon.tiles import converted
from despina.language._tensor import Operand, tensor, to_tensor

_UNSIGNED = {1: _types.uint8, 2: _types.uint16}


def require_tensor_memory(what: str) -> None:
    program = current()
    if not _C.has_tensor_memory(program.arch, False):
        raise ValueError(
            f"{what} needs a chip with tensor memory, such as sm_100, and the target is "
            f"sm_{program.arch}\nhelp: for CPU tensors, set DESPINA_BACKEND=sim:sm_100"
        )
    if program.blocks > 1:
        raise NotOfferedError(f"{what} with num_ctas above 1", NO_CLUSTERS)


def _differ_in_sign(first: _types.dtype, second: _types.dtype) -> bool:
    are_integers = first.is_int() and second.is_int() and first != second
    return are_integers and first.primitive_bitwidth == second.primitive_bitwidth


class tensor_memory_descriptor_type(BufferType):
    """A matrix in tensor memory. An axis in front of its two counts its stages."""

    def __init__(
        self, element_ty: _types.dtype, shape: Sequence[int], layout: Any, alloc_shape: Any = None
    ) -> None:
        self.element_ty: _types.dtype = unwrap(element_ty)
        self.shape = static_ints(shape, "an extent")
        self.layout = unwrap(layout)
        self.alloc_shape = tuple(alloc_shape or self.shape)
        has_stages = len(self.shape) == 3 and self.shape[0] > 0
        self._places = places_of(self.layout, self.element_ty, self.shape[has_stages:])
        #: 0, or `UPPER_HALF` for a view that starts at lane 16.
        self._lane = 0

    def _view(self, **changes: Any) -> tensor_memory_descriptor_type:
        view = object.__new__(type(self))
        vars(view).update(vars(self), **changes)
        return view

    @property
    def _stages(self) -> int:
        return self.shape[0] if len(self.shape) == 3 else 0

    @property
    def _columns(self) -> int:
        elements = union(self._places) % NEXT_LANE + 1
        return max(self._stages, 1) * -(-elements * self.element_ty.itemsize // COLUMN_BYTES)

    def _text(self) -> str:
        tile = _semantics.type_text(self.element_ty, self.shape[-2:])
        return f"!gpu.tensor_buffer<{self._stages}, {tile}, {list(self._places)}>"

    def _identity(self) -> tuple[Any, ...]:
        return *super()._identity(), self._places, self._lane

    def __repr__(self) -> str:
        return f"tensor memory {self.element_ty.codegen_name()}{list(self.shape)} in {self.layout}"


class tensor_memory_descriptor(Buffer[tensor_memory_descriptor_type]):
    """A buffer in tensor memory, or a view of one. `allocate_tensor_memory` makes it."""

    def _tile(self, what: str) -> Images:
        if self.type._stages:
            raise ValueError(f"{what} needs one tile, got {self}\nhelp: pick a stage with .index()")
        return self.type._places

    # Views.

    def _at(self, start: int, type: tensor_memory_descriptor_type) -> tensor_memory_descriptor:
        """`start` is a place in this buffer."""
        lane, position = start & UPPER_HALF, start % NEXT_LANE * self.dtype.itemsize
        if position % COLUMN_BYTES:
            raise ValueError(f"a view of {self} must start at a column of {COLUMN_BYTES} bytes")
        attributes = [f"column = {lane + position // COLUMN_BYTES} : i32"]
        [handle] = build("gpu.tensor_view", [self._handle], [type._text()], attributes)
        return tensor_memory_descriptor(handle, type._view(_lane=self.type._lane | lane))

    def _part(self, corner: Shape, shape: Shape) -> tensor_memory_descriptor:
        places, axes = self.type._places, Axes(self.shape)
        kept = axes.number([extent - 1 for extent in shape])
        own = tuple(each for bit, each in enumerate(places) if kept >> bit & 1)
        layout = self.layout
        if isinstance(layout, TensorMemoryLayout):
            layout = dataclasses.replace(layout, block=[*map(min, layout.block, shape)])
        kind = self.type._view(shape=shape, layout=layout, _places=own)
        return self._at(apply(places, axes.number(corner)), kind)

    @primitive
    def index(self, index: Operand) -> tensor_memory_descriptor:
        """The stage at `index`, which may be known only at run time."""
        position = integer(index, "an index")
        known = _semantics.known_value(position)
        if not 0 <= (known or 0) < self.type._stages:
            raise ValueError(f"{self} has no stage {'to pick' if known is None else known}")
        stage = self.type._view(shape=self.shape[1:])
        [handle] = build("gpu.tensor_index", [self._handle, position], [stage._text()])
        return tensor_memory_descriptor(handle, stage)

    @primitive
    def slice(self, start: int, length: int) -> tensor_memory_descriptor:
        """`length` columns from `start`. Unless they are in one block, it must divide `start`."""
        start, length = static_ints((start, length), "an argument of slice")
        self._tile("slice")
        if not isinstance(self.layout, TensorMemoryLayout):
            raise ValueError(f"{self} cannot be sliced")
        width = self.layout.block[1]
        is_whole = is_power_of_2(length) and (not start % length or start % width + length <= width)
        if not is_whole or not 0 <= start <= self.shape[1] - length:
            raise ValueError(
                f"{self} has no slice of {length} columns from {start}\n"
                "help: take a power of two of columns, from a multiple of their number"
            )
        return self._part((0, start), (self.shape[0], length))

    @primitive
    def reinterpret(
        self, dtype: Any = None, shape: Sequence[int] | None = None, layout: Any = None
    ) -> tensor_memory_descriptor:
        """The columns from this buffer's first on, with another type, shape or layout."""
        kind = tensor_memory_descriptor_type(
            dtype or self.dtype, shape or self.shape, layout or self.layout
        )
        if kind._columns > self.type._columns or self.type._lane in kind._places:
            raise ValueError(f"{self} has no room for {kind}")
        return self._at(0, kind)

    _reinterpret = reinterpret

    # Accesses.

    def _words(self, what: str) -> tensor_memory_descriptor:
        """Itself or, if each element has a column of its own, those columns."""
        places, stride = self._tile(what), self.layout.col_stride
        if stride == 1:
            return self
        kind = self.type._view(element_ty=_types.uint32, _places=in_words(places, stride))
        return self._at(0, kind)

    def _nearest(self, wanted: Placed | None) -> Placed:
        """`wanted`, if the instructions can move this tile in it."""
        places, size = self.type._places, self.dtype.itemsize
        usual = usual_spread(places, size, current().warps)
        if wanted and reaches(spread_of(wanted.layout, self.shape), places, size):
            return wanted
        return Placed(DistributedLinearLayout._of(usual, self.shape), "", is_derived=True)

    @primitive
    def get_reg_layout(
        self, num_warps: int | None = None, instr_variant: str = "32x32b"
    ) -> DistributedLinearLayout:
        """A layout in which the tile is loaded and stored with no conversion."""
        stride, warps = self.layout.col_stride, num_warps or current().warps
        places, size = in_words(self.type._places, stride), self.dtype.itemsize * stride
        return register_layout(places, size, self.shape[-2:], warps, instr_variant)

    @primitive
    def load(self, layout: Any = None) -> tensor:
        """Reads the tile into registers, in `layout`."""
        words, wanted = self._words("load"), place(layout, self.shape)
        own = words._nearest(wanted)
        tile = build_tile("gpu.tensor_load", [words._handle], (words.dtype, self.shape), own)
        if words is not self:
            tile = tile.to(_UNSIGNED[self.dtype.itemsize]).to(self.dtype, bitcast=True)
        return converted(tile, wanted) if wanted and own is not wanted else tile

    @primitive
    def store(self, value: tensor, pred: Operand = True) -> None:
        """Writes a tile of this shape and type, from any layout."""
        words = self._words("store")
        if isinstance(value, tensor) and _differ_in_sign(value.dtype, self.dtype):
            value = value.to(self.dtype, bitcast=True)
        if not isinstance(value, tensor) or (value.dtype, value.shape) != (self.dtype, self.shape):
            raise ValueError(
                f"cannot store {value!r} in {self}\nhelp: give it the buffer's shape, and its type "
                "with .to()"
            )
        given = _semantics.layout_of(value)
        own = words._nearest(given)
        value = value if own is given else converted(value, own)
        if words is not self:
            value = value.to(_UNSIGNED[self.dtype.itemsize], bitcast=True).to(words.dtype)
        pins = [own.pin("operand", self.shape)]
        only_if(pred, lambda: build("gpu.tensor_store", [value, words._handle], [], pins))


@primitive
def allocate_tensor_memory(
    element_ty: _types.dtype, shape: Sequence[int], layout: Any, value: tensor | None = None
) -> tensor_memory_descriptor:
    """A buffer, which holds `value` if that is given."""
    require_tensor_memory("allocate_tensor_memory")
    kind = tensor_memory_descriptor_type(element_ty, shape, layout)
    buffer = tensor_memory_descriptor(build("gpu.tensor_alloc", [], [kind._text()])[0], kind)
    if value is not None:
        buffer.store(to_tensor(value))
    return buffer
