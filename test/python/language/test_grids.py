"""Launch options and NVIDIA's extras, which concern the grid as a whole."""

import pytest
import torch

import despina
from kernels import kernel_of, whole


@pytest.mark.parametrize("num_ctas", [1, 2, 4])
def test_num_ctas_changes_no_result(device, num_ctas):
    body = """
    where = tl.arange(0, 32 * 32).reshape(32, 32)
    x = tl.load(p + where)
    tl.atomic_add(out + tl.program_id(0), tl.sum(tl.dot(x, x)) + tl.num_programs(0))
    """
    x, out = whole(32, 32, top=3), torch.zeros(3, device=device)
    kernel_of("p, out", body)[(3,)](x.half().to(device), out, num_ctas=num_ctas)
    assert out.tolist() == [(x @ x).sum().item() + 3] * 3


def test_the_programs_of_a_cooperative_grid_can_wait_for_each_other(device):
    body = """
    me, count = tl.program_id(0), tl.num_programs(0)
    mine = 10 * me
    for round in range(3):
        tl.store(values + round * count + me, mine)
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < (round + 1) * count:
            pass
        mine = tl.load(values + round * count + (me + 1) % count)
    """
    values, arrived = (torch.zeros(n, dtype=torch.int32, device=device) for n in (12, 1))
    kernel_of("values, arrived", body)[(4,)](values, arrived, launch_cooperative_grid=True)
    assert values.tolist() == [0, 10, 20, 30, 10, 20, 30, 0, 20, 30, 0, 10]


@pytest.mark.backends("reference")
@pytest.mark.parametrize("culprit", [0, 2])
def test_a_fault_ends_the_programs_that_wait(device, culprit):
    body = f"""
    tl.atomic_add(arrived, 1)
    tries = 0
    while tl.load(arrived, volatile=True) < 4:
        tries += 1
    tl.store(arrived + (tl.program_id(0) == {culprit}) * tries, 4)
    while tl.load(arrived, volatile=True) < 5:
        pass
    """
    with pytest.raises(despina.TritonError, match=rf"out-of-bounds store, in program \({culprit},"):
        kernel_of("arrived", body)[(4,)](torch.zeros(1, dtype=torch.int32))


def test_a_program_can_ask_where_and_when_it_runs(device):
    body = """
    tl.extra.cuda.gdc_wait()
    before = tl.extra.cuda.globaltimer()
    tl.store(out, tl.extra.cuda.smid())
    tl.extra.cuda.gdc_launch_dependents()
    tl.store(out + 1, tl.extra.cuda.globaltimer() - before)
    """
    out = torch.full((2,), -1, device=device)
    kernel_of("out", body)[(1,)](out, launch_pdl=True)
    assert 0 <= out[0] < 1024
    assert out[1] >= 0
