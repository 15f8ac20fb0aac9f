"""Matrix products, each by one kind of instruction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from despina.language import _semantics, _shapes, _types, math
from despina.language._functions import primitive
from despina.language._gluon.async_copy import pending_groups
from despina.language._gluon.bits import Axes, Shape, Spread, powers_below
from despina.language._gluon.buffers import require_buffer, shared_memory_descriptor
from despina.language._gluon.layouts import DotOperandLayout, NVMMADistributedLayout, spread_of
from despina.language._gluon.placed import Placed
from despina.language._gluon.program import (
    build,
    build_tile,
    current,
    flag,
    layout_of,
    segments,
)
from despina.language._gluon.tiles import converted, full_like
from despina.language._tensor import Operand, tensor

_STEP_BYTES = 32
_WARPGROUP_ROWS = 64
_FLOAT8 = (_types.float8e4nv, _types.float8e5)


def _require_shapes(a: Any, b: Any, acc: Any, what: str) -> None:
    if not isinstance(acc, tensor):
        raise TypeError(f"the accumulator of {what} must be a tile in registers, got {acc!r}")
    left, right, result = (getattr(each, "shape", ()) for each in (a, b, acc))
    if len(result) not in (2, 3) or (left, right) != (
        (*result[:-1], *left[-1:]),
        (*result[:-2], *left[-1:], *result[-1:]),
    ):
        raise ValueError(
            f"{what} needs shapes of M by K, K by N and M by N, got {a!r}, {b!r} and {acc!r}"
        )


def require_tensor_core_types(a: Any, b: Any, acc: Any, what: str) -> None:
    halves = (_types.float32, _types.float16)
    sums = {_types.float16: halves, _types.bfloat16: halves[:1], _types.float32: halves[:1]}
    sums |= {_types.int8: (_types.int32,), **dict.fromkeys(_FLOAT8, halves)}
    is_pair = a.dtype == b.dtype or (a.dtype in _FLOAT8 and b.dtype in _FLOAT8)
    if not is_pair or acc.dtype not in sums.get(a.dtype, ()):
        raise ValueError(f"{what} cannot multiply {a.dtype} by {b.dtype} into {acc.dtype}")
    if a.shape[-1] * a.dtype.itemsize % _STEP_BYTES:
        raise ValueError(f"{what} needs K to be a multiple of {_STEP_BYTES} bytes, got {a!r}")


def _accumulator_layout(acc: tensor, version: int, what: str) -> Placed | None:
    """Its lanes must lie as the instruction has them, and for `wgmma` each four warps."""
    placed: Placed | None = _semantics.layout_of(acc)
    rank, warps = len(acc.shape), current().warps
    instruction = [16, 8, 16] if version == 3 else [1, 16, 8][-rank:]
    fitting = NVMMADistributedLayout([version, 0], [1, warps, 1][-rank:], instruction)
    if placed is None:
        if current().blocks > 1:
            raise ValueError(f"in a cluster, the accumulator of {what} needs a layout")
        return None
    given, fixed = spread_of(placed.layout, acc.shape), spread_of(fitting, acc.shape)
    fragment = Axes(acc.shape).number([0, 15, 7][-rank:])
    group = 2 * (version == 3)
    if (given.lanes, given.warps[:group]) != (fixed.lanes, fixed.warps[:group]) or any(
        bit & fragment for bit in given.warps + given.blocks
    ):
        raise ValueError(
            f"{what} cannot accumulate in {placed.layout}\n"
            f"note: the accumulator has that layout from {placed.origin}\nhelp: {fitting} would fit"
        )
    return placed


def _natural_order(operand: tensor, axis: int, width: int) -> tensor:
    """Shuffles K, so that a thread with `width` neighbours has what the instruction wants of it.

    The other operand is shuffled alike, so the product is the same, and no element moves.
    """
    natural, depth = 4 // operand.dtype.itemsize, operand.shape[axis]
    if width <= natural or depth % (4 * width):
        return operand
    before, after = operand.shape[:axis], operand.shape[axis:][1:]
    parts = _shapes.reshape(
        operand, (*before, depth // (4 * width), 4, width // natural, natural, *after)
    )
    order = [*range(len(parts.shape))]
    order[len(before) + 1 : len(before) + 3] = len(before) + 2, len(before) + 1
    return _shapes.reshape(_shapes.permute(parts, order), operand.shape)


@primitive
def mma_v2(a: tensor, b: tensor, acc: tensor, input_precision: str | None = None) -> tensor:
    """`a @ b + acc` by `mma.sync`, from registers. `float32` operands are read as TF32."""
    _require_shapes(a, b, acc, "mma_v2")
    if not isinstance(a, tensor) or not isinstance(b, tensor):
        raise TypeError(
            "mma_v2 takes its operands from registers\nhelp: load them in a DotOperandLayout"
        )
    if a.dtype.is_fp64() or (a.dtype.is_fp32() and input_precision not in (None, "tf32")):
        return dot_fma(a, b, acc)
    require_tensor_core_types(a, b, acc, "mma_v2")
    layout = _accumulator_layout(acc, 2, "mma_v2")
    given = layout_of(a)
    width = given.k_width if isinstance(given, DotOperandLayout) else 0
    # Where `mma.sync` has no 8-bit floats, ptxas widens them itself, and not always rightly.
    if a.dtype in _FLOAT8 and 89 != current().arch < 120:
        a, b = a.to(_types.float16), b.to(_types.float16)
    wide = acc.to(_types.float32) if acc.dtype.is_fp16() else acc
    operands = [_natural_order(a, -1, width), _natural_order(b, -2, width), wide]
    return build_tile("gpu.mma", operands, (wide.dtype, acc.shape), layout).to(acc.dtype)


@primitive
def dot_fma(a: tensor, b: tensor, acc: tensor) -> tensor:
    """`a @ b + acc` by scalar multiply-adds, from registers."""
    _require_shapes(a, b, acc, "dot_fma")
    layout = _semantics.layout_of(acc)
    a, b = a.to(acc.dtype), b.to(acc.dtype)
    for step in range(a.shape[-1]):
        column, row = a[..., step : step + 1], b[..., step : step + 1, :]
        _semantics.set_layout(column, None)
        _semantics.set_layout(row, None)
        acc = math.fma(column, row, acc) if acc.dtype.is_floating() else column * row + acc
    return converted(acc, layout)


class warpgroup_mma_accumulator(tensor):
    """For annotations. A result in flight is a tensor that only a product or a wait may take."""


def _require_readable(
    operand: shared_memory_descriptor, k_axis: int, acc: Spread | None, shape: Shape
) -> None:
    arrangement, own = operand._tile("warpgroup_mma"), operand.type._in_one_block()
    widest = _semantics.widest_matrix(
        own.shape, own._arrangement.offsets, k_axis, own._element_bytes
    )
    if arrangement.padding or widest < (_WARPGROUP_ROWS if k_axis else 8):
        along_k = own._element_bytes != 2
        raise ValueError(
            f"warpgroup_mma cannot read {operand}\nhelp: NVMMASharedLayout.get_default_for("
            f"{list(operand.shape)}, gl.{operand.dtype.codegen_name()}"
            f"{', transposed=True' * (along_k and not k_axis)}) would fit"
            + "\nnote: only 16-bit operands may be contiguous along M or N"
            * along_k
        )
    outer, axes = 1 - k_axis, Axes(operand.shape)
    needed = (
        tuple(axes.at(outer, Axes(shape).coordinates(bit)[outer]) for bit in acc.blocks)
        if acc
        else ()
    )
    if arrangement.blocks != needed:
        raise ValueError(
            f"each block needs the part of {operand} that its part of the accumulator takes\n"
            f"help: give it the accumulator's cga_layout, with zeros along axis {k_axis}"
        )


@primitive
def warpgroup_mma_init(value: tensor) -> tensor:
    """`value`, as the first accumulator of a loop of asynchronous products."""
    return value


@primitive
def warpgroup_mma(
    a: tensor | shared_memory_descriptor,
    b: shared_memory_descriptor,
    acc: tensor,
    use_acc: Operand = True,
    precision: str | None = None,
    max_num_imprecise_acc: int | None = None,
    is_async: bool = False,
) -> tensor:
    """`a @ b + acc` by `wgmma`, or `a @ b` where `use_acc` is false. `float32` is read as TF32.

    If it `is_async`, the result is in flight until `warpgroup_mma_wait` returns it. 8-bit floats
    are added in full precision after each `max_num_imprecise_acc` steps along K.
    """
    program, what = current(), "warpgroup_mma"
    if program.arch != 90 or program.warps < 4:
        raise ValueError(
            f"{what} needs sm_90 and 4 warps or more, got sm_{program.arch} and {program.warps}"
        )
    _require_shapes(a, require_buffer(b, f"the right operand of {what}"), acc, what)
    if len(acc.shape) != 2 or acc.shape[0] < _WARPGROUP_ROWS or acc.shape[1] < 8:
        raise ValueError(f"{what} needs a matrix of at least {_WARPGROUP_ROWS} by 8, got {acc}")
    require_tensor_core_types(a, b, acc, what)
    if a.dtype.is_fp32() and precision not in (None, "tf32"):
        raise ValueError(f'{what} multiplies float32 only as "tf32", got {precision!r}')
    if a.dtype in _FLOAT8 and max_num_imprecise_acc:
        return _in_exact_steps(a, b, acc, use_acc, max_num_imprecise_acc)

    layout = _accumulator_layout(acc, 3, what)
    spread = spread_of(layout.layout, acc.shape) if layout else None
    buffers = [each for each in (a, b) if isinstance(each, shared_memory_descriptor)]
    for buffer, k_axis in zip(buffers[::-1], (0, 1), strict=False):
        _require_readable(buffer, k_axis, spread, acc.shape)
    left = a._handle if isinstance(a, shared_memory_descriptor) else a
    operands = [left, b._handle, acc, *([] if use_acc is True else [flag(use_acc, "use_acc")])]
    result = build_tile("gpu.wgmma", operands, (acc.dtype, acc.shape), layout)
    return result if is_async else warpgroup_mma_wait(0, [result, *buffers])[0]


def _in_exact_steps(
    a: Any, b: shared_memory_descriptor, acc: tensor, use_acc: Operand, steps: int
) -> tensor:
    depth = b.shape[0]
    if steps not in [*powers_below(depth), depth] or steps < _STEP_BYTES:
        raise ValueError(
            f"max_num_imprecise_acc must be a power of two from {_STEP_BYTES} to K, got {steps}"
        )
    zeros = full_like(acc, 0)
    total = _semantics.where(use_acc, warpgroup_mma_wait(0, [acc]), zeros)
    for start in range(0, depth, steps):
        left = a[:, start : start + steps] if isinstance(a, tensor) else a.slice(start, steps, 1)
        total += warpgroup_mma(left, b.slice(start, steps), zeros)
    return total


@primitive
def warpgroup_mma_wait(num_outstanding: int = 0, deps: Sequence[Any] | None = None) -> Any:
    """Waits for all but the newest `num_outstanding` products, and returns `deps`, or the only one.

    They are the results that are now over, and any operands that had to stay as they were.
    """
    if current().arch != 90:
        raise ValueError(f"warpgroup_mma_wait needs sm_90, and the target is sm_{current().arch}")
    if not isinstance(deps, tuple | list):
        raise TypeError(f"warpgroup_mma_wait needs deps, a list of what it waits for, got {deps!r}")
    tiles = [each for each in deps if isinstance(each, tensor) and each.shape]
    attributes = [pending_groups(num_outstanding), segments(len(tiles), 0)]
    results = build(
        "gpu.wgmma_wait", tiles, [(each.dtype, each.shape) for each in tiles], attributes
    )
    for tile, result in zip(tiles, results, strict=True):
        _semantics.set_layout(result, _semantics.layout_of(tile))
    for each in deps:
        if isinstance(each, shared_memory_descriptor):
            each._keep_alive()
    released = iter(results)
    values = tuple(
        next(released) if isinstance(each, tensor) and each.shape else each for each in deps
    )
    return values[0] if len(values) == 1 else values
