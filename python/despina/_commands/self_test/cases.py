"""The kernels of the self-tests, which between them use each form of instruction that is emitted.

Their operands are small multiples of one half, so every sum is exact in any order.
"""

from __future__ import annotations

import random
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import despina
import despina.language as tl

#: Every operand is a matrix of this many rows and columns, of which a kernel reads a corner.
SIDE = tl.constexpr(256)


@despina.jit
def _block(start: tl.tensor, rows: tl.tensor, columns: tl.tensor, by_columns: tl.constexpr) -> Any:
    if by_columns:
        return tl.load(start + rows[:, None] + columns[None, :] * SIDE)
    return tl.load(start + rows[:, None] * SIDE + columns[None, :])


@despina.jit
def _record(out: tl.tensor, result: tl.tensor) -> None:
    """Stores a hash of each row, which keeps the result of a large grid small."""
    weights = 2 * tl.arange(0, result.shape[1]) + 1
    hashes = tl.sum((result * 64).to(tl.int32) * weights[None, :], axis=1)
    tl.store(out + tl.program_id(0) * SIDE + tl.arange(0, result.shape[0]), hashes)


@despina.jit
def matmul(
    out: tl.tensor,
    a: Any,
    b: tl.tensor,
    depth: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
    k: tl.constexpr,
    by_columns: tl.constexpr,
) -> None:
    rows, columns = tl.program_id(0) % 2 * (SIDE - m) + tl.arange(0, m), tl.arange(0, n)
    total = tl.zeros((m, n), tl.int32 if a.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, depth, k):
        inner = start + tl.arange(0, k)
        left = _block(a, rows, inner, by_columns[0])
        total = tl.dot(left, _block(b, inner, columns, by_columns[1]), total, out_dtype=total.dtype)
    _record(out, total)


@despina.jit
def attention(
    out: tl.tensor, a: tl.tensor, b: tl.tensor, depth: tl.tensor, m: tl.constexpr, k: tl.constexpr
) -> None:
    """It has attention's two products and its rescaling, with nothing that rounds."""
    features = tl.arange(0, 64)
    queries = _block(a, tl.arange(0, m), features, False)
    total = tl.zeros((m, 64), tl.float32)
    for start in range(0, depth, k):
        keys = start + tl.arange(0, k)
        scores = tl.dot(queries, _block(b, features, keys, True))
        weights = tl.clamp(scores, -2.0, 2.0).to(queries.dtype)
        total = tl.dot(weights, _block(a, keys, features, False), -total)
    _record(out, total)


@despina.jit
def scaled_matmul(
    out: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    scales: tl.tensor,
    depth: tl.tensor,
    n: tl.constexpr,
    format: tl.constexpr,
    groups: tl.constexpr,
) -> None:
    rows, columns = tl.arange(0, 128), tl.arange(0, n)
    total = tl.zeros((128, n), tl.float32)
    for start in range(0, depth, 128):
        inner, group = start + tl.arange(0, 128), start + tl.arange(0, groups)
        left, right = _block(a, rows, inner, False), _block(b, inner, columns, True)
        left_scales = _block(scales, rows, group, False)
        right_scales = _block(scales, columns, group + 64, False)
        total = tl.dot_scaled(left, left_scales, format, right, right_scales, format, total)
    _record(out, total)


class Operand(NamedTuple):
    dtype: str
    #: The bytes of each value that its elements are drawn from.
    values: Sequence[bytes]

    def contents(self, seed: int) -> bytes:
        return b"".join(random.Random(seed).choices(self.values, k=SIDE.value**2))


def _numbers(dtype: str, encode: Callable[[int], bytes]) -> Operand:
    return Operand(dtype, [encode(number) for number in (-2, -1, 0, 1, 2, 3)])


def _bytes(dtype: str, values: Sequence[int]) -> Operand:
    return Operand(dtype, [bytes([value]) for value in values])


_FP16 = _numbers("fp16", lambda number: struct.pack("e", number))
_BF16 = _numbers("bf16", lambda number: struct.pack("f", number)[2:])
_FP32 = _numbers("fp32", lambda number: struct.pack("f", number))
_E5M2 = _numbers("fp8e5", lambda number: struct.pack("e", number)[1:])
_INT8 = _numbers("i8", lambda number: struct.pack("b", number))
_E4M3 = _bytes("fp8e4nv", [0xC0, 0xB8, 0x00, 0x38, 0x40, 0x44])
_E2M1 = _bytes("u8", range(256))
_E8M0_SCALES = _bytes("u8", [126, 127, 128])
_E4M3_SCALES = _bytes("fp8e4nv", [0x30, 0x38, 0x3C])


class Case(NamedTuple):
    name: str
    kernel: Any
    operands: Sequence[Operand]
    keywords: dict[str, Any]


def _case(name: str, kernel: Any, *operands: Operand, **keywords: Any) -> Case:
    by_rows = {"by_columns": (False, False)} if kernel is matmul else {}
    return Case(name, kernel, operands, by_rows | keywords)


_TRANSPOSED, _BY_K = (True, True), (False, True)
#: For each fast path, what shows in PTX that takes it, and its cases.
TESTS = {
    "tma": (
        "cp.async.bulk.tensor",
        [
            _case("a matmul with a producer", matmul, _FP16, _FP16, m=128, n=64, k=64, num_warps=8),
            _case("a matmul with none", matmul, _FP16, _FP16, m=64, n=32, k=16, maxnreg=255),
            _case("attention", attention, _BF16, _BF16, m=128, k=32, num_warps=8),
        ],
    ),
    "tcgen05": (
        "tcgen05.mma",
        [
            _case("float16", matmul, _FP16, _FP16, m=128, n=256, k=64, num_warps=8),
            _case("256 rows", matmul, _FP16, _FP16, m=256, n=32, k=32, by_columns=_TRANSPOSED),
            _case("64 rows", matmul, _BF16, _BF16, m=64, n=16, k=16, num_warps=8, maxnreg=255),
            _case("TF32", matmul, _FP32, _FP32, m=128, n=64, k=32, by_columns=_BY_K),
            _case("8-bit floats", matmul, _E4M3, _E5M2, m=128, n=256, k=64, num_warps=8),
            _case(
                "transposed bytes", matmul, _E5M2, _E4M3, m=64, n=32, k=32, by_columns=_TRANSPOSED
            ),
            _case("int8", matmul, _INT8, _INT8, m=128, n=64, k=64),
            _case("attention", attention, _FP16, _FP16, m=128, k=64),
            _case("attention on 64 rows", attention, _BF16, _BF16, m=64, k=32, num_warps=8),
        ],
    ),
    "scaled-dots": (
        "block_scale",
        [
            _case(
                "MXFP8", scaled_matmul, _E4M3, _E4M3, _E8M0_SCALES, n=64, format="e4m3", groups=4
            ),
            _case(
                "MXFP4", scaled_matmul, _E2M1, _E2M1, _E8M0_SCALES, n=256, format="e2m1", groups=8
            ),
            _case(
                "NVFP4", scaled_matmul, _E2M1, _E2M1, _E4M3_SCALES, n=128, format="e2m1", groups=16
            ),
        ],
    ),
}
