"""Every rung of the dot ladder, over shapes, types and operand orders, on exact data."""

import random

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")

TYPES = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "tf32": torch.float32,
    "ieee": torch.float32,
    "fp64": torch.float64,
    "int8": torch.int8,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}


def whole(*shape, dtype, device, transposed=False):
    """Small whole numbers, whose products and sums are exact in every type."""
    values = torch.randint(-3, 4, shape).to(dtype)
    return (values.mT.contiguous().mT if transposed else values).to(device)


@despina.jit
def load_matrices(base, strides, B: tl.constexpr, R: tl.constexpr, C: tl.constexpr):
    offsets = tl.arange(0, R)[:, None] * strides[-2] + tl.arange(0, C)[None, :] * strides[-1]
    if B > 0:
        offsets = tl.arange(0, B)[:, None, None] * strides[0] + offsets[None, :, :]
    return tl.load(base + offsets)


@despina.jit
def product(
    a, b, out, a_strides, b_strides,
    B: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    PRECISION: tl.constexpr, NEGATE: tl.constexpr,
):  # fmt: skip
    left = load_matrices(a, a_strides, B, M, K)
    if NEGATE:
        left = (-left.to(tl.float32)).to(left.dtype)
    right = load_matrices(b, b_strides, B, K, N)
    result = tl.dot(left, right, input_precision=PRECISION, out_dtype=out.dtype.element_ty)
    tl.store(out + tl.arange(0, result.numel).reshape(result.shape), result)


def random_case(seed):
    pick = random.Random(seed).choice
    batch = pick([0, 0, 0, 0, 1, 4])
    sides = [1, 2, 8, 16, 32] + ([] if batch else [64, 64, 128, 128])
    shape = (batch, pick(sides), pick(sides), pick([1, 4, 16, 32, 32, 64, 64]))
    flags = tuple(pick([False, True]) for _ in range(3))
    return (list(TYPES)[seed % len(TYPES)], *shape, pick([1, 2, 4, 4, 8, 8, 16]), *flags)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 48)) for n in range(320)]
)
def test_random_dot(device, seed):
    name, batch, m, n, k, warps, a_transposed, b_transposed, negate = random_case(seed)
    warps = max(warps, m * n // 4096)
    dtype, lead = TYPES[name], (batch,) * (batch > 0)
    a = whole(*lead, m, k, dtype=dtype, device=device, transposed=a_transposed)
    b = whole(*lead, k, n, dtype=dtype, device=device, transposed=b_transposed)
    result_type = {"int8": torch.int32, "fp64": torch.float64}.get(name, torch.float32)
    out = torch.full((*lead, m, n), 77, dtype=result_type, device=device)
    precision = name if dtype == torch.float32 else None
    product[(1,)](
        a, b, out, a.stride(), b.stride(), batch, m, n, k, precision, negate, num_warps=warps
    )
    expected = a.cpu().double() @ b.cpu().double() * (-1 if negate else 1)
    assert torch.equal(out.cpu().double(), expected), random_case(seed)


@despina.jit
def summed_products(
    a, b, out, M: tl.constexpr, K: tl.constexpr, ACC: tl.constexpr, LIMIT: tl.constexpr
):
    rows, k = tl.arange(0, M), tl.arange(0, K)
    acc = tl.zeros((M, M), ACC)
    for step in range(3):
        left = tl.load(a + rows[:, None] * 3 * K + step * K + k[None, :])
        right = tl.load(b + rows[None, :] * 3 * K + step * K + k[:, None])
        acc = tl.dot(left, right, acc, out_dtype=ACC, max_num_imprecise_acc=LIMIT)
    tl.store(out + rows[:, None] * M + rows[None, :], acc)


@pytest.mark.parametrize(
    ("name", "accumulator", "limit"),
    [("fp16", tl.float16, None), ("e4m3", tl.float32, 64), ("e4m3", tl.float32, 32)],
)
def test_accumulator_options(device, name, accumulator, limit):
    a, b = (whole(64, 192, dtype=TYPES[name], device=device) for _ in range(2))
    out = torch.empty(64, 64, device=device)
    summed_products[(1,)](a, b, out, 64, 64, accumulator, limit)
    assert torch.equal(out.cpu(), a.cpu().float() @ b.cpu().float().T)
