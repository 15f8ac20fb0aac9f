"""Conversions, on every value of the narrow types and on every rounding boundary."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends(
    "reference", "native", "native:baseline", "sim:sm_80", "sim:sm_90", "cuda"
)

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
HALVES = [torch.float16, torch.bfloat16]
INFINITIES_AND_NAN = torch.tensor([torch.inf, -torch.inf, torch.nan], dtype=torch.float64)


@despina.jit
def convert_kernel(x_ptr, out_ptr, ROUNDING: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + index)
    tl.store(out_ptr + index, x.to(out_ptr.dtype.element_ty, fp_downcast_rounding=ROUNDING))


def convert(x, dtype, device, rounding=None, block=512):
    """One warp takes `block` values, so 512 are packed into words and 32 are not."""
    padded = torch.zeros(-(-len(x) // block) * block, dtype=x.dtype)
    padded[: len(x)] = x
    out = torch.empty(len(padded), dtype=dtype, device=device)
    convert_kernel[(len(padded) // block,)](padded.to(device), out, rounding, block, num_warps=1)
    return out[: len(x)].cpu()


def assert_identical(actual, expected):
    actual, expected = actual.double(), expected.double()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit() | actual.isnan(), expected.signbit() | expected.isnan())


def every_value(dtype):
    bits = torch.arange(256**dtype.itemsize)
    return bits.to(torch.uint8 if dtype.itemsize == 1 else torch.int16).view(dtype)


def ladder(dtype):
    """The finite values from zero up. Those at even places have an even last bit."""
    values = every_value(dtype).double()
    return values[values.isfinite() & ~values.signbit()]


def boundaries(target, source):
    """The values of `target`, the ties between them, and the neighbours of both in `source`."""
    steps = ladder(target)
    points = torch.cat([steps, (steps[1:] + steps[:-1]) / 2]).to(source)
    points = points[:: 1 if target in FLOAT8 else 37]
    sizes = torch.cat([points, points.nextafter(points * 2 + 1), points.nextafter(points * 0)])
    return torch.cat([sizes, -sizes])


def rounded(x, dtype, toward_zero):
    """Round once, by searching the ladder. What is too large saturates."""
    steps = ladder(dtype)
    size = x.double().abs().clamp(max=steps[-1])
    below = (torch.searchsorted(steps, size, right=True) - 1).clamp(max=len(steps) - 1)
    above = (below + 1).clamp(max=len(steps) - 1)
    excess = (size - steps[below]) - (steps[above] - size)
    up = (not toward_zero) & ((excess > 0) | ((excess == 0) & (below % 2 == 1)))
    return torch.where(x.isnan(), torch.nan, steps[torch.where(up, above, below)].copysign(x))


@pytest.mark.parametrize("target", [*HALVES, torch.float32])
@pytest.mark.parametrize("source", [torch.int8, torch.uint8, *FLOAT8])
def test_every_byte_widens_exactly(device, source, target):
    x = every_value(source)
    assert_identical(convert(x, target, device), x)


@pytest.mark.parametrize("source", [torch.int8, *FLOAT8])
def test_lone_bytes_widen_exactly(device, source):
    x = every_value(source)
    assert_identical(convert(x, torch.float16, device, block=32), x)


@pytest.mark.parametrize(
    ("source", "rounding"),
    [(torch.float32, "rtne"), (torch.float32, "rtz"), (torch.float64, None), (torch.float16, None)],
)
@pytest.mark.parametrize("target", FLOAT8)
def test_float8_rounds_once_and_saturates(device, source, target, rounding):
    large = torch.tensor([60000.0, -65504.0])
    x = torch.cat([boundaries(target, source), INFINITIES_AND_NAN.to(source), large.to(source)])
    assert_identical(convert(x, target, device, rounding), rounded(x, target, rounding == "rtz"))


@pytest.mark.parametrize(
    ("source", "rounding"), [(torch.float32, "rtne"), (torch.float32, "rtz"), (torch.float64, None)]
)
@pytest.mark.parametrize("target", HALVES)
def test_halves_round_once(device, source, target, rounding):
    x = boundaries(target, source)
    assert_identical(convert(x, target, device, rounding), rounded(x, target, rounding == "rtz"))


@pytest.mark.parametrize("source", [torch.int32, torch.int64])
def test_integers_round_once_to_bfloat16(device, source):
    x = boundaries(torch.bfloat16, torch.float64)
    x = x[x.abs() < 2**30].to(source)
    x = torch.cat([x, x + 1, x - 1])
    assert_identical(convert(x, torch.bfloat16, device), rounded(x, torch.bfloat16, False))


@pytest.mark.parametrize("target", [torch.int8, torch.uint8, torch.int32, torch.int64])
def test_floats_truncate_and_saturate(device, target):
    values = [0.0, -0.9, 1.9, -7.5, 127.5, 128.0, 255.5, -129.0, 3e9, -3e9, 1e30, -1e30]
    x = torch.tensor(values)
    limits = torch.iinfo(target)
    expected = [min(max(int(value), limits.min), limits.max) for value in x.tolist()]
    assert convert(x, target, device).tolist() == expected
