"""Rows and columns that no store keeps are not computed, and all others still are."""

import random

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("native", "native:baseline")


@despina.jit
def padded(
    a, b, out, extra, steps,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
    READER: tl.constexpr,
):  # fmt: skip
    """`READER` names a second use of the sum, which may need more of it than the first."""
    row, column, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, 16)
    place = row[:, None] * N + column[None, :]
    left = tl.load(a + row[:, None] * 16 + k[None, :])
    total, peak = tl.zeros((M, N), tl.float32), tl.zeros((M,), tl.float32)
    for step in range(steps):
        right = tl.load(b + (step * N + column[:, None]) * 16 + k[None, :])
        total = tl.dot(left, right.T, total)
        if step == 1:
            total = total + row[:, None] - column[None, :]
        if READER == "row maxima":
            peak = tl.maximum(peak, tl.max(total, axis=1))
    kept = (row < ROWS)[:, None] & (column[None, :] <= COLUMNS - 1)
    tl.store(out + place, total, mask=kept)
    if READER == "row maxima":
        tl.store(extra + row, peak, mask=row < ROWS)
    elif READER == "column sums":
        tl.store(extra + column, tl.sum(total, axis=0), mask=column < COLUMNS)
    elif READER == "prefixes":
        tl.store(extra + place, tl.cumsum(total, axis=0, reverse=True), mask=kept)
    elif READER == "transpose":
        tl.store(extra + place.T, total.T, mask=column[:, None] < 2)
    elif READER == "atomic":
        tl.atomic_add(extra + place, total, mask=row[:, None] < 2 * ROWS)
    elif READER == "either":
        tl.store(extra + place, total, mask=(row[:, None] < 1) | (column[None, :] < 1))
    elif READER == "flipped":
        tl.store(extra + place, total, mask=tl.flip(row, 0)[:, None] < ROWS)


READERS = (
    "none",
    "row maxima",
    "column sums",
    "prefixes",
    "transpose",
    "atomic",
    "either",
    "flipped",
)


def run(rows, columns, m, n, reader):
    torch.manual_seed(0)
    a, b = torch.randint(-4, 4, (m, 16)).float(), torch.randint(-4, 4, (3, n, 16)).float()
    out, extra = torch.zeros(m, n), torch.zeros(m, n)
    compiled = padded[(1,)](a, b, out, extra, 3, rows, columns, m, n, reader)
    return out, extra, [each.message for each in compiled.remarks if each.id == "trimmed"]


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 16)) for n in range(160)]
)
def test_results_are_the_evaluators(device, seed, monkeypatch):
    pick = random.Random(seed).choice
    case = pick([0, 1, 3, 4, 9, 17]), pick([1, 5, 20, 40, 64]), pick([16, 32]), pick([16, 64])
    out, extra, _ = run(*case, READERS[seed % len(READERS)])
    monkeypatch.setenv("DESPINA_BACKEND", "reference")
    expected_out, expected_extra, _ = run(*case, READERS[seed % len(READERS)])
    assert torch.equal(out, expected_out) and torch.equal(extra, expected_extra), case


@pytest.mark.parametrize(
    ("reader", "part"),
    [("none", "4x48"), ("row maxima", "4x64"), ("column sums", "16x48"), ("either", None)],
)
def test_each_reader_keeps_what_it_needs(device, reader, part):
    assert [message.split()[1] for message in run(3, 40, 16, 64, reader)[2]] == [part] * bool(part)


@despina.jit
def edged(a, b, out, M, N, steps, BM: tl.constexpr, BN: tl.constexpr, USE: tl.constexpr):
    row, column = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    k, place = tl.arange(0, 16), out + row[:, None] * N + column[None, :]
    kept = (row < M)[:, None] & (column < N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(steps):
        left = tl.load(a + (row % M)[:, None] * 48 + step * 16 + k[None, :])
        total = tl.dot(left, tl.load(b + (step * 16 + k)[:, None] * N + column[None, :] % N), total)
        if USE == "more each trip":
            tl.store(place, total, kept & (row[:, None] < 1 + step * step * M))
    if USE == "sparse":
        tl.atomic_add(place, total * 2, kept & (row % 7 == 3)[:, None] & (column >= 5)[None, :])
    elif USE == "last row":
        tl.store(place, total - tl.sum(tl.where(row[:, None] == BM - 1, total, 0), 0), kept)
    elif USE == "own mask":
        tl.store(place, total, kept & (total > 0))
    elif USE == "plain":
        tl.store(place, total, kept)


def run_edged(m, n, block_m, block_n, use, dtype=torch.float32):
    a, b = torch.randint(-3, 4, (m, 48)).float(), torch.randint(-3, 4, (48, n)).float()
    out, grid = torch.zeros(m, n), (despina.cdiv(m, block_m), despina.cdiv(n, block_n))
    kernel = edged[grid](a.to(dtype), b.to(dtype), out, m, n, 3, block_m, block_n, use)
    expected = a @ b
    if use == "sparse":
        expected *= 2 * (torch.arange(m) % 7 == 3)[:, None] * (torch.arange(n) >= 5)
    elif use == "last row":
        expected = expected - expected[(block_m - 1) % m]
    elif use == "own mask":
        expected = expected.clamp(min=0)
    assert torch.equal(out, expected)
    return "edges-trimmed" in [each.id for each in kernel.remarks]


@pytest.mark.parametrize("use", ["plain", "sparse"])
@pytest.mark.parametrize(
    ("block_m", "block_n", "dtype"), [(32, 128, torch.float32), (40, 80, torch.bfloat16)]
)
def test_an_edge_that_is_known_only_at_run_time(device, use, block_m, block_n, dtype):
    sizes = random.Random(0)
    for _ in range(30):
        m, n = sizes.randrange(3, 90, 2), sizes.randrange(3, 300, 2)
        assert run_edged(m, n, block_m, block_n, use, dtype)


@pytest.mark.parametrize("use", ["more each trip", "last row", "own mask"])
def test_a_sum_that_is_needed_beyond_one_mask_stays_whole(device, use):
    assert not run_edged(11, 21, 32, 128, use)
