"""The native dot, over types, odd extents, operand orders and depths, on exact data."""

import random

import pytest
import torch

import despina
import despina.language as tl

#: The operands' type and the result's.
TYPES = [
    (torch.float32, torch.float32),
    (torch.float16, torch.float32),
    (torch.bfloat16, torch.float32),
    (torch.int8, torch.int32),
    (torch.float64, torch.float64),
    (torch.float8_e4m3fn, torch.float32),
    (torch.float8_e5m2, torch.float32),
    (torch.float16, torch.float16),
]
pytestmark = pytest.mark.backends("native", "native:avx2", "native:baseline")


@despina.jit
def pointers(base, strides, B: tl.constexpr, R: tl.constexpr, C: tl.constexpr):
    offsets = tl.arange(0, R)[:, None] * strides[-2] + tl.arange(0, C)[None, :] * strides[-1]
    if B > 0:
        offsets = tl.arange(0, B)[:, None, None] * strides[0] + offsets[None, :, :]
    return base + offsets


@despina.jit
def stepped_product(
    a, b, out, a_strides, b_strides, out_strides, steps,
    B: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
):  # fmt: skip
    left, right = pointers(a, a_strides, B, M, K), pointers(b, b_strides, B, K, N)
    results = pointers(out, out_strides, B, M, N)
    total = tl.load(results)
    for _ in range(steps):
        total = tl.dot(tl.load(left), tl.load(right), total, out_dtype=total.dtype)
        left += K * a_strides[-1]
        right += K * b_strides[-2]
    tl.store(results, total)


def whole(shape, dtype, transposed, bound):
    values = torch.randint(-bound, bound, shape).to(dtype)
    return values.mT.contiguous().mT if transposed else values


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 16)) for n in range(240)]
)
def test_random_product(device, seed):
    pick = random.Random(seed).choice
    dtype, result_type = TYPES[seed % len(TYPES)]
    batch = pick([0, 0, 0, 3])
    m, n = pick([1, 2, 7, 16, 37, 64]), pick([1, 5, 16, 24, 64, 83, 128])
    k, steps = pick([1, 3, 8, 17, 32, 70]), pick([1, 2, 11])
    lead = (batch,) * (batch > 0)
    bound = {torch.int32: 128, torch.float16: 1}.get(result_type, 4)
    a = whole((*lead, m, k * steps), dtype, pick([False, True]), bound)
    b = whole((*lead, k * steps, n), dtype, pick([False, True]), bound)
    out = whole((*lead, m, n), result_type, False, 50)
    expected = a.double() @ b.double() + out.double()
    stepped_product[(1,)](a, b, out, a.stride(), b.stride(), out.stride(), steps, batch, m, n, k)
    assert torch.equal(out.double(), expected), (dtype, batch, m, n, k, steps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_infinity_stays_in_its_row_and_column(device, dtype):
    """Padding along K must be zero on both sides, or it would meet the infinity."""
    a, b, out = torch.ones(5, 3, dtype=dtype), torch.ones(3, 7, dtype=dtype), torch.zeros(5, 7)
    a[2, 0] = b[2, 6] = torch.inf
    stepped_product[(1,)](a, b, out, a.stride(), b.stride(), out.stride(), 1, 0, 5, 7, 3)
    assert torch.equal(out.double(), a.double() @ b.double())


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("dtype", "left", "right", "addend"),
    [
        (torch.bfloat16, 2.0**-130, 2.0**100, 0),
        (torch.bfloat16, 2.0**100, -(2.0**-133), 0),
        (torch.bfloat16, 2.0**-70, 2.0**-70, 0),
        (torch.bfloat16, 0, 1, 2.0**-140),
        (torch.float8_e5m2, 0, 1, 2.0**-140),
    ],
)
def test_subnormals_are_kept(device, dtype, left, right, addend, transposed):
    """AVX512-BF16 would take them as zero."""
    a, b, out = torch.zeros(7, 70), torch.zeros(70, 40), torch.full((7, 40), float(addend))
    a[6, 69], b[69, 39] = left, right
    a, b = (x.to(dtype).mT.contiguous().mT if transposed else x.to(dtype) for x in (a, b))
    expected = a.double() @ b.double() + addend
    stepped_product[(1,)](a, b, out, a.stride(), b.stride(), out.stride(), 2, 0, 7, 40, 35)
    assert expected[6, 39] != 0 and torch.equal(out.double(), expected)
