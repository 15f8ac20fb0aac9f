"""Aligned accesses whose masks end inside a vector: still wide, and exact to the last element."""

import re

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")

WIDE_LOAD = re.compile(r"ld\.global\S*\.(v4\.b32|v2\.b64)")
WIDE_STORE = re.compile(r"st\.global\S*\.(v4\.b32|v2\.b64)")
WIDE_COPY = re.compile(r"cp\.async\.cg|cp\.async\.bulk")


@despina.jit
def copy_and_fill(source, target, filled, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + i, mask=i < n, other=i % 7)
    tl.store(target + i, x, mask=i <= n - 1)
    tl.store(filled + i, x)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32, torch.int64])
def test_a_length_may_end_anywhere_in_a_vector(device, dtype):
    for n in (3, 2049, 2054, 2063):
        source = torch.randint(10, 100, (n,), device=device).to(dtype)
        target, filled = (torch.full((4096,), -1, dtype=dtype, device=device) for _ in range(2))
        kernel = copy_and_fill[(2,)](source, target, filled, n, 2048)
        assert torch.equal(target[:n], source) and (target[n:] == -1).all()
        rest = torch.arange(n, 4096, device=device) % 7
        assert torch.equal(filled, torch.cat([source, rest.to(dtype)]))
    assert WIDE_LOAD.search(kernel.asm["ptx"]) and WIDE_STORE.search(kernel.asm["ptx"])


@despina.jit
def copy_where(source, target, n, KIND: tl.constexpr):
    i = tl.arange(0, 1024)
    if KIND == "even bound":
        mask = i < 2 * n
    elif KIND == "constant":
        mask = i < 13
    elif KIND == "suffix":
        mask = i >= n
    elif KIND == "hole":
        mask = (i < n) | (i > n + 2)
    else:
        mask = i + (2**31 - 1 - n) < 2**31 - 3
    tl.store(target + i, tl.load(source + i, mask=mask), mask=mask)


@pytest.mark.parametrize(
    ("kind", "skipped"),
    [
        ("even bound", (22, 1024)),
        ("constant", (13, 1024)),
        ("suffix", (0, 11)),
        ("hole", (11, 14)),
        ("wraps around", (9, 12)),
    ],
)
def test_only_a_mask_that_falls_once_is_taken_for_a_prefix(device, kind, skipped):
    source = torch.arange(1, 1025, dtype=torch.float16, device=device)
    target = torch.zeros_like(source)
    copy_where[(1,)](source, target, 11, kind)
    source[slice(*skipped)] = 0
    assert torch.equal(target, source)


@despina.jit
def multiply_padded(a, b, c, M, N, K, pitch, DESCRIPTORS: tl.constexpr, BLOCK: tl.constexpr):
    i, j = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    a_boxes = tl.make_tensor_descriptor(a, [M, K], [pitch, 1], [BLOCK, BLOCK])
    b_boxes = tl.make_tensor_descriptor(b, [K, N], [pitch, 1], [BLOCK, BLOCK])
    c_boxes = tl.make_tensor_descriptor(c, [M, N], [pitch, 1], [BLOCK, BLOCK])
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BLOCK):
        if DESCRIPTORS:
            left, right = a_boxes.load([0, k]), b_boxes.load([k, 0])
        else:
            left = tl.load(a + i * pitch + k + j, mask=(i < M) & (k + j < K))
            right = tl.load(b + (k + i) * pitch + j, mask=(k + i < K) & (j < N))
        total = tl.dot(left, right, total)
    if DESCRIPTORS:
        c_boxes.store([0, 0], total.to(tl.float16))
    else:
        tl.store(c + i * pitch + j, total, mask=(i < M) & (j < N))


@pytest.mark.parametrize("descriptors", [False, True])
def test_odd_extents_of_aligned_rows_are_still_copied_16_bytes_at_a_time(device, descriptors):
    m, n, k, pitch = 61, 43, 171, 176
    # The padding is NaN, so reading any of it spoils the product.
    a, b, c = (torch.full((pitch, pitch), torch.nan, device=device).half() for _ in range(3))
    a[:m, :k], b[:k, :n] = torch.randint(-2, 3, (m, k)), torch.randint(-2, 3, (k, n))
    expected = c.clone()
    expected[:m, :n] = a[:m, :k].float() @ b[:k, :n].float()
    kernel = multiply_padded[(1,)](a, b, c, m, n, k, pitch, descriptors, 64)
    torch.testing.assert_close(c, expected, rtol=0, atol=0, equal_nan=True)
    assert WIDE_COPY.search(kernel.asm["ptx"]) and WIDE_STORE.search(kernel.asm["ptx"])


@despina.jit
def multiply_indirect(a, b, c, sizes, BLOCK: tl.constexpr):
    i, j = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    depth = tl.load(sizes)
    a_tile, b_tile = a + i * depth + j, b + i * tl.load(sizes + 1) + j
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for _ in range(depth // BLOCK):
        tl.multiple_of(a_tile, [16, 16])
        tl.multiple_of(b_tile, [16, 16])
        total += tl.dot(tl.load(a_tile), tl.load(b_tile))
        a_tile += BLOCK
        b_tile += BLOCK * BLOCK
    tl.store(c + i * BLOCK + j, total)


def test_a_hint_counts_even_if_its_result_is_discarded(device):
    a, b = (torch.randint(-2, 3, shape, device=device).half() for shape in ((64, 192), (192, 64)))
    c = torch.empty(64, 64, device=device)
    kernel = multiply_indirect[(1,)](a, b, c, torch.tensor([192, 64], device=device).int(), 64)
    assert torch.equal(c, a.float() @ b.float())
    assert WIDE_COPY.search(kernel.asm["ptx"]) and "ld.global.b16" not in kernel.asm["ptx"]
