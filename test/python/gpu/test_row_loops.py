"""Loops over a row: a version for rows of one trip, and barriers only where threads can meet."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


def barriers(compiled):
    return compiled.asm["gpu"].count("tile.barrier")


@despina.jit
def subtract_total(x, totals, out, first, n, BLOCK: tl.constexpr):
    partial = tl.zeros((BLOCK,), tl.float32)
    for start in range(first, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        partial += tl.load(x + i, mask=i < n)
    total = tl.sum(partial)
    tl.store(totals, total)
    for start in range(first, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, mask=i < n) - total, mask=i < n)


@pytest.mark.parametrize(
    ("first", "n"), [(0, 0), (0, 5), (0, 256), (0, 257), (0, 700), (3, 259), (3, 260), (7, 3)]
)
@pytest.mark.parametrize("total_lands_in_row", [False, True])
def test_rows_of_any_length(device, first, n, total_lands_in_row):
    x = torch.randint(-9, 10, (700,)).float()
    row, out = x.to(device, copy=True), torch.zeros(700, device=device)
    totals = row[4:] if total_lands_in_row else torch.zeros(1, device=device)
    subtract_total[(1,)](row, totals, out, first, n, 256)

    total, expected = x[first:n].sum(), torch.zeros(700)
    if total_lands_in_row:
        x[4] = total
    expected[first:n] = x[first:n] - total
    assert torch.equal(out.cpu(), expected)


def test_a_short_row_is_read_once(device, monkeypatch):
    def loads():
        tensors = [torch.zeros(256, device=device) for _ in range(3)]
        return subtract_total[(1,)](*tensors, 0, 256, 256).asm["gpu"].count("tile.load")

    assert loads() == 1 + 2
    monkeypatch.setenv("DESPINA_DISABLE", "single-trip")
    assert loads() == 2


@despina.jit
def increment(x, n, shift, STEP: tl.constexpr, WRITTEN_AT: tl.constexpr, WIDTH: tl.constexpr):
    for start in range(0, n, STEP):
        i = shift + start + tl.arange(0, WIDTH)
        tl.store(x + i + WRITTEN_AT, tl.load(x + i) + 1)


@pytest.mark.parametrize(
    ("step", "written_at", "width", "has_one_owner"),
    [
        (512, 0, 512, True),
        (1024, 512, 512, True),
        (256, 0, 512, False),  # Trips overlap by half a tile.
        (512, 32, 512, False),  # The store lands on another thread's elements.
        (32, 0, 32, False),  # Every warp holds a copy.
    ],
)
def test_a_barrier_parts_only_accesses_that_threads_share(
    device, step, written_at, width, has_one_owner
):
    expected = torch.arange(4096, dtype=torch.int32)
    x = expected.to(device, copy=True)
    compiled = increment[(1,)](x, 2048, 16, step, written_at, width)
    for start in range(16, 2048 + 16, step):
        read = expected[start : start + width] + 1
        expected[start + written_at : start + written_at + width] = read
    assert torch.equal(x.cpu(), expected)
    assert (barriers(compiled) == 0) == has_one_owner


def test_a_place_that_is_loaded_in_each_trip_has_no_one_owner(device):
    @despina.jit
    def increment_at(x, places, n):
        for trip in range(n):
            at = x + tl.load(places + trip) + tl.arange(0, 256)
            tl.store(at, tl.load(at) + 1)

    places = [0, 37, 100, 37, 200]
    x, expected = torch.zeros(512, device=device), torch.zeros(512)
    compiled = increment_at[(1,)](x, torch.tensor(places, device=device), len(places))
    for place in places:
        expected[place : place + 256] += 1
    assert torch.equal(x.cpu(), expected)
    assert barriers(compiled) == 1  # Between trips, and not between the load and the store.


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_row_that_outlasts_its_reduction_is_asked_for_at_once(device, is_kept):
    @despina.jit
    def total(x, y, out, KEPT: tl.constexpr):
        i = tl.arange(0, 4096)
        product = tl.load(x + i).to(tl.float32) * 2 * tl.load(y + i).to(tl.float32)
        tl.store(out + i, tl.sum(product) + (product if KEPT else 0))

    x, y = (torch.randint(-3, 4, (4096,), device=device).half() for _ in range(2))
    out = torch.empty(4096, device=device)
    compiled = total[(1,)](x, y, out, is_kept)
    product = x.float() * 2 * y.float()
    assert torch.equal(out, product.sum() + product * is_kept)
    assert ("gpu.pinned" in compiled.asm["gpu"]) == is_kept


@despina.jit
def scaled_rows(x, scales, out, rows, STAGES: tl.constexpr, FEEDS_BACK: tl.constexpr):
    column = tl.arange(0, 512)
    for row in tl.range(rows, num_stages=STAGES):
        scale = tl.load(scales + row, mask=row != 2, other=5)
        tl.store(out + row * 512 + column, tl.load(x + row * 512 + column) * scale)
        if FEEDS_BACK:
            tl.store(scales + row + 1, scale)


@pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")
@pytest.mark.parametrize(
    ("dtype", "stages", "feeds_back", "is_staged"),
    [
        (torch.float32, 3, False, True),
        (torch.int64, 4, False, True),
        (torch.float16, 3, False, False),
        (torch.float32, 2, False, False),
        (torch.float32, 3, True, False),
    ],
    ids=str,
)
def test_a_scalar_travels_with_the_rows(device, dtype, stages, feeds_back, is_staged):
    x, scales = torch.randn(7, 512), torch.arange(1, 9).to(dtype)
    out = torch.zeros(7, 512, device=device)
    kernel = scaled_rows[(1,)](x.to(device), scales.to(device), out, 7, stages, feeds_back)
    used = torch.tensor([1, 1, 5, 5, 5, 5, 5] if feeds_back else [1, 2, 5, 4, 5, 6, 7])
    assert torch.equal(out.cpu(), x * used[:, None])
    assert ("scalar-staged" in [each.id for each in kernel.remarks]) == is_staged


@despina.jit
def stream_rows(x, out, rows, STAGES: tl.constexpr):
    i = tl.arange(0, 512)
    for row in tl.range(0, rows, num_stages=STAGES):
        values = tl.load(x + row * 512 + i)
        tl.store(out + row * 512 + i, values - tl.max(values))


@pytest.mark.parametrize("rows", [0, 2, 7])
@pytest.mark.parametrize(
    ("stages", "disabled", "is_late"), [(3, "", True), (2, "", False), (3, "late-copies", False)]
)
def test_a_store_goes_first_while_other_copies_are_in_flight(
    device, monkeypatch, rows, stages, disabled, is_late
):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    x, out = torch.randn(7, 512, device=device), torch.zeros(7, 512, device=device)
    kernel = stream_rows[(1,)](x, out, rows, stages)
    assert torch.equal(out[:rows], (x - x.amax(1, keepdim=True))[:rows]) and not out[rows:].any()
    assert ("copies-last" in [each.id for each in kernel.remarks]) == is_late
