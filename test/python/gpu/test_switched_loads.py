"""A scalar in a load's mask does not keep it from TMA. Where it is false, nothing is read."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("reference", "sim:sm_90", "sim:sm_100", "cuda")


@despina.jit
def some_blocks(a, b, table, out, M, steps, BOUNDED: tl.constexpr, OTHER: tl.constexpr):
    row, i = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        block = tl.load(table + step)
        mask = (block >= 0) & (row < M) & (step != 1) if BOUNDED else block >= 0
        left = tl.load(a + block * 4096 + (row * 64 + i), mask, other=OTHER)
        acc = tl.dot(left, tl.load(b + step * 4096 + row * 64 + i), acc)
    tl.store(out + row * 64 + i, acc)


@pytest.mark.parametrize("other", [0.0, 2.0])
@pytest.mark.parametrize("bounded", [False, True])
def test_a_block_that_is_switched_off_may_lie_anywhere(device, backend, bounded, other):
    table = torch.tensor([2, 0, -1, 1, -(2**33), 2])
    a, b = (torch.randint(-3, 4, (count, 64, 64)).half() for count in (3, len(table)))
    out = torch.empty(64, 64, device=device)
    inputs = (each.to(device) for each in (a, b, table))
    kernel = some_blocks[(1,)](*inputs, out, 50, len(table), bounded, other)

    left = a[table.clamp(min=0)].float()
    left[table < 0] = other
    if bounded:
        left[1], left[:, 50:] = other, other
    assert torch.equal(out.cpu(), (left @ b.float()).sum(0))
    if backend != "reference":
        assert kernel.asm["gpu"].count("gpu.tma_load") >= 2
        assert "gpu.async_copy" not in kernel.asm["gpu"]


@despina.jit
def optional_term(a, extra, stride, has_extra, out, steps):
    row, i = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        x = tl.load(a + step * 4096 + row * 64 + i)
        acc = tl.dot(tl.load(extra + step * 64 + row * stride + i, has_extra != 0, 1.0), x, acc)
    tl.store(out + row * 64 + i, acc)


@pytest.mark.backends("sim:sm_90", "cuda")
def test_an_operand_that_is_absent_costs_the_others_nothing(device):
    a, out = torch.ones(3, 64, 64, device=device).half(), torch.empty(64, 64, device=device)
    kernel = optional_term[(1,)](a, a.new_empty(0), 0, 0, out, 3)
    assert (out == 3 * 64).all()
    assert kernel.general_launches == 0 and "gpu.tma_load" in kernel.asm["gpu"]
