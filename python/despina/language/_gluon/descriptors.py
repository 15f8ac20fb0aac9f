"""Tensor descriptors: how TMA sees a tensor, and the block that it moves at a time."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from despina.language import _semantics, _types
from despina.language._aggregates import Aggregate
from despina.language._constexpr import static_ints
from despina.language._functions import primitive
from despina.language._gluon.bits import Shape, shape_per_block
from despina.language._gluon.program import build, integer, require_arch, require_blocks
from despina.language._gluon.shared_layouts import (
    LONGEST_BOX_SIDE,
    NVMMASharedLayout,
    arrangement_of,
)
from despina.language._gluon.types import base_type
from despina.language._tensor import Operand, tensor, to_tensor

#: As `TensorMapFormat::Element` numbers them. The others are moved as unsigned integers.
_DATA_TYPES = {"int32": 3, "int64": 5, "fp16": 6, "fp32": 7, "fp64": 8, "bf16": 9}
_TF32 = 11
_ROW_BYTES = 16
_MOST_AXES = 5
PROMOTIONS = (0, 64, 128, 256)


@dataclass(frozen=True)
class tensor_descriptor_type(base_type):
    block_type: _types.block_type
    shape_type: Any
    strides_type: Any
    layout: NVMMASharedLayout

    @property
    def _own_shape(self) -> Shape:
        return shape_per_block(self.block_type.shape, self.layout.cga_layout)

    @property
    def nbytes_per_cta(self) -> int:
        """What one copy brings to each block."""
        return _types.block_type(self.block_type.element_ty, self._own_shape).nbytes

    @property
    def _box(self) -> Shape:
        """What one instruction moves. It is dense, so after an axis that is cut, it has one row."""
        *outer, row = self._own_shape
        sides, is_cut = [self.layout._slab_width(row)], False
        for extent in reversed(outer):
            sides.insert(0, 1 if is_cut else min(extent, LONGEST_BOX_SIDE))
            is_cut |= extent > LONGEST_BOX_SIDE
        return tuple(sides)


class tensor_descriptor(Aggregate):
    """A tensor of `shape` and `strides`, which TMA moves in blocks of `block_shape`."""

    def __init__(
        self,
        map: tensor,
        shape: Sequence[tensor],
        strides: Sequence[tensor],
        type: tensor_descriptor_type,
    ) -> None:
        self._map = map
        self.shape = tuple(shape)
        self.strides = tuple(strides)
        self.type = type

    def __repr__(self) -> str:
        return f"a descriptor of {self.dtype.codegen_name()}{list(self.block_shape)}"

    @property
    def block_type(self) -> _types.block_type:
        return self.type.block_type

    @property
    def block_shape(self) -> Shape:
        return self.block_type.shape

    @property
    def dtype(self) -> _types.dtype:
        return self.block_type.element_ty

    @property
    def layout(self) -> NVMMASharedLayout:
        return self.type.layout

    @property
    def nbytes_per_cta(self) -> int:
        return self.type.nbytes_per_cta


def check_block(block: Shape, bits: int, layout: Any, l2_promotion: int) -> None:
    """What a descriptor needs, on the host and in a kernel alike."""
    if not isinstance(layout, NVMMASharedLayout) or layout.transposed:
        raise TypeError(
            f"a descriptor needs an NVMMASharedLayout that is not transposed, got {layout!r}"
        )
    if layout.element_bitwidth != bits:
        raise ValueError(f"{layout} is not for the descriptor's elements, which have {bits} bits")
    arrangement_of(layout, block[-layout.rank :] if set(block[: -layout.rank]) == {1} else block)
    if block[-1] * bits < 8 * _ROW_BYTES:
        raise ValueError(
            f"a descriptor's block needs at least {_ROW_BYTES} bytes along its last axis, got "
            f"{block[-1]} elements of {bits} bits"
        )
    if l2_promotion not in PROMOTIONS:
        raise ValueError(f"l2_promotion must be one of {PROMOTIONS}, got {l2_promotion!r}")


def _describe(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    block: Shape,
    layout: NVMMASharedLayout,
    pads_with_nan: bool,
    rounds_to_tf32: bool = False,
    l2_promotion: int = 128,
) -> tensor_descriptor:
    require_arch(90, "TMA")
    element = base.dtype.element_ty  # type: ignore[attr-defined]
    check_block(block, 8 * max(element.itemsize, 1), layout, l2_promotion)
    if layout.cga_layout:
        require_blocks(layout, len(layout.cga_layout))
    if pads_with_nan and not element.is_standard_floating():
        raise ValueError(f'only floats of 16 bits or more can be padded with "nan", got {element}')
    extents = [integer(extent, "an extent") for extent in shape]
    steps = [to_tensor(stride).to(_types.int64) for stride in strides]
    size = max(element.itemsize, 1)
    kind = tensor_descriptor_type(_types.block_type(element, block), None, None, layout)
    data_type = _TF32 if rounds_to_tf32 else _DATA_TYPES.get(element.name, 0)
    form = (
        f"element_bytes {size} swizzle {layout.swizzle_byte_width} base 0 extents [] strides [] "
        f"box {list(kind._box[::-1])} data_type {data_type}"
        f"{' nan_fill' * pads_with_nan} promotion {l2_promotion}"
    )
    sizes = [*extents[::-1], *(stride * size for stride in steps[-2::-1])]
    [map] = build(
        "gpu.describe", [base, *sizes], [(base.dtype, ())], [f"form = #gpu.tensor_map<{form}>"]
    )
    return tensor_descriptor(map, extents, steps, kind)


@primitive
def make_tensor_descriptor(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    block_shape: Sequence[int],
    layout: NVMMASharedLayout,
    padding_option: str = "zero",
    l2_promotion: int = 128,
) -> tensor_descriptor:
    """Describes the tensor at `base`. `strides` are in elements, and the last is 1.

    `base` and the other strides are multiples of 16 bytes. Elements out of bounds read as
    `padding_option`, `"zero"` or `"nan"`. L2 fetches `l2_promotion` bytes at a time.
    """
    block = static_ints(block_shape, "an extent")
    if not isinstance(base, tensor) or base.shape or not base.dtype.is_ptr():
        raise TypeError(f"a descriptor's base must be one pointer, got {base!r}")
    if not 1 <= len(shape) == len(strides) == len(block) <= _MOST_AXES:
        raise ValueError(
            f"a descriptor needs a shape, strides and block of one rank, from 1 to {_MOST_AXES}"
        )
    if _semantics.known_value(to_tensor(strides[-1])) != 1:
        raise ValueError(f"a descriptor's last stride must be the constant 1, got {strides[-1]}")
    if padding_option not in ("zero", "nan"):
        raise ValueError(f'padding_option must be "zero" or "nan", got {padding_option!r}')
    return _describe(
        base, shape, strides, block, layout, padding_option == "nan", False, l2_promotion
    )


def host_descriptor(
    base: tensor,
    shape: Sequence[Operand],
    strides: Sequence[Operand],
    block_shape: Sequence[int],
    pads_with_nan: bool,
    rounds_to_tf32: bool,
    details: str,
) -> tensor_descriptor:
    """What a kernel sees of a `TensorDescriptor`. `details` ends its type in a signature."""
    outer: Any = ast.parse(f"describe({details})", mode="eval").body
    fields, options = (
        {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        for call in (outer.args[0], outer)
    )
    layout = NVMMASharedLayout(**fields)
    return _describe(
        base, shape, strides, tuple(block_shape), layout, pads_with_nan, rounds_to_tf32, **options
    )
