"""An edge tile is multiplied as far as anything sees it, and no less."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit(do_not_specialize=["top", "M"])
def corner(a, b, out, top, M, N, BM: tl.constexpr, BN: tl.constexpr, USE: tl.constexpr):
    """The operands are whole, so an element that is skipped wrongly shows."""
    i, j, k = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :], tl.arange(0, 32)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, 96, 32):
        left = tl.load(a + start + i * 96 + k[None, :])
        acc = tl.dot(left, tl.load(b + start * BN + k[:, None] * BN + j), acc)
    kept = (top + i < M) & (j < N)
    if USE == "descriptor":
        tl.make_tensor_descriptor(out, [M, N], [BN, 1], [BM, BN]).store([0, 0], acc)
    elif USE == "row sums":
        tl.store(out + i * BN + j, acc + tl.sum(acc, 1)[:, None], kept)
    elif USE == "either":
        tl.store(out + i * BN + j, acc, (top + i < M) | (j < N))
    else:
        tl.store(out + i * BN + j, acc + 0.5, kept)


def run(device, m, n, use="plain", shape=(128, 256), top=0):
    rows, columns = shape
    a, b = torch.randint(-2, 3, (rows, 96)).half(), torch.randint(-2, 3, (96, columns)).half()
    out = torch.zeros(shape, device=device)
    kernel = corner[(1,)](a.to(device), b.to(device), out, top, m, n, *shape, use, num_warps=8)
    product = a.float() @ b.float()
    in_rows, in_columns = (top + torch.arange(rows)).int()[:, None] < m, torch.arange(columns) < n
    added = {"descriptor": 0, "either": 0, "row sums": product.sum(1, keepdim=True)}.get(use, 0.5)
    kept = in_rows | in_columns if use == "either" else in_rows & in_columns
    assert torch.equal(out.cpu(), (product + added) * kept)
    return "edges-skipped" in [each.id for each in kernel.remarks]


@pytest.mark.parametrize("shape", [(128, 256), (256, 128)])
@pytest.mark.parametrize("use", ["plain", "descriptor"])
def test_edges_on_both_sides_of_each_instruction(device, use, shape):
    past = 16 if use == "descriptor" else 1
    for m, n in [
        (64, 64),
        (65, 64 + past),
        (1, 128),
        (128, 128 + past),
        (129, 192),
        (200, 192 + past),
    ]:
        assert run(device, min(m, shape[0]), min(n, shape[1]), use, shape)


@pytest.mark.parametrize(
    ("top", "m"), [(500, 100), (-70, 0), (2**31 - 100, 5), (-(2**31), 2**31 - 1)]
)
def test_rows_that_start_anywhere_or_wrap_round(device, top, m):
    assert run(device, m, 200, top=top)


@pytest.mark.parametrize("use", ["row sums", "either"])
def test_a_sum_that_is_seen_past_the_bounds_stays_whole(device, use):
    assert not run(device, 10, 10, use)


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "masked-edges")
    assert not run(device, 10, 10)
