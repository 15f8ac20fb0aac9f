"""The blocks of a cluster: what each does alone, and how they meet."""

import pytest
import torch

from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia.hopper import cluster, mbarrier

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@gluon.jit
def ranks_kernel(out):
    gl.store(out + cluster.rank(), 1 + cluster.rank())
    if cluster.rank() == 1:
        gl.atomic_add(out + 4, 10)
    gl.atomic_add(out + 5, 1)


def test_only_what_depends_on_the_rank_is_done_by_every_block(device):
    out = torch.zeros(6, dtype=torch.int32, device=device)
    ranks_kernel[(1,)](out, num_ctas=4)
    assert out.tolist() == [1, 2, 3, 4, 10, 1]


@gluon.jit
def pair_kernel(out):
    both = mbarrier.allocate_mbarrier(two_ctas=True)
    mbarrier.init(both, 1)
    mbarrier.arrive(both)
    mbarrier.wait(both, 0)
    gl.store(out, 1)


def test_a_pair_shares_an_mbarrier(device):
    out = torch.zeros(1, device=device)
    pair_kernel[(1,)](out, num_ctas=2)
    assert out.item() == 1


@gluon.jit
def summing_role(x, sums, counter, rows):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [gl.num_warps()], [0], [[1]])
    row = gl.atomic_add(counter, 1)
    while row < rows:
        gl.store(sums + row, gl.sum(gl.load(x + row * 256 + gl.arange(0, 256, layout))))
        row = gl.atomic_add(counter, 1)


@gluon.jit
def roles_kernel(x, sums, counter, rows):
    arguments = x, sums, counter, rows
    gl.warp_specialize([(summing_role, arguments), (summing_role, arguments)], [2])


def test_roles_take_rows_in_turn_and_reduce_them_across_blocks(device):
    rows = 5000 if device == "cuda" else 9
    x, sums = torch.randint(9, (rows, 256)).float().to(device), torch.zeros(rows, device=device)
    roles_kernel[(2,)](x, sums, torch.zeros(1, dtype=torch.int32, device=device), rows, num_ctas=2)
    assert torch.equal(sums, x.sum(1))
