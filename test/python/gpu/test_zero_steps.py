"""The last tile along K is multiplied as far as either operand has data, and no less."""

import math

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit(do_not_specialize=["left_k", "right_k"])
def matmul(a, b, out, left_k, right_k, K: tl.constexpr, BK: tl.constexpr, OTHER: tl.constexpr):
    i = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.int32 if a.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)[None, :]
        left = tl.load(a + i[:, None] * K + k, k < left_k, other=OTHER)
        right = tl.load(b + i[:, None] * K + k, k < right_k, other=OTHER)
        acc = tl.dot(left, right.T, acc, out_dtype=acc.dtype)
    tl.store(out + i[:, None] * 64 + i, acc)


def run(device, left_k, right_k, dtype=torch.float16, other=0, infinite_at=None):
    a, b = (torch.randint(1, 4, (64, 256)).to(dtype) for _ in range(2))
    if infinite_at:
        a[:, infinite_at] = math.inf
    out = torch.empty(64, 64, device=device)
    block = 128 // dtype.itemsize
    kernel = matmul[(1,)](a.to(device), b.to(device), out, left_k, right_k, 256, block, other)
    a[:, left_k:], b[:, right_k:] = other, other
    expected = a.float() @ b.float().T
    torch.testing.assert_close(out.cpu(), expected, rtol=0, atol=0, equal_nan=True)
    return "zeros-skipped" in [each.id for each in kernel.remarks]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int8])
def test_every_length_of_the_last_tile(device, dtype):
    for k in (1, 127, 128, *(end + past for end in range(136, 256, 8) for past in (0, 1)), 256):
        assert run(device, k, k, dtype)


def test_an_infinity_still_meets_the_zeros_of_a_shorter_operand(device):
    assert run(device, 250, 200, infinite_at=245)


def test_a_filling_that_is_not_zero_is_multiplied(device):
    assert not run(device, 200, 200, other=1)


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "zero-steps")
    assert not run(device, 200, 200)
