"""Atomics keep the order that a kernel can observe, with no more fences than that takes."""

import re

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")


def orderings(kernel):
    """The kinds of fence and atomic in the PTX, in the order that they first appear."""
    found = re.findall(r"\b(?:fence|red|atom)\.\w+\.(?:cta|gpu|sys)", kernel.asm["ptx"])
    return list(dict.fromkeys(found))


@despina.jit
def accumulate(totals, x, old, flag, n, SEM: tl.constexpr, SCOPE: tl.constexpr, ALSO: tl.constexpr):
    i = tl.arange(0, 2048)
    if ALSO == "spins":
        while tl.load(flag, cache_modifier=".cv") == 0:
            tl.store(old, 1)
    before = tl.atomic_add(totals + i, tl.load(x + i), i < n, SEM, SCOPE)
    if ALSO == "reads the result":
        tl.store(old + i, before, i < n)
    if ALSO == "reads a flag":
        tl.store(old, tl.load(flag, volatile=True))


def launch(device, n, sem=None, scope=None, also=None):
    start, x = (torch.randint(-99, 99, (2048,), dtype=torch.int32) for _ in range(2))
    totals, old = start.to(device, copy=True), torch.zeros_like(x, device=device)
    flag = torch.ones(1, dtype=torch.int32, device=device)
    kernel = accumulate[(1,)](totals, x.to(device), old, flag, n, sem, scope, also)
    assert torch.equal(totals.cpu(), start + x * (torch.arange(2048) < n))
    if also == "reads the result":
        assert torch.equal(old[:n].cpu(), start[:n])
    return kernel


@pytest.mark.parametrize("n", [0, 3, 2048])
@pytest.mark.parametrize("scope", ["cta", "gpu", "sys"])
def test_one_fence_releases_a_tile(device, n, scope):
    kernel = launch(device, n, scope=scope)
    assert orderings(kernel) == [f"fence.acq_rel.{scope}", f"red.relaxed.{scope}"]
    assert kernel.asm["ptx"].count("fence.acq_rel") == 1
    assert any(each.fast_path == "fences" for each in kernel.remarks)


@pytest.mark.parametrize("also", ["reads the result", "reads a flag", "spins"])
def test_a_kernel_that_could_tell_keeps_its_acquire(device, also):
    assert orderings(launch(device, 2000, also=also)) == ["fence.acq_rel.gpu", "atom.acquire.gpu"]


@pytest.mark.parametrize(("sem", "want"), [("relaxed", "red.relaxed"), ("acquire", "atom.acquire")])
def test_what_does_not_release_gets_no_fence(device, sem, want):
    assert orderings(launch(device, 2000, sem)) == [f"{want}.gpu"]


def test_the_switch_orders_each_instruction(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "fences")
    assert orderings(launch(device, 2000)) == ["atom.acq_rel.gpu"]


@despina.jit
def signal(counter, flag):
    tl.atomic_add(counter, 1)
    tl.atomic_xchg(flag, 1)


def test_a_single_instruction_releases_by_itself_and_an_exchange_stays_one(device):
    counter, flag = (torch.zeros(1, dtype=torch.int32, device=device) for _ in range(2))
    kernel = signal[(5,)](counter, flag)
    assert (counter.item(), flag.item()) == (5, 1)
    assert orderings(kernel) == ["red.release.gpu", "atom.acq_rel.gpu"]
