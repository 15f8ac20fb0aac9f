"""Gathers and histograms, in which any thread may need what any other holds."""

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def positions(ROWS: tl.constexpr, COLS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]


@despina.jit
def gather_kernel(
    x_ptr, index_ptr, out_ptr, ROWS: tl.constexpr, COLS: tl.constexpr, OUT_ROWS: tl.constexpr,
    OUT_COLS: tl.constexpr, AXIS: tl.constexpr,
):  # fmt: skip
    x = tl.load(x_ptr + positions(ROWS, COLS))
    index = tl.load(index_ptr + positions(OUT_ROWS, OUT_COLS))
    tl.store(out_ptr + positions(OUT_ROWS, OUT_COLS), tl.gather(x, index, AXIS))


@pytest.mark.parametrize(
    ("shape", "out_shape", "axis", "warps", "dtype"),
    [
        ((1, 2), (1, 8), 1, 4, torch.float32),
        ((4, 32), (4, 32), 1, 1, torch.float32),
        ((8, 256), (8, 16), 1, 4, torch.float16),
        ((16, 16), (128, 16), 0, 8, torch.int8),
        ((64, 4), (2, 4), 0, 2, torch.float64),
        ((32, 32), (32, 64), 1, 4, torch.bool),
    ],
)
def test_gather(device, shape, out_shape, axis, warps, dtype):
    x = torch.randint(0, 2 if dtype == torch.bool else 100, shape).to(dtype)
    index = torch.randint(0, shape[axis], out_shape)
    out = torch.empty(out_shape, dtype=dtype, device=device)
    gather_kernel[(1,)](
        x.to(device), index.int().to(device), out, *shape, *out_shape, axis, num_warps=warps
    )
    assert torch.equal(out.cpu(), x.gather(axis, index))


@despina.jit
def histogram_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr, BINS: tl.constexpr):
    index = tl.arange(0, BLOCK)
    counts = tl.histogram(tl.load(x_ptr + index), BINS, mask=index < n)
    tl.store(out_ptr + tl.arange(0, BINS), counts)


@pytest.mark.parametrize(
    ("block", "bins", "warps"), [(8, 2, 4), (2048, 4, 4), (64, 1024, 2), (512, 32, 8)]
)
def test_histogram_ignores_what_is_masked_or_out_of_range(device, block, bins, warps):
    x = torch.randint(-1, bins + 1, (block,), dtype=torch.int32)
    out = torch.empty(bins, dtype=torch.int32, device=device)
    histogram_kernel[(1,)](x.to(device), out, block - 3, block, bins, num_warps=warps)
    counted = x[:-3][(x[:-3] >= 0) & (x[:-3] < bins)]
    assert out.tolist() == counted.bincount(minlength=bins).tolist()
