"""Dots and loops on tiles with padding, and what padding and slices cost."""

import random
import re

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")

TYPES = [torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.float8_e4m3fn]


def matrix(rows, columns, dtype, device, transposed=False):
    """Small whole numbers, amid NaN that a read past the tile would bring into a product."""
    shape = (columns, rows) if transposed else (rows, columns)
    pitch = (shape[1] + 31) // 16 * 16
    storage = torch.full((shape[0] + 1, pitch), torch.nan if dtype.is_floating_point else 99.0)
    storage[: shape[0], : shape[1]] = torch.randint(-2, 3, shape)
    view = storage.to(dtype).to(device)[: shape[0], : shape[1]]
    return view.T if transposed else view


@despina.jit
def product(
    a, b, out, a_strides, b_strides, depth,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, MASKED: tl.constexpr, SHIFT: tl.constexpr,
):  # fmt: skip
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    acc = tl.zeros((M, N), out.dtype.element_ty)
    for start in range(0, depth, K):
        at = start + k
        a_mask = at[None, :] < depth if MASKED else None
        b_mask = at[:, None] < depth if MASKED else None
        left = tl.load(a + m * a_strides[0] + at[None, :] * a_strides[1], a_mask)
        right = tl.load(b + at[:, None] * b_strides[0] + n * b_strides[1], b_mask)
        if SHIFT:  # padding that was loaded as zero is zero no longer
            left, right = left + 1, right + 1
        acc = tl.dot(left, right, acc)
    tl.store(out + m * N + n, acc)


def multiply(device, m, n, k, dtype, *, turned=(False, False), masked=False, shift=0, **options):
    depth = 4 * k - (16 if masked and k > 16 else 0)
    a, b = matrix(m, depth, dtype, device, turned[0]), matrix(depth, n, dtype, device, turned[1])
    out = torch.zeros(m, n, dtype=torch.int32 if dtype == torch.int8 else torch.float32).to(device)
    arguments = (a, b, out, a.stride(), b.stride(), depth, m, n, k, masked, shift)
    compiled = product[(1,)](*arguments, **options)
    want = (a.cpu().double() + shift) @ (b.cpu().double() + shift)
    if masked:  # masked elements are shifted too
        want += shift * (4 * k - depth)
    assert torch.equal(out.cpu().double(), want)
    return compiled


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 120))]
)
def test_dots_in_loops(device, seed):
    rng = random.Random(seed)
    dtype = rng.choice(TYPES)
    m, n = rng.choice([5, 48, 64, 72, 96, 128, 192]), rng.choice([3, 9, 24, 40, 64, 80, 96, 160])
    multiply(
        device,
        m,
        n,
        rng.choice([7, 24, 32, 40, 48, 80, 96]),
        dtype,
        turned=(rng.random() < 0.3, rng.random() < 0.5),
        masked=rng.random() < 0.5,
        shift=int(dtype != torch.float8_e4m3fn and rng.random() < 0.3),
        num_warps=rng.choice([2, 4, 4, 8, 8]),
        num_stages=rng.choice([1, 2, 3]),
    )


@pytest.mark.backends("sim:sm_90")
def test_a_product_pays_for_no_padding(device, monkeypatch):
    # The result's scratch would count towards the stages' bytes.
    monkeypatch.setenv("DESPINA_DISABLE", "whole-lines")
    narrow = multiply(device, 128, 96, 96, torch.float16, num_warps=8, num_stages=3)
    ptx = narrow.asm["ptx"]
    assert re.findall(r"wgmma\.mma_async\S*?m64(n\d+)", ptx) == ["n96"] * 6
    assert "cp.async.bulk.tensor" in ptx
    # Three stages of each operand. The right one's 96 rows lie in slabs of 128.
    assert narrow.metadata.shared < 3 * 2 * (128 * 96 * 2) + 1024


@pytest.mark.backends("sim:sm_90", "cuda")
def test_tma_fills_a_short_step_with_zeros(device):
    compiled = multiply(device, 128, 64, 72, torch.float16, num_warps=8)
    assert "ldmatrix" not in compiled.asm["ptx"].partition("wgmma.mma_async")[0]


@despina.jit
def rotate_halves(x, out, R: tl.constexpr, C: tl.constexpr):
    rows = tl.arange(0, R)[:, None]
    tile = tl.load(x + rows * C + tl.arange(0, C)[None, :]).to(tl.float32)
    left, right = tile[:, : C // 2], tile[:, C // 2 :]
    tl.store(out + rows * (C // 2) + tl.arange(0, C // 2)[None, :], (left - right).to(tl.float16))


def test_halves_of_a_loaded_tile_stay_in_registers(device):
    x = torch.randint(-9, 9, (32, 128)).half()
    out = torch.zeros(32, 64, dtype=torch.float16, device=device)
    compiled = rotate_halves[(1,)](x.to(device), out, 32, 128)
    assert torch.equal(out.cpu(), x[:, :64] - x[:, 64:])
    assert compiled.metadata.shared == 0 and "shfl" not in compiled.asm["ptx"]


@despina.jit
def chained(a, b, c, out):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    square = rows * 64 + columns
    first = tl.dot(tl.load(a + square), tl.load(b + square)).to(tl.float16)
    tl.store(out + square, tl.dot(first[:, 16:], tl.load(c + square[16:])))


def test_a_slice_of_an_accumulator_feeds_the_next_dot_in_place(device):
    a, b, c = (torch.randint(-2, 3, (64, 64)).half() for _ in range(3))
    out = torch.zeros(64, 64, device=device)
    compiled = chained[(1,)](a.to(device), b.to(device), c.to(device), out)
    assert torch.equal(out.cpu(), (a.float() @ b.float())[:, 16:] @ c.float()[16:])
    slices = [line for line in compiled.asm["gpu"].splitlines() if "tile.slice" in line]
    assert len(slices) == 1 and "gpu.area" not in slices[0]


@despina.jit
def two_parts(q, keys, out, steps):
    rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, 80)[None, :]
    query = tl.load(q + rows * 80 + columns)
    acc = tl.zeros((128, 64), tl.float32)
    for step in range(steps):
        key = tl.load(keys + (step * 64 + rows[:64]) * 80 + columns)
        acc = tl.dot(query[:, :64], key[:, :64].T, acc)
        acc = tl.dot(query[:, 64:], key[:, 64:].T, acc)
    tl.store(out + rows * 64 + columns[:, :64], acc)


def test_slices_of_a_load_are_staged_on_their_own(device):
    q, keys = torch.randint(-2, 3, (128, 80)).half(), torch.randint(-2, 3, (4, 64, 80)).half()
    out = torch.zeros(128, 64, device=device)
    compiled = two_parts[(1,)](q.to(device), keys.to(device), out, 4, num_warps=8)
    assert torch.equal(out.cpu(), q.float() @ keys.float().sum(0).T)
    assert "tile.slice" not in compiled.asm["gpu"]
