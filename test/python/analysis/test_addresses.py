"""Addresses that tempt a compiler to widen an access, or to use TMA, where that would be wrong."""

import pytest
import torch

import despina
import despina.language as tl

BLOCK = 64


def small_integers(*shape, device):
    return torch.randint(-3, 4, shape, device=device).to(torch.float16)


def uses_tma(kernel):
    return "cp.async.bulk.tensor" in kernel.asm["ptx"]


@despina.jit
def read_wrapped(source, out, start, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(source + (start + i) % n))


@pytest.mark.parametrize("start", [0, 48, -48, 2**31 - 256])
def test_a_remainder_is_contiguous_only_while_its_dividend_is_not_negative(device, start):
    table = torch.arange(256, dtype=torch.float16, device=device)
    out = torch.empty(512, dtype=torch.float16, device=device)
    read_wrapped[(1,)](table[128:], out, start, 32, 512)
    index = (start + torch.arange(512)).to(torch.int32)
    assert torch.equal(out.cpu(), table.cpu()[128 + torch.fmod(index, 32)])


@despina.jit
def matmul(a, b, c, M, N, K, EDGE: tl.constexpr, BLOCK: tl.constexpr):
    """`EDGE` says how loads stay inside, and for "tiled" the store keeps what wrapped."""
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    if EDGE == "where":
        m, n = tl.where(rows < M, rows, 0), tl.where(columns < N, columns, 0)
    elif EDGE == "minimum":
        m, n = tl.minimum(rows, M - 1), tl.minimum(columns, N - 1)
    else:
        m, n = rows % M, columns % N
    k = tl.arange(0, BLOCK)
    a_tile = a + m[:, None] * K + k[None, :]
    b_tile = b + k[:, None] * N + n[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(tl.cdiv(K, BLOCK)):
        left = tl.load(a_tile, mask=k[None, :] < K - step * BLOCK, other=0.0)
        right = tl.load(b_tile, mask=k[:, None] < K - step * BLOCK, other=0.0)
        total += tl.dot(left, right)
        a_tile += BLOCK
        b_tile += BLOCK * N
    kept = (columns[None, :] < N) & ((rows[:, None] < M) | (EDGE == "tiled"))
    tl.store(c + rows[:, None] * N + columns[None, :], total, mask=kept)


@pytest.mark.parametrize("edge", ["remainder", "where", "minimum", "tiled"])
def test_wrapped_rows_are_dropped_only_if_nothing_stores_them(device, backend, edge):
    m, n, k = 75, 80, 208
    a, b = small_integers(m, k, device=device), small_integers(k, n, device=device)
    c = torch.zeros(2 * BLOCK, n, device=device)
    kernel = matmul[(2, 2)](a, b, c, m, n, k, edge, BLOCK)
    product = a.float() @ b.float()
    past = product[: 2 * BLOCK - m] if edge == "tiled" else torch.zeros_like(c[m:])
    assert torch.equal(c, torch.cat([product, past]))
    if backend == "sim:sm_90":
        # The right operand's rows do not wrap, so it has a tensor map either way.
        assert uses_tma(kernel)
        assert kernel.asm["staged"].count("gpu.mapped_read") == (1 if edge == "tiled" else 2)


@despina.jit
def multiply_chosen(x, weights, choices, out, first, K, BLOCK: tl.constexpr):
    """`x[:, first:K] @ weights[choice, first:K]`, where `first` and `choice` may be negative."""
    weights += tl.load(choices + tl.program_id(0)) * K * BLOCK
    i = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(first, K, BLOCK):
        k = start + i
        left = tl.load(x + i[:, None] * K + k[None, :], mask=k[None, :] < K)
        right = tl.load(weights + k[:, None] * BLOCK + i[None, :], mask=k[:, None] < K)
        total = tl.dot(left, right, total)
    tl.store(out + (tl.program_id(0) * BLOCK + i[:, None]) * BLOCK + i[None, :], total)


@pytest.mark.parametrize("first", [0, -32])
def test_pointers_may_reach_before_their_tensor_in_its_storage(device, backend, first):
    k, choices = 144, [1, -2, 0]
    x, weights = (
        small_integers(BLOCK + 1, k, device=device),
        small_integers(5 * k, BLOCK, device=device),
    )
    out = torch.empty(len(choices), BLOCK, BLOCK, device=device)
    table = torch.tensor(choices, device=device)
    kernel = multiply_chosen[(len(choices),)](x[1:], weights[3 * k :], table, out, first, k, BLOCK)
    if backend == "sim:sm_90" and first == 0:
        assert uses_tma(kernel)
    left = x.as_strided((BLOCK, k - first), (k, 1), k + first).float()
    for result, choice in zip(out, choices, strict=True):
        assert torch.equal(
            result, left @ weights[(3 + choice) * k + first : (4 + choice) * k].float()
        )


@despina.jit
def sum_hinted(table, out, pitch, steps, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tile = tl.load(table).to(tl.pointer_type(tl.float16)) + i[:, None] * pitch + i[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for _ in range(steps):
        tile = tl.multiple_of(tile, [16, 16])
        total += tl.load(tile)
        tile += BLOCK
    tl.store(out + i[:, None] * BLOCK + i[None, :], total)


@pytest.mark.backends("reference", "native", "cuda")
def test_a_hint_on_a_carried_tile_speaks_of_the_start_of_each_run(device):
    x = small_integers(BLOCK, 3 * BLOCK + 8, device=device)
    out = torch.empty(BLOCK, BLOCK, device=device)
    sum_hinted[(1,)](torch.tensor([x.data_ptr()], device=device), out, x.stride(0), 3, BLOCK)
    assert torch.equal(out, x[:, : 3 * BLOCK].reshape(BLOCK, 3, BLOCK).float().sum(1))
