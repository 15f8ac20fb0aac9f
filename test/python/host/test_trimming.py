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
