"""Products that add up in tensor memory. One thread starts them for its role."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from despina import _C
from despina._base.errors import NotOfferedError
from despina.language import _types
from despina.language._functions import primitive
from despina.language._gluon.buffers import require_buffer, shared_memory_descriptor
from despina.language._gluon.mbarrier import Mbarrier
from despina.language._gluon.products import require_tensor_core_types
from despina.language._gluon.program import build, current, flag, only_if
from despina.language._gluon.tensor_memory import require_tensor_memory, tensor_memory_descriptor
from despina.language._gluon.tensor_memory_layouts import (
    COLUMN_BYTES,
    LANES,
    TensorMemoryLayout,
    TensorMemoryScalesLayout,
)
from despina.language._tensor import Operand

Matrix = shared_memory_descriptor | tensor_memory_descriptor

_STEP_BYTES = 32
_FORMATS = {"e4m3": _types.float8e4nv, "e5m2": _types.float8e5, "e2m1": _types.uint8}


def _require_shapes(a: Any, b: Any, acc: Any, what: str) -> None:
    require_tensor_memory(what)
    if not isinstance(acc, tensor_memory_descriptor) or not isinstance(a, Matrix):
        raise TypeError(
            f"{what} needs its left operand in shared or tensor memory, and its accumulator in "
            f"tensor memory, got {a!r} and {acc!r}"
        )
    for each in (a, require_buffer(b, f"the right operand of {what}"), acc):
        each._tile(what)
    if a.rank != 2 or (a.shape[0], a.shape[1], acc.shape[1]) != (acc.shape[0], *b.shape):
        raise ValueError(
            f"{what} needs shapes of M by K, K by N and M by N, got {a!r}, {b!r} and {acc!r}"
        )
    layout = acc.layout
    if (
        not isinstance(layout, TensorMemoryLayout)
        or layout.col_stride * acc.dtype.itemsize != COLUMN_BYTES
        or min(layout.block[1], acc.shape[1]) < 8
    ):
        raise ValueError(
            f"{what} cannot accumulate in {acc}\nhelp: give it a TensorMemoryLayout with blocks of "
            f"8 columns or more, and col_stride={COLUMN_BYTES // acc.dtype.itemsize}"
        )


def _depth_of_blocks(a: Matrix, acc: tensor_memory_descriptor) -> int:
    """How much of K lies side by side in the left operand."""
    if isinstance(a, shared_memory_descriptor):
        return a.shape[1]
    layout = a.layout
    if (
        not isinstance(layout, TensorMemoryLayout)
        or (layout.block[0], layout.col_stride) != (acc.layout.block[0], 1)
        or layout.block[1] * a.dtype.itemsize < _STEP_BYTES
    ):
        raise ValueError(
            f"tcgen05_mma cannot read {a}\nhelp: TensorMemoryLayout("
            f"{[acc.layout.block[0], a.shape[1]]}, col_stride=1) would fit"
        )
    return min(layout.block[1], a.shape[1])


def _part(matrix: Any, corner: tuple[int, int], shape: tuple[int, int]) -> Any:
    if isinstance(matrix, tensor_memory_descriptor):
        return matrix._part(corner, shape)
    for axis, (start, length) in enumerate(zip(corner, shape, strict=True)):
        matrix = matrix if length == matrix.shape[axis] else matrix.slice(start, length, axis)
    return matrix


def _signal(
    pred: Operand, mbarriers: Sequence[Any] | None, preds: Sequence[Operand] | None
) -> None:
    mbarriers = mbarriers or []
    preds = [True] * len(mbarriers) if preds is None else preds
    if len(preds) != len(mbarriers):
        raise ValueError(
            f"{len(mbarriers)} mbarriers need as many mbarrier_preds, got {len(preds)}"
        )
    for mbarrier, own in zip(mbarriers, preds, strict=True):
        tcgen05_commit(mbarrier, flag(pred, "pred") & flag(own, "each of mbarrier_preds"))


@primitive
def tcgen05_mma(
    a: Matrix,
    b: shared_memory_descriptor,
    acc: tensor_memory_descriptor,
    use_acc: Operand = True,
    pred: Operand = True,
    multicast: bool = False,
    mbarriers: Sequence[shared_memory_descriptor] | None = None,
    mbarrier_preds: Sequence[Operand] | None = None,
) -> None:
    """Starts `acc += a @ b`, or `acc = a @ b` where `use_acc` is false. `float32` is read as TF32.

    It is over once a later `tcgen05_commit` has arrived, or each of `mbarriers` has.
    """
    _require_shapes(a, b, acc, "tcgen05_mma")
    require_tensor_core_types(a, b, acc, "tcgen05_mma")
    if acc.dtype.is_int() and not _C.has_tensor_memory(current().arch, True):
        raise ValueError(f"tcgen05_mma cannot multiply integers on sm_{current().arch}")
    (rows, columns), depth = map(min, acc.layout.block, acc.shape), _depth_of_blocks(a, acc)
    accumulates = flag(use_acc, "use_acc")

    def start() -> None:
        sides = zip((*acc.shape, a.shape[1]), (rows, columns, depth), strict=True)
        for m, n, k in itertools.product(*(range(0, whole, step) for whole, step in sides)):
            left, total = _part(a, (m, k), (rows, depth)), _part(acc, (m, n), (rows, columns))
            if isinstance(left, tensor_memory_descriptor) and left.type._lane != total.type._lane:
                raise ValueError(
                    f"a block of 64 rows of {a} is in other lanes than its result in {acc}\n"
                    "help: give both blocks as wide as themselves"
                )
            handles = [each._handle for each in (left, _part(b, (k, n), (depth, columns)), total)]
            build("gpu.tensor_mma", [*handles, accumulates | (k > 0)])

    only_if(pred, start)
    _signal(pred, mbarriers, mbarrier_preds)


def _in_format(operand: Any, format: str) -> shared_memory_descriptor:
    if format not in _FORMATS:
        raise ValueError(f"a format must be one of {', '.join(_FORMATS)}, got {format!r}")
    buffer = require_buffer(operand, "an operand of tcgen05_mma_scaled")
    if buffer.dtype.itemsize != 1:
        raise TypeError(f"{buffer} cannot hold a matrix of {format}")
    return buffer._at(0, buffer.type._view(element_ty=_FORMATS[format]))


def _require_scales(scales: Any, rows: int, groups: int) -> None:
    is_laid_out = isinstance(getattr(scales, "layout", None), TensorMemoryScalesLayout)
    if not is_laid_out or scales.shape != (rows, groups) or scales.dtype.itemsize != 1:
        raise ValueError(
            f"tcgen05_mma_scaled needs {[rows, groups]} scales of one byte, in a "
            f"TensorMemoryScalesLayout, got {scales!r}"
        )


@primitive
def tcgen05_mma_scaled(
    a: shared_memory_descriptor,
    b: shared_memory_descriptor,
    acc: tensor_memory_descriptor,
    a_scale: tensor_memory_descriptor,
    b_scale: tensor_memory_descriptor,
    a_type: str,
    b_type: str,
    use_acc: Operand = True,
    pred: Operand = True,
    multicast: bool = False,
    mbarriers: Sequence[shared_memory_descriptor] | None = None,
    mbarrier_preds: Sequence[Operand] | None = None,
) -> None:
    """`tcgen05_mma` in MXFP8, MXFP4 or NVFP4, with formats and scales as for `tl.dot_scaled`."""
    what, is_packed = "tcgen05_mma_scaled", a_type == "e2m1"
    a, b = _in_format(a, a_type), _in_format(b, b_type)
    if is_packed != (b_type == "e2m1"):
        raise NotOfferedError(f"{what} of e2m1 by 8-bit floats", "it has no fp4_padded layout")
    _require_shapes(a, b, acc, what)
    rows, columns = acc.shape
    is_nvfp4 = is_packed and getattr(a_scale, "dtype", None) == _types.float8e4nv
    groups = a.shape[1] // (_STEP_BYTES >> is_packed >> is_nvfp4)
    block = acc.layout.block
    is_plain = block[0] == LANES and (rows == LANES or block[1] >= columns)
    if not is_plain or not acc.dtype.is_fp32() or columns < 64 or groups < COLUMN_BYTES:
        raise ValueError(
            f"{what} needs float32 blocks of 128 whole rows, at least 64 columns and at least "
            f"{COLUMN_BYTES} scales along K, got {acc} and {groups}"
        )
    for scales, count in ((a_scale, rows), (b_scale, columns)):
        _require_scales(scales, count, groups)
        if scales.dtype != _types.float8e4nv if is_nvfp4 else not scales.dtype.is_int():
            raise ValueError(f"{what} cannot scale {a_type} by {a_scale} and {b_scale}")
    operands = [a._handle, b._handle, acc._handle, flag(use_acc, "use_acc")]
    operands += [a_scale._handle, b_scale._handle]
    # The attribute tells which self-test the kernel needs.
    only_if(pred, lambda: build("gpu.tensor_mma", operands, [], ["block_scaled"]))
    _signal(pred, mbarriers, mbarrier_preds)


@primitive
def tcgen05_commit(
    barrier: shared_memory_descriptor, pred: Operand = True, descs: Sequence[Any] | None = None
) -> None:
    """Arrives once, when all the products that this role has started are over."""
    require_tensor_memory("tcgen05_commit")
    target = Mbarrier.of(barrier)
    only_if(pred, lambda: build("gpu.tensor_commit", target.operands))


@primitive
def tcgen05_mma_barrier_count(smems: Sequence[Any], multicast: bool, two_ctas: bool = False) -> int:
    """How many arrivals a commit brings."""
    require_tensor_memory("tcgen05_mma_barrier_count")
    return 1
