"""The Gluon kernel that is being compiled, and how its ops are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from despina._base.errors import NotOfferedError
from despina._base.unavailable import Unavailable
from despina.language import _semantics, _types
from despina.language._gluon import placed
from despina.language._gluon.bits import Shape
from despina.language._gluon.layouts import (
    AutoLayout,
    CoalescedLayout,
    DistributedLayout,
    SliceLayout,
    spread_of,
)
from despina.language._gluon.placed import Placed
from despina.language._gluon.types import distributed_type
from despina.language._tensor import Operand, tensor, to_tensor
from despina.language._types import dtype


class Program:
    """The frontend reads `attributes`, and calls `derive` and `host_descriptor`."""

    def __init__(
        self,
        warps: int,
        blocks: int,
        arch: int,
        keeps_faults: bool,
        host_descriptor: Callable[..., Any],
    ) -> None:
        #: Those that run the code being walked.
        self.warps = warps
        self.blocks = blocks
        self.arch = arch
        self.is_forked = False
        self.host_descriptor = host_descriptor
        faults = ", gpu.keeps_faults" * keeps_faults
        self.attributes = f"{{gpu.by_hand, gpu.cluster_blocks = {blocks} : i32{faults}}}"

    @staticmethod
    def derive(
        name: str,
        operands: list[Placed | None],
        source: list[int],
        shape: list[int],
        axes: list[int],
    ) -> tuple[Placed | None, str]:
        layout, pins = placed.derive(name, operands, tuple(source), tuple(shape), axes)
        return layout, f"{{{', '.join(pins)}}}" if pins else ""

    @staticmethod
    def type_of(tile: tensor) -> distributed_type:
        return distributed_type(tile.dtype, tile.shape, layout_of(tile))


def current() -> Program:
    program: Program | None = _semantics.gluon_program()
    if program is None:
        raise ValueError(
            "this is Gluon, which only a Gluon kernel can use\n"
            "help: decorate the kernel that is launched with @gluon.jit"
        )
    return program


def require_arch(arch: int, what: str) -> None:
    if current().arch < arch:
        raise ValueError(f"{what} needs sm_{arch} or later, and the target is sm_{current().arch}")


def refuse_foreign(value: object) -> None:
    """Raises for something that was made from another vendor's module."""
    while hasattr(value, "parent") and not isinstance(value, Unavailable):
        value = value.parent
    if isinstance(value, Unavailable):
        raise NotOfferedError(value.__name__, value._reason)


def layout_of(tile: tensor) -> DistributedLayout:
    found: Placed | None = _semantics.layout_of(tile)
    return found.layout if found else AutoLayout()


def place(layout: Any, shape: Shape) -> Placed | None:
    """Checks that `layout` fits a tile of that shape here. None leaves it to the compiler."""
    refuse_foreign(layout)
    whole = layout
    while isinstance(whole, SliceLayout):
        whole = whole.parent
    if layout is None or isinstance(whole, AutoLayout | CoalescedLayout) or not shape:
        return None
    if not isinstance(whole, DistributedLayout):
        raise TypeError(f"a tile in registers needs a layout such as BlockedLayout, got {layout!r}")
    program, spread = current(), spread_of(layout, shape)
    if (warps := 1 << len(spread.warps)) != program.warps:
        runs = "this role has" if program.is_forked else "the kernel is launched with"
        raise ValueError(
            f"{layout} is for {warps} warps, but {runs} {program.warps}\n"
            "help: give it warps that multiply to gl.num_warps()"
        )
    require_blocks(layout, len(spread.blocks))
    function, node, _ = _semantics.stack()[0]
    return Placed(layout, f"{function._file}:{node.lineno}")


def require_blocks(layout: object, bases: int) -> None:
    if (blocks := current().blocks) != 1 << bases:
        raise ValueError(
            f"{layout} is for {1 << bases} blocks, but the kernel is launched with "
            f"num_ctas={blocks}\nhelp: give it {blocks.bit_length() - 1} bases in its cga_layout, "
            "with zeros where the blocks are to hold copies"
        )


def build(
    name: str,
    operands: Sequence[Operand] = (),
    results: Sequence[tuple[dtype, Shape] | str] = (),
    attributes: Sequence[str] = (),
    regions: Sequence[Callable[[], object]] = (),
) -> list[tensor]:
    """Adds an op. A result that is given as text has a type that the language lacks."""
    current()
    return _semantics.build(
        name, operands, list(results), f"{{{', '.join(attributes)}}}", list(regions)
    )


def build_tile(
    name: str,
    operands: Sequence[Operand],
    result: tuple[dtype, Shape],
    layout: Placed | None,
    attributes: Sequence[str] = (),
) -> tensor:
    """Adds an op whose one result is held to `layout`."""
    pins = [layout.pin("result", result[1])] if layout else []
    [tile] = build(name, operands, [result], [*attributes, *pins])
    _semantics.set_layout(tile, layout)
    return tile


def segments(*sizes: int) -> str:
    """For an op with several groups of operands."""
    return f"operandSegmentSizes = {array(sizes)}"


def array(numbers: Sequence[int]) -> str:
    return f"array<i32: {', '.join(map(str, numbers))}>" if numbers else "array<i32>"


def integer(value: Operand, what: str) -> tensor:
    """`value`, a scalar, as an `int32`."""
    scalar = to_tensor(value)
    if scalar.shape or not scalar.dtype.is_int():
        raise TypeError(f"{what} must be an integer scalar, got {scalar}")
    return scalar.to(_types.int32)


def flag(value: Operand, what: str) -> tensor:
    """`value`, a scalar, as a boolean."""
    scalar = to_tensor(value)
    if scalar.shape:
        raise TypeError(f"{what} must be a scalar, got {scalar}")
    return scalar.to(_types.int1)


def only_if(condition: Operand, action: Callable[[], object]) -> None:
    holds = flag(condition, "pred")
    known = _semantics.known_value(holds)
    if known is None:
        _semantics.only_if(holds, action)
    elif known:
        action()


def block_rank() -> tensor:
    """The number of this block in its cluster."""
    if current().blocks == 1:
        return to_tensor(0)
    return build("gpu.block_rank", results=[(_types.int32, ())])[0]


def is_first_of(copies: int, condition: Operand = True) -> tensor:
    """Whether `condition` holds, and this block's rank has none of those bits."""
    holds = flag(condition, "pred")
    return holds & (block_rank() & copies == 0) if copies else holds
