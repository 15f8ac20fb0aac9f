"""The kernels that Inductor writes, against PyTorch's eager operators."""

import pytest
import torch
import torch.nn.functional as F
from torch._inductor.utils import run_and_get_code


def check(function, *inputs, tolerance=1e-4, **options):
    """Returns the code that Inductor wrote."""
    compiled = torch.compile(function, fullgraph=True, **options)
    result, codes = run_and_get_code(compiled, *inputs)
    torch.testing.assert_close(result, function(*inputs), rtol=tolerance, atol=tolerance)
    assert "@triton.jit" in codes[0]
    return codes[0]


def pointwise(x, y, index):
    i, j = (x * 9).int(), index[:, None].int() + 1
    mixed = torch.where(x > y, i.half(), j.bfloat16()).double()
    return F.gelu(x) * y.sigmoid(), mixed, i // j, i % j, (x > 0) ^ (y > 0), x.T + 1, x.abs() ** y


def reductions(x, y, index):
    return x.softmax(1), torch.var_mean(x, 0), x.argmax(1), (x > 2).any(1), x.amin(), y.prod(0)


def indexing(x, y, index):
    moved = x.index_add(0, index, y), x[index], torch.cat([x, y], 1), F.pad(x, (1, 2), "reflect")
    return *moved, F.max_pool2d(x[None], 2)


def scans_and_sorts(x, y, index):
    edges = torch.arange(-2, 3, device=x.device).float()
    return x.cumsum(1), x.cummax(1), y.sort(dim=1, stable=True), torch.bucketize(x, edges)


def special_functions(x, y, index):
    names = "acos asinh atan ceil cos cosh erf erfc erfinv exp2 expm1 lgamma log1p log10 log2 round"
    names += " rsqrt sign signbit sin sinh sqrt tan tanh trunc isinf isnan"
    unit = x.sigmoid()
    unary = [getattr(torch, name)(unit) for name in names.split()]
    binary = torch.atan2, torch.copysign, torch.fmod, torch.hypot, torch.nextafter, torch.remainder
    return unary, [function(x, y) for function in binary], x.frexp(), torch.special.bessel_j0(x)


def inputs(device):
    x, y, index = torch.randn(13, 40), torch.randn(13, 40), torch.randint(13, (13,))
    return x.to(device), y.to(device), index.to(device)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


FUNCTIONS = [pointwise, reductions, indexing, scans_and_sorts, special_functions]


@pytest.mark.parametrize("function", [pointwise, reductions, *map(slow, FUNCTIONS[2:])])
def test_operators(device, function):
    check(function, *inputs(device))


@pytest.mark.slow
@pytest.mark.parametrize("function", FUNCTIONS[:3])
@pytest.mark.parametrize(
    "options",
    [{"dynamic": True}, {"options": {"triton.use_block_ptr": True}}],
    ids=["dynamic", "block_pointers"],
)
def test_operators_written_another_way(device, function, options):
    check(function, *inputs(device), **options)


@pytest.mark.slow
def test_random_numbers(device):
    x = torch.ones(4000, device=device)
    kept, normal = torch.compile(lambda x: (F.dropout(x, 0.25), torch.randn_like(x)))(x)
    assert abs((kept == 0).float().mean() - 0.25) < 0.03
    assert abs(normal.mean()) < 0.08 and abs(normal.std() - 1) < 0.06


@pytest.mark.backends("reference")
def test_an_index_out_of_range_fails_its_assertion(device):
    with pytest.raises(RuntimeError, match="index out of bounds"):
        torch.compile(lambda x, index: x[index])(torch.ones(4), torch.tensor([1, 4]))
