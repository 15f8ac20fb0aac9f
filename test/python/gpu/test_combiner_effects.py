"""A combiner that asserts or prints never sees a combination whose result is discarded."""

import pytest
import torch

import despina
import despina.language as tl

TILES = [(1, 128, 4), (1, 2048, 4), (64, 16, 4), (3, 96, 2), (8, 8, 1)]


@despina.jit
def join_neighbours(first, last, next_first, next_last):
    """Each value is a stretch of positions. A discarded combination has a gap or an overlap."""
    tl.device_assert(last + 1 == next_first, "not neighbours")
    return first, next_last


@despina.jit(debug=True)
def stretches(x, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    at = x + tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]
    position = tl.load(at)
    first, last = tl.associative_scan((position, position), AXIS, join_neighbours, REVERSE)
    tl.store(at, last - first)


@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (1, False), (0, True), (1, True)])
@pytest.mark.parametrize(("rows", "cols", "warps"), TILES)
def test_scan_combines_only_neighbours(device, rows, cols, warps, axis, reverse):
    steps = torch.ones(rows, cols, dtype=torch.int32).cumsum(axis).int() - 1
    steps = steps.flip(axis) if reverse else steps
    x = (steps + 7).to(device)
    stretches[(1,)](x, rows, cols, axis, reverse, num_warps=warps)
    assert torch.equal(x.cpu(), steps)


@despina.jit
def plus(a, b):
    return a + b


@despina.jit(debug=True)
def running_total(x, N: tl.constexpr):
    at = x + tl.arange(0, N)
    tl.store(at, tl.associative_scan(tl.load(at), 0, plus))


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize("count", [32, 96, 128, 1024])
def test_scan_reports_no_overflow_of_a_sum_that_it_discards(device, count):
    """The second half's total overflows, though no prefix does, and none is made from it."""
    x = torch.ones(count, dtype=torch.int32)
    x[0], x[count * 2 // 3], x[-1] = -1_500_000_000, 1_500_000_000, 1_500_000_000
    out = x.to(device, copy=True)
    running_total[(1,)](out, count)
    assert torch.equal(out.cpu(), x.cumsum(0).int())


@pytest.mark.backends("sim:sm_90")
def test_scan_still_reports_a_real_overflow(device):
    x = torch.ones(128, dtype=torch.int32)
    x[3] = x[100] = 1_500_000_000
    with pytest.raises(Exception, match="overflow"):
        running_total[(1,)](x.to(device), 128)


@despina.jit
def earlier(a, b):
    tl.device_assert(a < b, "out of order")
    return a


@despina.jit(debug=True)
def first_of(x, out, N: tl.constexpr):
    tl.store(out, tl.reduce(tl.load(x + tl.arange(0, N)), 0, earlier))


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize(("count", "warps"), [(32, 1), (512, 4), (1024, 32)])
def test_reduction_skips_the_lanes_whose_result_it_discards(device, count, warps):
    x, out = torch.arange(5, 5 + count, device=device), torch.zeros(1, device=device)
    first_of[(1,)](x, out, count, num_warps=warps)
    assert out.item() == 5


@despina.jit
def noisy_join(first, last, next_first, next_last):
    tl.device_print("gap", next_first - last)
    return first, next_last


@despina.jit
def noisy_scan(x):
    at = x + tl.arange(0, 1024)
    tl.store(at, tl.associative_scan((tl.load(at), tl.load(at)), 0, noisy_join)[0])


@pytest.mark.backends("sim:sm_90")
def test_scan_prints_only_combinations_that_it_uses(device, capfd):
    noisy_scan[(1,)](torch.arange(1024, dtype=torch.int32))
    assert {line.split()[-1] for line in capfd.readouterr().out.splitlines()} == {"1"}
