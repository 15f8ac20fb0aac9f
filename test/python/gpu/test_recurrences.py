"""Serial loops over small tiles: their state's layout, and loads that run an iteration ahead."""

import random

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def recur(q, k, v, decay, state, out, steps, K: tl.constexpr, V: tl.constexpr, FORM: tl.constexpr):
    i, j = tl.arange(0, K), tl.arange(0, V)
    at = state + (i[:, None] + j[None, :] * K if FORM == "by columns" else i[:, None] * V + j)
    h = tl.zeros((K, V), tl.float32) if FORM == "from zero" else tl.load(at)
    for t in range(steps):
        key, value = tl.load(k + t * K + i), tl.load(v + t * V + j)
        h = h * tl.load(decay + t * K + i)[:, None] + key[:, None] * value[None, :]
        if FORM == "both sums":
            h += tl.sum(h * value[None, :], 1)[:, None] % 3
        tl.store(out + t * V + j, tl.sum(h * tl.load(q + t * K + i)[:, None], 0))
    if FORM != "from zero":
        tl.store(at, h)


def run(device, rows, columns, steps, form="by rows", feeds_back=False, **options):
    """Small integers keep every sum exact, in any order."""
    q, k, decay = torch.randint(-1, 2, (3, steps, rows)).float()
    v = torch.randint(-1, 2, (steps + 1, columns)).float()
    h = torch.randint(-2, 3, (rows, columns)).float() * (form != "from zero")
    state = (h.T if form == "by columns" else h).contiguous().to(device, copy=True)
    values = v.to(device, copy=True)
    out = values[1:] if feeds_back else torch.zeros(steps, columns, device=device)
    vectors = [q.to(device), k.to(device), values, decay.to(device)]
    kernel = recur[(1,)](*vectors, state, out, steps, rows, columns, form, **options)
    for t in range(steps):
        h = h * decay[t, :, None] + torch.outer(k[t], v[t])
        if form == "both sums":
            h += (h @ v[t]).fmod(3)[:, None]
        assert torch.equal(out[t].cpu(), q[t] @ h)
        v[t + 1] = q[t] @ h if feeds_back else v[t + 1]
    if form != "from zero":
        assert torch.equal(state.cpu(), h.T if form == "by columns" else h)
    return kernel


def taken(kernel):
    return [each.id for each in kernel.remarks]


@pytest.mark.parametrize("form", ["by rows", "by columns", "from zero", "both sums"])
@pytest.mark.parametrize("seed", range(3))
def test_states_of_any_shape(device, form, seed):
    draw = random.Random(f"{form} {seed}")
    rows, columns = draw.choice([(64, 64), (128, 8), (4, 256), (16, 16), (32, 48), (8, 4)])
    run(device, rows, columns, draw.choice([0, 2, 5]), form, num_warps=draw.choice([1, 2, 4, 8]))


def test_a_step_may_read_what_the_last_one_wrote(device):
    run(device, 16, 32, 3, feeds_back=True)


@pytest.mark.backends("sim:sm_90", "cuda")
def test_a_sum_down_the_rows_needs_no_barrier(device, monkeypatch):
    kernel = run(device, 64, 64, 3, "from zero")
    assert taken(kernel).count("loaded-ahead") == 4 and "state-in-blocks" in taken(kernel)
    assert "bar.sync" not in kernel.asm["ptx"]
    monkeypatch.setenv("DESPINA_DISABLE", "combined-axes,prefetch")
    kernel = run(device, 64, 64, 3, "from zero")
    assert not {"loaded-ahead", "state-in-blocks"} & set(taken(kernel))
