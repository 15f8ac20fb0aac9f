"""What people type out of habit from PyTorch and NumPy means the same here."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels import expect, whole

SHAPES = st.sampled_from([(4, 64), (5, 33), (256,), (2, 3, 8), (1,)])
DTYPES = st.sampled_from([torch.float32, torch.bfloat16, torch.int8, torch.float64, torch.bool])


@settings(max_examples=15)
@given(SHAPES, DTYPES, st.sampled_from([-1, 0, None]), st.booleans(), st.floats(0, 1))
def test_any_all_and_mean(device, shape, dtype, dim, keep, zeros):
    x = ((whole(*shape).abs() + 1) * (torch.rand(shape) >= zeros**3)).to(dtype)
    dims = tuple(range(x.ndim)) if dim is None else dim
    mean = x.double().mean(dims, keep).to(dtype if dtype is torch.float64 else torch.float32)
    calls = f"tl.any(x, {dim}, {keep}), x.all({dim}, {keep}), tl.mean(x, {dim}, {keep})"
    expect(device, calls, (x.any(dims, keep), x.all(dims, keep), mean), x=x)


def test_nan_is_not_zero_and_a_mean_does_not_overflow(device):
    x, large = torch.tensor([-0.0, math.nan]), torch.full((64,), 60000, dtype=torch.float16)
    wanted = (x.any(), x.all(), torch.tensor(60000.0))
    expect(device, "x.any(), tl.all(x), large.mean()", wanted, x=x, large=large)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_isnan_tanh_and_log1p(device, dtype):
    x = torch.tensor([math.nan, math.inf, -math.inf, -1, 0, 1e-4, -3e-3, *torch.randn(25)]).to(
        dtype
    )
    wanted = (x.isnan(), x.double().tanh().to(dtype), x.double().log1p().to(dtype))
    calls = "tl.isnan(x), tl.tanh(x), x.log1p()"
    expect(device, calls, wanted, rtol=3 * torch.finfo(dtype).eps, x=x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8])
@pytest.mark.parametrize(("dim", "reverse"), [(1, False), (1, True), (0, False)])
def test_exclusive_scans(device, dtype, dim, reverse):
    def before(scan, x, identity):
        x = x.flip(dim) if reverse else x
        shifted = scan(x.double(), dim).roll(1, dim).index_fill(dim, torch.tensor(0), identity)
        return shifted.flip(dim) if reverse else shifted

    x, signs = whole(6, 200, dtype=dtype), (torch.randint(2, (6, 200)) * 2 - 1).to(dtype)
    options = f"{dim}, {reverse}, exclusive=True"
    wanted = (before(torch.cumsum, x, 0), before(torch.cumprod, signs, 1))
    expect(device, f"tl.cumsum(x, {options}), signs.cumprod({options})", wanted, x=x, signs=signs)


def test_an_exclusive_sum_does_not_see_its_own_element(device):
    x, wanted = torch.tensor([1, 2**40, math.inf, math.nan]), torch.tensor([0, 1, 2**40, math.inf])
    expect(device, "tl.cumsum(x, exclusive=True)", wanted, x=x)


@pytest.mark.parametrize(
    ("left", "right"),
    [((32, 16), (16, 8)), ((16,), (16, 8)), ((5, 16), (16,)), ((16,), (16,)),
     ((2, 16, 16), (16, 8)), ((16,), (2, 16, 8))],
)  # fmt: skip
def test_the_matmul_operator(device, left, right):
    a, b = whole(*left, dtype=torch.float16), whole(*right, dtype=torch.float16)
    expect(device, "a @ b", a.float() @ b.float(), a=a, b=b)


def test_dim_and_axis_are_one_keyword(device):
    x = torch.randperm(32).reshape(4, 8)
    cases = {
        "tl.sum(x, dim=1, keepdim=True)": x.sum(1, keepdim=True),
        "x.max(dim=0, keepdims=True)": x.amax(0, keepdim=True),
        "tl.min(x, dim=-1)": x.amin(-1),
        "x.argmax(dim=1)": x.argmax(1),
        "tl.argmin(x)": x.argmin(),
        "tl.cumsum(x, dim=1)": x.cumsum(1),
        "tl.reduce(x, dim=0, combine_fn=lambda a, b: a + b)": x.sum(0),
        "tl.sort(x, axis=0)": x.sort(0).values,
        "tl.topk(x, 2, axis=0)": x.topk(2, 0).values,
        "tl.flip(x, axis=0)": x.flip(0),
    }
    expect(device, ", ".join(cases), tuple(cases.values()), x=x)
