"""Reductions over shapes and warp counts that put the axis in registers, lanes and warps."""

import pytest
import torch

import despina
import despina.language as tl

# Rows, columns and warps: tiles smaller than a warp, with idle warps, and with many registers.
TILES = [(1, 1, 1), (2, 4, 4), (1, 64, 2), (32, 8, 8), (4, 512, 4), (128, 16, 16), (2, 2048, 32)]


@despina.jit
def multiply(a, b):
    return a * b


@despina.jit
def reduce_kernel(
    x_ptr, out_ptr, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr, KIND: tl.constexpr
):
    """Write the result beside every element, which shows what each thread believes."""
    index = tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]
    x = tl.load(x_ptr + index)
    if KIND == "sum":
        total = tl.sum(x, AXIS, keep_dims=True)
    elif KIND == "squares":
        total = tl.sum(x * x, AXIS, keep_dims=True)
    elif KIND == "max":
        total = tl.max(x, AXIS, keep_dims=True)
    elif KIND == "min":
        total = tl.min(x, AXIS, keep_dims=True)
    elif KIND == "argmax":
        total = tl.argmax(x, AXIS, keep_dims=True)
    else:
        total = tl.reduce(x, AXIS, multiply, keep_dims=True)
    tl.store(out_ptr + index, tl.broadcast_to(total, (ROWS, COLS)))


def reduce(x, axis, kind, warps, device):
    out = torch.empty(x.shape, dtype=torch.float64, device=device)
    reduce_kernel[(1,)](x.to(device), out, *x.shape, axis, kind, num_warps=warps)
    return out.cpu()


def assert_everywhere(actual, expected):
    expected = expected.double().expand_as(actual)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("rows", "cols", "warps"), TILES)
def test_sum_meets_each_element_once(device, rows, cols, warps, axis):
    x = torch.randint(-1000, 1000, (rows, cols), dtype=torch.int32)
    assert_everywhere(reduce(x, axis, "sum", warps, device), x.sum(axis, keepdim=True))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("rows", "cols", "warps"), TILES[1::2])
def test_argmax_takes_the_first_of_equals(device, rows, cols, warps, axis):
    x = torch.randint(0, 3, (rows, cols)).float()
    assert_everywhere(reduce(x, axis, "argmax", warps, device), x.argmax(axis, keepdim=True))


@pytest.mark.parametrize("kind", ["sum", "max", "min"])
@pytest.mark.parametrize(
    "dtype", [torch.int8, torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float64]
)
def test_every_type(device, dtype, kind):
    sparse = torch.randint(0, 32, (2, 512)) == 0
    x = (torch.randint(-7, 8, (2, 512)) * sparse).to(dtype)  # sums stay exact in bfloat16
    reference = {"sum": torch.sum, "max": torch.amax, "min": torch.amin}[kind]
    assert_everywhere(reduce(x, 1, kind, 8, device), reference(x.double(), 1, keepdim=True))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16])
def test_narrow_products_wrap(device, dtype):
    x = (torch.randint(-50, 50, (4, 256)) * 2 + 1).to(dtype)
    assert_everywhere(reduce(x, 1, "product", 4, device), x.prod(1, keepdim=True, dtype=dtype))


@pytest.mark.parametrize(("kind", "loser"), [("max", -torch.inf), ("min", torch.inf)])
def test_extremes_ignore_nan(device, kind, loser):
    x = torch.randn(4, 256)
    x[0] = -x[0].abs()
    x[1, 1:] = torch.nan
    x[2, ::3] = torch.nan
    expected = getattr(x.nan_to_num(loser), "a" + kind)(1, keepdim=True)
    x[3] = expected[3] = torch.nan
    assert_everywhere(reduce(x, 1, kind, 4, device), expected)


@pytest.mark.parametrize(("cols", "warps"), [(32, 1), (512, 16)])
def test_threads_agree_on_a_rounded_sum(device, cols, warps):
    # With one element per thread, a fused multiply-add would round differently in each lane.
    x = torch.randn(1, cols)
    out = reduce(x, 1, "squares", warps, device)
    assert out.unique().numel() == 1
    torch.testing.assert_close(out[0, 0], x.double().square().sum(), rtol=1e-5, atol=0)
