"""Elements that stay in their warps move by shuffles, and loads keep a combined axis in a warp."""

import re

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit
def grid(ROWS: tl.constexpr, COLS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]


@despina.jit
def apply(x, out, ROWS: tl.constexpr, COLS: tl.constexpr, FUNCTION: tl.constexpr):
    result = FUNCTION(tl.load(x + grid(ROWS, COLS)))
    tl.store(out + grid(result.shape[0], result.shape[1]), result)


def run(device, function, reference, shape, warps=4):
    x = torch.randint(0, 1000, shape, dtype=torch.int32)
    expected = reference(x).int()
    out = torch.zeros(expected.shape, dtype=x.dtype, device=device)
    kernel = apply[(1,)](x.to(device), out, *shape, function, num_warps=warps)
    assert torch.equal(out.cpu(), expected)
    return kernel


def count(kernel, instruction):
    return len(re.findall(instruction, kernel.asm["ptx"]))


def remarks(kernel, path):
    return [each.message for each in kernel.remarks if each.fast_path == path]


@despina.jit
def flip(x):
    return tl.flip(x, 1)


@despina.jit
def backwards(x):
    return x[:, ::-1]


@despina.jit
def roll(x):
    return tl.gather(x, (grid(x.shape[0], x.shape[1]) + 1) % x.shape[1], 1)


@despina.jit
def look_up(x):
    return tl.gather(x, x % x.shape[1], 1)


@despina.jit
def transpose(x):
    return tl.trans(x) + tl.sum(x, 1)[None, :]


WITHIN_WARPS = {
    "flip": (flip, lambda x: x.flip(1), (16, 64), 4),
    "slice": (backwards, lambda x: x.flip(1), (16, 64), 4),
    "roll": (roll, lambda x: x.roll(-1, 1), (16, 64), 4),
    "gather": (look_up, lambda x: x.gather(1, x.long() % 32), (4, 32), 4),
    "conversion": (transpose, lambda x: x.T + x.sum(1), (16, 8), 1),
}


@pytest.mark.parametrize("disabled", ["", "shuffles"])
@pytest.mark.parametrize("name", WITHIN_WARPS)
def test_elements_that_stay_in_their_warps(device, monkeypatch, name, disabled):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    kernel = run(device, *WITHIN_WARPS[name])
    assert bool(kernel.metadata.shared) == bool(disabled) != bool(remarks(kernel, "shuffles"))


def test_flip_within_threads_moves_nothing(device):
    kernel = run(device, flip, lambda x: x.flip(1), (256, 4))
    assert kernel.metadata.shared == count(kernel, "shfl") == 0


def test_flip_across_warps_reads_whole_vectors(device):
    kernel = run(device, flip, lambda x: x.flip(1), (1, 1024))
    assert count(kernel, r"ld\.shared") == count(kernel, r"ld\.shared\.v4") == 2


@despina.jit
def column_sums(x):
    return tl.sum(x, 0, keep_dims=True)


@despina.jit
def row_sums(x):
    return tl.sum(x, 1, keep_dims=True)


@despina.jit
def running_rows(x):
    return tl.cumsum(x, 0)


COMBINED = {
    "columns": (column_sums, lambda x: x.sum(0, keepdim=True), (16, 128)),
    "rows": (row_sums, lambda x: x.sum(1, keepdim=True), (4, 512)),
    "scan": (running_rows, lambda x: x.cumsum(0), (32, 128)),
}


@pytest.mark.parametrize("disabled", ["", "combined-axes"])
@pytest.mark.parametrize("name", COMBINED)
def test_combined_axis_stays_in_a_warp(device, monkeypatch, name, disabled):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    kernel = run(device, *COMBINED[name])
    assert bool(count(kernel, r"bar\.sync")) == bool(disabled)
    assert bool(remarks(kernel, "combined-axes")) != bool(disabled)


@despina.jit
def best_two(x):
    return tl.topk(x, 2)


def test_topk_does_not_sort(device):
    kernel = run(device, best_two, lambda x: x.topk(2).values, (1, 1024))
    assert count(kernel, ";") < 250


@despina.jit
def sums_in_turn(x, out):
    for part in tl.static_range(3):
        sums = tl.sum(tl.load(x + part * 1024 + grid(4, 256)).reshape(16, 64), 1)
        tl.store(out + part * 16 + tl.arange(0, 16), sums)


def test_stores_of_copies_need_no_barrier_between_them(device):
    x, out = torch.randint(0, 100, (48, 64)).float(), torch.zeros(48, device=device)
    kernel = sums_in_turn[(1,)](x.to(device), out)
    assert torch.equal(out.cpu(), x.sum(1))
    assert count(kernel, r"bar\.sync") == 0
