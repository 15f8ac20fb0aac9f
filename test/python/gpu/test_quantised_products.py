"""Matmuls whose weights are unpacked, or whose products are rescaled, in every iteration.

Scales are powers of two and the data is small whole numbers, so every result is exact.
"""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("reference", "sim:sm_80", "sim:sm_90", "cuda")
HALVES = [torch.float16, torch.bfloat16]


def paths(kernel):
    return {remark.fast_path for remark in kernel.remarks}


def powers_of_two(*shape):
    return 2.0 ** torch.randint(-2, 2, shape)


@despina.jit
def packed_along_n(
    x, packed, scales, zeros, out, M, N, K,
    GROUP: tl.constexpr, BITS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    PER_WORD: tl.constexpr = 32 // BITS
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    word = tl.program_id(1) * (BN // PER_WORD) + tl.arange(0, BN // PER_WORD)
    shift = tl.arange(0, BN) % PER_WORD * BITS
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        a = tl.load(x + m[:, None] * K + k[None, :], m[:, None] < M)
        w = tl.load(packed + k[:, None] * (N // PER_WORD) + word[None, :])
        z = tl.load(zeros + start // GROUP * (N // PER_WORD) + word)
        for _ in tl.static_range(PER_WORD.bit_length() - 1):
            w, z = tl.interleave(w, w), tl.interleave(z, z)
        w, z = (w >> shift[None, :]) & (2**BITS - 1), (z >> shift) & (2**BITS - 1)
        scale = tl.load(scales + start // GROUP * N + n, n < N, other=1.0)
        acc += tl.dot(a, (w - z[None, :]).to(a.dtype) * scale[None, :])
    tl.store(out + m[:, None] * N + n[None, :], acc, m[:, None] < M)


def pack(values, bits, dtype):
    """Along the last axis, the first value in the lowest bits."""
    per_word = dtype.itemsize * 8 // bits
    fields = values.unflatten(-1, (-1, per_word)) << (torch.arange(per_word) * bits)
    return fields.sum(-1).to(dtype)


@pytest.mark.parametrize(
    ("dtype", "bits", "m", "block_m", "block_n", "warps"),
    [
        (torch.bfloat16, 4, 13, 16, 64, 4),
        (torch.float16, 4, 70, 64, 128, 4),
        (torch.bfloat16, 2, 32, 32, 128, 8),
        (torch.float16, 8, 20, 32, 32, 4),
        (torch.bfloat16, 8, 8, 8, 64, 4),
    ],
)
def test_weights_packed_along_n(device, backend, dtype, bits, m, block_m, block_n, warps):
    n, k, group = 256, 320, 64
    x = torch.randint(-3, 4, (m, k)).to(dtype)
    w, z = torch.randint(0, 2**bits, (k, n)), torch.randint(0, 2**bits, (k // group, n))
    scales = powers_of_two(k // group, n)
    out = torch.full((m, n), float("nan"), device=device)
    inputs = x, pack(w, bits, torch.int32), scales.to(dtype), pack(z, bits, torch.int32)
    kernel = packed_along_n[despina.cdiv(m, block_m), n // block_n](
        *(each.to(device) for each in inputs), out, m, n, k, group, bits, block_m, block_n,
        num_warps=warps,
    )  # fmt: skip
    weights = (w - z.repeat_interleave(group, 0)) * scales.repeat_interleave(group, 0)
    assert torch.equal(out.cpu(), x.float() @ weights)
    if backend == "sim:sm_90":
        assert ("transpose-dots" in paths(kernel)) == (block_n >= 16 * warps)
        assert ("cvt.rn.bf16.s32" in kernel.asm["ptx"]) == (bits == 8 and dtype == torch.bfloat16)


@despina.jit
def packed_along_k(x, rows, packed, scales, out, K, GROUP: tl.constexpr, ZERO: tl.constexpr):
    m, n, k = tl.arange(0, 32), tl.arange(0, 64), tl.arange(0, 32)
    picked = tl.load(rows + m)
    x_ptrs = x + picked[:, None] * K + k[None, :]
    w_ptrs = packed + k[:, None] // 2 + n[None, :] * tl.multiple_of(K // 2, 16)
    acc = tl.zeros((32, 64), tl.float32)
    for step in range(tl.cdiv(K, 32)):
        a = tl.load(x_ptrs, picked[:, None] >= 0)
        w = (tl.load(w_ptrs) >> (k[:, None] % 2 * 4)) & 15
        scale = tl.load(scales + n[None, :] * (K // GROUP) + (k[:, None] + 32 * step) // GROUP)
        acc = tl.dot(a, ((w.to(tl.float32) - ZERO) * scale.to(tl.float32)).to(a.dtype), acc)
        x_ptrs += 32
        w_ptrs += 16
    tl.store(out + m[:, None] * 64 + n[None, :], acc)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("group", "zero"), [(64, 8), (16, 0), (32, 7.5), (32, 3000)])
def test_weights_packed_along_k(device, backend, dtype, group, zero):
    """One activation in each row is 1, so each result is a weight, rounded from float32."""
    k = 192
    x = torch.eye(k)[torch.randperm(k)[:40]].to(dtype)
    rows = torch.randint(-1, 40, (32,), dtype=torch.int32)
    w, scales = torch.randint(0, 16, (64, k)), torch.randn(64, k // group).to(dtype)
    out = torch.full((32, 64), float("nan"), device=device)
    inputs = x, rows, pack(w, 4, torch.uint8), scales
    kernel = packed_along_k[(1,)](*(each.to(device) for each in inputs), out, k, group, zero)
    weights = ((w.float() - zero) * scales.float().repeat_interleave(group, 1)).to(dtype)
    assert torch.equal(out.cpu(), x[rows].float() * (rows >= 0)[:, None] @ weights.float().T)
    if backend != "reference":
        assert "repeats" in paths(kernel)
        assert ("narrow-floats" in paths(kernel)) == (zero in (0, 8))


@despina.jit
def block_scaled(a, rows, b, a_scales, b_scales, out, count, N, K, GATHER: tl.constexpr):
    if tl.program_id(0) * 64 >= tl.load(count):
        return
    m = tl.program_id(0) * 64 + tl.arange(0, 64)
    n = (tl.program_id(1) * 64 + tl.arange(0, 64)) % N
    source = tl.load(rows + m) if GATHER else m
    k = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(K // 64):
        left = tl.load(a + source[:, None] * K + (step * 64 + k)[None, :])
        right = tl.load(b + n[None, :] * K + (step * 64 + k)[:, None])
        row_scale = tl.load(a_scales + source * (K // 64) + step)
        column_scale = tl.load(b_scales + n // 32 * (K // 64) + step)
        acc += tl.dot(left, right) * row_scale[:, None] * column_scale[None, :]
    column = tl.program_id(1) * 64 + tl.arange(0, 64)
    tl.store(out + m[:, None] * N + column[None, :], acc, column[None, :] < N)


@pytest.mark.backends("reference", "sim:sm_89", "sim:sm_90", "cuda")
@pytest.mark.parametrize("gather", [False, True])
@pytest.mark.parametrize("k", [64, 448])
def test_products_rescaled_in_every_iteration(device, gather, k):
    """The last programs leave at once, and write nothing."""
    m, n = 320, 160
    a, b = (torch.randint(-3, 4, (rows, k)).float() for rows in (m, n))
    rows = torch.randperm(m, dtype=torch.int32) if gather else torch.arange(m, dtype=torch.int32)
    a_scales, b_scales = powers_of_two(m, k // 64), powers_of_two(n // 32, k // 64)
    out = torch.zeros(m, n, device=device)
    inputs = a.to(torch.float8_e4m3fn), rows, b.to(torch.float8_e4m3fn), a_scales, b_scales
    count = torch.tensor([192], device=device)
    block_scaled[5, 3](*(each.to(device) for each in inputs), out, count, n, k, gather)
    left = (a * a_scales.repeat_interleave(64, 1))[rows]
    want = left @ (b * b_scales.repeat_interleave(64, 1).repeat_interleave(32, 0)).T
    want[192:] = 0
    assert torch.equal(out.cpu(), want)


@despina.jit
def shuffled_weights(x, w, out, steps, M: tl.constexpr):
    m, i = tl.arange(0, M), tl.arange(0, 64)
    acc = tl.zeros((M, 64), tl.float32)
    for step in range(steps):
        k = (step * 64 + i)[None, :]
        stored = tl.load(w + i[:, None] * 128 + k)
        weights = tl.inline_asm_elementwise(
            "prmt.b32 $0, $1, 0, 0x0123;", "=r,r", [stored], tl.int8, is_pure=True, pack=4
        )
        acc += tl.dot(tl.load(x + m[:, None] * 128 + k), weights.to(tl.float16).T)
    tl.store(out + m[:, None] * 64 + i[None, :], acc)


@pytest.mark.parametrize("m", [16, 64])
def test_inline_ptx_gets_packs_of_adjacent_elements(device, m):
    x, w = torch.randint(-3, 4, (m, 128)).half(), torch.randint(-3, 4, (64, 128), dtype=torch.int8)
    out = torch.zeros(m, 64, device=device)
    shuffled_weights[(1,)](x.to(device), w.to(device), out, 2, m)
    assert torch.equal(out.cpu(), x.float() @ w.view(64, 32, 4).flip(2).flatten(1).float().T)
