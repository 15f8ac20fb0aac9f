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


@despina.jit
def invariant_left_kernel(q_ptr, k_ptr, out_ptr, steps):
    q = -tl.load(square(q_ptr))
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        k = tl.load(square(k_ptr, step))
        acc = tl.dot(tl.clamp(tl.dot(q, k), -2.0, 2.0).to(tl.float16), k, acc)
    tl.store(square(out_ptr), acc)


def test_left_operand_that_every_iteration_needs(device, backend):
    q, k = torch.randint(-3, 4, (64, 64)).half(), torch.randint(-3, 4, (3, 64, 64)).half()
    out = torch.empty(64, 64, device=device)
    kernel = invariant_left_kernel[(1,)](q.to(device), k.to(device), out, 3)
    assert torch.equal(out.cpu(), ((-q.float() @ k.float()).clamp(-2, 2) @ k.float()).sum(0))
    if backend == "sim:sm_90":  # only a card shows the wrong value, so the decision is pinned
        first = next(line for line in kernel.asm["ptx"].splitlines() if "wgmma.mma_async" in line)
        assert "left, right" in first


@despina.jit
def never_entered_kernel(x_ptr, out_ptr):
    acc = tl.zeros((64, 64), tl.float32)
    turn = 0
    while turn < 0:
        acc = tl.dot(tl.load(square(x_ptr)), tl.load(square(x_ptr, turn)), acc)
        turn += 1
    tl.store(square(out_ptr), acc)


def test_product_in_a_loop_that_is_never_entered(device, backend):
    out = torch.ones(64, 64, device=device)
    kernel = never_entered_kernel[(1,)](torch.ones(64, 64, device=device).half(), out)
    assert not out.any()
    assert backend in ("reference", "native") or "wgmma" not in kernel.asm["ptx"]
