"""TMA that the computing warps issue themselves, alone and beside cp.async. Results are exact."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@pytest.fixture(autouse=True)
def no_producer(monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "producer")


def whole(*shape):
    return torch.randint(-3, 4, shape).half()


def transports(kernel):
    ids = [each.id for each in kernel.remarks]
    return ids.count("consumer-tma"), ids.count("copy")


@despina.jit
def experts(x, rows, w, out, count, K, GATHER: tl.constexpr, SQUARE: tl.constexpr):
    """The outer loop runs the pipeline again, and its reduction reuses the rings' memory."""
    m, n, k = tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 32)
    picked = tl.load(rows + m) if GATHER else m
    for expert in range(count):
        acc = tl.zeros((64, 64), tl.float32)
        for start in range(0, K, 32):
            inside = start + k < K
            left = tl.load(x + picked[:, None] * K + start + k, inside[None, :])
            right = tl.load(w + (expert * K + start + k)[:, None] * 64 + n, inside[:, None])
            acc = tl.dot(left * left if SQUARE else left, right, acc)
        tl.store(out + (expert * 64 + m)[:, None] * 64 + n, acc - tl.max(acc, 0))


def check_experts(device, count, depth, gather, square=False, **options):
    x, w, rows = whole(64, depth), whole(count, depth, 64), torch.randperm(64, dtype=torch.int32)
    out = torch.zeros(count, 64, 64, device=device)
    kernel = experts[(1,)](
        x.to(device), rows.to(device), w.to(device), out, count, depth, gather, square, **options
    )
    left = (x[rows] if gather else x).float()
    product = (left * left if square else left) @ w.float()
    assert torch.equal(out.cpu(), product - product.amax(1, keepdim=True))
    return kernel


@pytest.mark.parametrize("gather", [False, True], ids=["strided", "gathered"])
@pytest.mark.parametrize("count, depth", [(1, 32), (3, 48), (2, 272)])
@pytest.mark.parametrize("stages", [2, 4])
def test_each_load_takes_its_own_transport(device, count, depth, gather, stages):
    kernel = check_experts(device, count, depth, gather, num_stages=stages)
    assert transports(kernel) == ((1, 1) if gather else (2, 0)) and not kernel.general_launches


@pytest.mark.parametrize("options", [{}, {"num_warps": 16}, {"maxnreg": 128}], ids=str)
def test_a_stage_that_threads_read_is_refilled_after_them(device, options):
    assert transports(check_experts(device, 2, 208, False, square=True, **options)) == (2, 0)


def test_one_stage_leaves_nothing_to_run_ahead(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "producer,stages")
    assert transports(check_experts(device, 2, 64, False, num_stages=1)) == (0, 0)


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "producer,consumer-tma")
    assert transports(check_experts(device, 2, 64, False)) == (0, 2)


@despina.jit
def squares_in_place(x, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    for step in range(steps):
        tile = tl.load(x + step * 4096 + at)
        tl.store(x + (step + 1) * 4096 + at, tl.dot(tile, tile).to(tl.float16))


def test_a_load_of_what_the_loop_writes_stays_in_order(device):
    x = torch.zeros(3, 64, 64, dtype=torch.float16)
    x[0] = torch.eye(64)[torch.randperm(64)]
    got = x.to(device, copy=True)
    assert transports(squares_in_place[(1,)](got, 2)) == (0, 0)
    assert torch.equal(got[2].cpu().float(), torch.linalg.matrix_power(x[0].float(), 4))
