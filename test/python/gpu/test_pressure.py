"""Arithmetic on tiles that hardly fit in registers is reordered, with the same results."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit
def mix(x, y, rounds, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    carried = 0
    for _ in range(rounds):
        a, b = tl.load(x + i), tl.load(y + i)
        most = tl.maximum(tl.max(a), tl.max(b))
        first, second = (a - most) * 3, (b ^ most) + carried
        both = first * second
        tl.store(x + i, (both + a) % 1009)
        tl.store(y + i, (both - first * b) % 1013)
        carried += most


def run(device, block):
    a, b = torch.randint(-500, 500, (2, block), dtype=torch.int32)
    x, y, carried = a.to(device, copy=True), b.to(device, copy=True), 0
    kernel = mix[(1,)](x, y, 2, block, num_warps=32)
    for _ in range(2):
        most = torch.maximum(a.max(), b.max())
        first, second = (a - most) * 3, (b ^ most) + carried
        a, b = (first * second + a).fmod(1009), (first * second - first * b).fmod(1013)
        carried += most
    assert torch.equal(x.cpu(), a) and torch.equal(y.cpu(), b)
    return "reordered" in [each.id for each in kernel.remarks]


@pytest.mark.parametrize(("block", "is_reordered"), [(32768, True), (4096, False)])
def test_only_tiles_that_fill_the_registers(device, block, is_reordered):
    assert run(device, block) == is_reordered


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "pressure")
    assert not run(device, 32768)
