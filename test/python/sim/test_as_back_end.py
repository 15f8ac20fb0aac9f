"""What a user sees with DESPINA_BACKEND=sim."""

import inspect

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90")


@despina.jit
def put(pointers, values):
    tl.store(pointers, values)


@despina.jit
def number(x_ptr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    put(x_ptr + offsets, offsets)


def test_a_stray_store_names_its_line_and_its_tensor(device):
    with pytest.raises(Exception, match=r"out-of-bounds: .* byte 4000 of 'x_ptr'") as caught:
        number[(4,)](torch.zeros(1000, device=device), BLOCK=256)
    line = inspect.getsourcelines(put.fn)[1] + 2
    assert f"test_as_back_end.py:{line}:" in str(caught.value)
    assert "program (3, 0, 0)" in str(caught.value)


def test_a_view_may_reach_the_rest_of_its_storage(device):
    whole = torch.zeros(256, device=device)
    number[(1,)](whole[:3], BLOCK=256)
    assert torch.equal(whole, torch.arange(256.0))


@despina.jit
def draw_tickets(counter_ptr, tickets_ptr):
    offsets = tl.arange(0, 128)
    tl.store(tickets_ptr + offsets, tl.atomic_add(counter_ptr + 0 * offsets, 1, sem="relaxed"))


def test_the_seed_chooses_the_order_of_warps(device, monkeypatch):
    def order(seed):
        monkeypatch.setenv("DESPINA_SIM_SEED", str(seed))
        tickets = torch.zeros(128, dtype=torch.int32)
        draw_tickets[(1,)](torch.zeros(1, dtype=torch.int32), tickets)
        assert sorted(tickets.tolist()) == list(range(128))
        return tuple(tickets.tolist())

    assert order(1) == order(1)
    assert len({order(seed) for seed in range(4)}) > 1
