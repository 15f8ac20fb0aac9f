"""Inline functions of native code keep the error that docs/cpu.md states, over all of float32."""

import math

import pytest
import torch

import despina
import despina.language as tl
from despina.language.extra import libdevice

pytestmark = pytest.mark.backends("native", "native:avx2", "native:baseline")

#: Each function, with its reference and its greatest error in units of the last place.
UNARY = {
    "exp": (tl.exp, torch.exp, 1.5),
    "exp2": (tl.exp2, torch.exp2, 1.5),
    "exp10": (libdevice.exp10, lambda x: 10**x, 1.5),
    "expm1": (libdevice.expm1, torch.expm1, 2),
    "log": (tl.log, torch.log, 1),
    "log2": (tl.log2, torch.log2, 2),
    "log10": (libdevice.log10, torch.log10, 0.51),
    "log1p": (libdevice.log1p, torch.log1p, 1.5),
    "tanh": (libdevice.tanh, torch.tanh, 1.5),
    "erf": (tl.erf, torch.erf, 1.5),
    "sin": (tl.sin, torch.sin, 2),
    "cos": (tl.cos, torch.cos, 2),
    "tan": (libdevice.tan, torch.tan, 4),
    "rsqrt": (tl.rsqrt, torch.rsqrt, 1.5),
}
POW_ERROR = 1.5
EDGES = [
    0,
    1e-45,
    1e-39,
    2.0**-126,
    0.5,
    0.625,
    1,
    2,
    3,
    4,
    10,
    88.72283,
    88.7229,
    103.9,
    127.99999,
]
EDGES += [128, 149, 150, 2**20, 2**20 + 1, 2**24 - 1, 2**24, 3.4028235e38, math.inf, math.nan]
SPECIAL = torch.tensor([sign * value for value in EDGES for sign in (1.0, -1.0)])


@despina.jit
def apply(x_ptr, y_ptr, out_ptr, n, FUNCTION: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + index, index < n)
    result = FUNCTION(x) if y_ptr is None else FUNCTION(x, tl.load(y_ptr + index, index < n))
    tl.store(out_ptr + index, result, index < n)


def run(function, x, y=None, block=256):
    out = torch.empty_like(x)
    apply[(despina.cdiv(len(x), block),)](x, y, out, len(x), function, block)
    return out


def worst_error(actual, exact):
    """In units of the last place. NaN, and the sign of a zero, must be right."""
    assert torch.equal(actual.isnan(), exact.isnan())
    assert torch.equal(actual.signbit()[exact == 0], exact.signbit()[exact == 0])
    # Infinity counts as the power of two that follows the largest float.
    actual, exact = (each.double().clamp(-(2.0**128), 2.0**128) for each in (actual, exact))
    unit = torch.exp2((torch.frexp(exact).exponent - 24).clamp(-149, 104).double())
    unit[exact == 0] = 2.0**-149
    return ((actual - exact).abs() / unit).nan_to_num(0).max().item()


def every(step):
    """Each `step`th bit pattern, a few million at a time."""
    for start in range(-(2**31), 2**31, step << 21):
        end = min(start + (step << 21), 2**31)
        yield torch.arange(start, end, step).int().view(torch.float32)


@pytest.mark.parametrize("step", [32771, pytest.param(251, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", UNARY)
def test_error(backend, name, step):
    function, reference, bound = UNARY[name]
    error = max(
        worst_error(run(function, x), reference(x.double())) for x in (SPECIAL, *every(step))
    )
    print(f"{name}: {error:.2f} ulp")
    assert error <= bound


def test_angles_beside_multiples_of_a_quarter_turn(backend):
    x = (torch.arange(700_000, dtype=torch.float64) * (math.pi / 2)).float()
    for name in ("sin", "cos"):
        function, reference, bound = UNARY[name]
        assert worst_error(run(function, x), reference(x.double())) <= bound


def test_powers(device):
    base = next(every(32771))
    spanning = (torch.rand(len(base)) * 300 - 160) / base.abs().double().log2()
    x, y = torch.cartesian_prod(SPECIAL, SPECIAL).T
    x, y = torch.cat([x, base, base]), torch.cat([y, spanning.float(), spanning.round().float()])
    assert worst_error(run(libdevice.pow, x, y), x.double() ** y.double()) <= POW_ERROR


def test_exact_cases(backend):
    exponents = torch.arange(-149.0, 128.0)
    powers = torch.exp2(exponents.double()).float()
    assert torch.equal(run(tl.exp2, exponents), powers)
    assert torch.equal(run(tl.log2, powers), exponents)
    small = torch.arange(11.0)
    assert torch.equal(run(libdevice.log10, 10**small), small)


@pytest.mark.parametrize("name", ["exp", "sin"])
def test_a_result_does_not_depend_on_the_tile(device, name):
    x = torch.cat([SPECIAL, torch.randn(500) * 60])
    alone, together = (run(UNARY[name][0], x, block=block) for block in (1, 256))
    torch.testing.assert_close(alone, together, rtol=0, atol=0, equal_nan=True)
