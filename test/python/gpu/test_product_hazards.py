"""Products run in the background, so what shares their registers or stages must wait its turn."""

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def square(pointer, number=0):
    return pointer + number * 64 * 64 + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]


@despina.jit
def constant_kernel(x_ptr, out_ptr, n, VALUE: tl.constexpr):
    same = tl.full((64, 64), VALUE, tl.float32)
    first = tl.dot(same, tl.load(square(x_ptr)), same)
    later = tl.load(square(x_ptr, 1), mask=tl.arange(0, 64)[:, None] < n, other=VALUE)
    tl.store(square(out_ptr), first + later)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_one_constant_as_operand_accumulator_and_filler(device, value):
    x = torch.randint(-3, 4, (2, 64, 64)).float()
    out = torch.empty(64, 64, device=device)
    constant_kernel[(1,)](x.to(device), out, 40, value)
    x[1, 40:] = value
    assert torch.equal(out.cpu(), value * x[0].sum(0) + value + x[1])


@despina.jit
def around_a_loop_kernel(x_ptr, out_ptr, outer, inner):
    left = tl.load(square(x_ptr))
    total = tl.zeros((64, 64), tl.float32)
    for i in range(outer):
        total = tl.dot(left, tl.load(square(x_ptr, i)), total)
        for j in range(inner):
            total = tl.dot(left, tl.load(square(x_ptr, j)), total)
        total = tl.maximum(total, tl.dot(left, tl.load(square(x_ptr, i + 1))))
    tl.store(square(out_ptr), total)


def test_a_product_after_an_inner_loop_does_not_overtake_it(device):
    x = torch.randint(-2, 3, (5, 64, 64)).float()
    out = torch.empty(64, 64, device=device)
    around_a_loop_kernel[(1,)](x.half().to(device), out, 2, 5, num_stages=2)
    expected = torch.zeros(64, 64)
    for i in range(2):
        expected = torch.maximum(expected + x[0] @ (x[i] + x.sum(0)), x[0] @ x[i + 1])
    assert torch.equal(out.cpu(), expected)
