"""One warpgroup finishes a matmul before the other. Neither may wait for ever, or too little."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit(do_not_specialize=["first", "last"])
def matmul(a, b, places, out, K, first, last, EPILOGUE: tl.constexpr):
    tile = tl.program_id(0)
    if EPILOGUE == "looked up":
        tile = tl.load(places + tile)
    row, column = tile * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    lhs = a + tile.to(tl.int64) * 128 * K + tl.arange(0, 128)[:, None] * K
    acc = tl.zeros((128, 64), tl.float32)
    for start in range(first * 32, last * 32, 32):
        k = tl.arange(0, 32)
        left = tl.load(lhs + start + k[None, :])
        acc = tl.dot(left, tl.load(b + start + column * K + k[:, None]), acc)
    if EPILOGUE == "across warps":
        acc -= tl.max(acc, 0)[None, :]
    tl.store(out + row * 64 + column, acc)


def run(device, backend, first, last, stages=3, epilogue="plain"):
    """There are enough tiles for each block to take several."""
    tiles = 1000 if backend == "cuda" else 13
    a, b = (torch.randint(-3, 4, (rows, 256)).half() for rows in (tiles * 128, 64))
    places, out = torch.randperm(tiles).int(), torch.empty(tiles, 128, 64, device=device)
    kernel = matmul[(tiles,)](
        *(each.to(device) for each in (a, b, places)),
        *(out, 256, first, last, epilogue),
        num_warps=8,
        num_stages=stages,
    )
    span = slice(first * 32, last * 32)
    expected = (a[:, span].float() @ b[:, span].float().T).view_as(out)
    if epilogue == "across warps":
        expected -= expected.amax(1, keepdim=True)
    assert torch.equal(out.cpu(), expected)
    return "staggered" in [each.id for each in kernel.remarks]


@pytest.mark.parametrize("stages", [2, 4])
@pytest.mark.parametrize(
    ("first", "last"), [(3, 1), (0, 1), (0, 2), (1, 4), (0, 4), (2, 7), (0, 8)]
)
def test_loops_shorter_and_longer_than_the_ring(device, backend, monkeypatch, stages, first, last):
    monkeypatch.setenv("DESPINA_DISABLE", "stages")
    assert run(device, backend, first, last, stages)


def test_a_load_that_the_producer_repeats_needs_no_barrier_before_the_store(device, backend):
    assert run(device, backend, 0, 8, epilogue="looked up")


def test_warpgroups_that_share_a_reduction_stay_right(device, backend):
    run(device, backend, 0, 8, epilogue="across warps")


def test_it_can_be_switched_off(device, backend, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "stagger")
    assert not run(device, backend, 0, 8)
