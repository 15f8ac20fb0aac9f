"""Every libdevice function gives the values of an independent reference."""

import math
import struct
from fractions import Fraction

import pytest
import torch

from despina.language.extra import libdevice
from kernels import expect

special = torch.special


def bessel(order, x, second_kind):
    """Orders above 1, by the recurrence that both kinds share."""
    first = [(special.bessel_j0, special.bessel_j1), (special.bessel_y0, special.bessel_y1)]
    before, current = (function(x) for function in first[second_kind])
    for n in range(1, order):
        before, current = current, 2 * n / x * current - before
    return current


def norm(*parts):
    return sum(part * part for part in parts).sqrt()


def real_functions(x, y):
    """For `x` in (0, 1) and `y` in (1, 4), as float64."""
    same = "acos asin asinh atan atanh cos cosh erf erfc erfinv exp exp2 expm1 lgamma log log10"
    same += " log1p log2 rsqrt sin sinh sqrt tan tanh"
    return {
        **{f"{name}(x)": getattr(torch, name)(x) for name in same.split()},
        **{f"{name}(-y)": getattr(torch, name)(-y) for name in ("abs", "ceil", "floor", "trunc")},
        **{f"{name}(y)": y.round() for name in ("rint", "nearbyint", "llrint")},
        **{f"{name}(-y)": -(y + 0.5).floor() for name in ("round", "llround")},
        **{
            f"{name}(y)": getattr(special, f"bessel_{name}")(y) for name in ("j0", "j1", "y0", "y1")
        },
        **{f"{name}(x, 3)": x * 8 for name in ("ldexp", "scalbn")},
        **{f"{name}(x)": x.log2().floor() for name in ("ilogb", "logb")},
        "acosh(y)": y.acosh(),
        "atan2(x, -y)": x.atan2(-y),
        "cbrt(-y)": -(y ** (1 / 3)),
        "rcbrt(y)": y ** (-1 / 3),
        "copysign(x, -y)": -x,
        "cospi(y)": (math.pi * y).cos(),
        "sinpi(y)": (math.pi * y).sin(),
        "cyl_bessel_i0(y)": special.i0(y),
        "cyl_bessel_i1(y)": special.i1(y),
        "erfcinv(x)": (1 - x).erfinv(),
        "erfcx(y)": special.erfcx(y),
        "exp10(y)": 10**y,
        "fdim(y, 2)": (y - 2).clamp(min=0),
        "fma(x, y, y)": x * y + y,
        "fmod(-y, x)": (-y).fmod(x),
        "remainder(y, x)": y - (y / x).round() * x,
        "hypot(x, y)": norm(x, y),
        "rhypot(x, y)": 1 / norm(x, y),
        "norm3d(x, y, x)": norm(x, y, x),
        "rnorm3d(x, y, x)": 1 / norm(x, y, x),
        "norm4d(x, y, x, y)": norm(x, y, x, y),
        "rnorm4d(x, y, x, y)": 1 / norm(x, y, x, y),
        "jn(2, y)": bessel(2, y, False),
        "yn(2, y)": bessel(2, y, True),
        "normcdf(x)": special.ndtr(x),
        "normcdfinv(x)": special.ndtri(x),
        "pow(y, x)": y**x,
        "pow(-y, 3)": -(y**3),
        "tgamma(y)": y.lgamma().exp(),
        "signbit(x - 0.5) != 0": x < 0.5,
        "isnan(libdevice.sqrt(x - 0.5))": x < 0.5,
        "isinf(y / tl.floor(2 * x))": x < 0.5,
    }


def single_functions(x, y):
    names = ["cos", "exp", "log", "log10", "log2", "sin", "tan", "tanh"]
    return {
        **{f"fast_{name}f(x)": getattr(torch, name)(x) for name in names},
        "fast_exp10f(x)": 10**x,
        "fast_powf(y, x)": y**x,
        "fast_dividef(x, y)": x / y,
        "rsqrt_rn(y)": y.rsqrt(),
        "saturatef(y - 2)": (y - 2).clamp(0, 1),
        "finitef(y / tl.floor(2 * x))": x >= 0.5,
    }


def double_functions(x, y):
    return {"rcp64h(y)": 1 / y, "isfinited(y / tl.floor(2 * x))": x >= 0.5}


def check(device, cases, **options):
    expression = ", ".join(f"libdevice.{call}" for call in cases)
    expect(device, expression, tuple(cases.values()), **options)


X = torch.tensor([0.09375, 0.21875, 0.34375, 0.46875, 0.53125, 0.65625, 0.78125, 0.90625])
Y = torch.tensor([1.0625, 1.5, 1.8125, 2.125, 2.5, 3.0625, 3.4375, 3.9375])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_real_functions(device, dtype):
    own = single_functions if dtype == torch.float32 else double_functions
    cases = real_functions(X.double(), Y.double()) | own(X.double(), Y.double())
    # PyTorch's own Bessel functions, and rcp64h, are good to about this much.
    check(device, cases, rtol=4e-6, atol=2e-6, x=X.to(dtype), y=Y.to(dtype))


def test_float64_is_not_computed_in_float32(device):
    x = X.double() + 2.0**-40
    cases = {f"{name}(x)": getattr(torch, name)(x) for name in ("tanh", "log1p", "asin", "erfc")}
    cases["nextafter(x, 2)"] = x.nextafter(x + 1)
    check(device, cases, rtol=1e-15, x=x)


def test_arguments_adapt_when_no_overload_matches(device):
    x = X.half()
    cases = {"tanh(x)": x.float().tanh().half(), "pow(2, x)": (2 ** x.float()).half()}
    check(device, cases, rtol=1e-3, x=x)


def rounded(exact, rounding, precision=None):
    """`exact` with `precision` significant bits, or as an integer."""
    exponent = math.frexp(exact)[1] - (abs(exact) < Fraction(2) ** (math.frexp(exact)[1] - 1))
    unit = Fraction(2) ** (exponent - precision) if precision else 1
    whole = {"rd": math.floor, "ru": math.ceil, "rz": math.trunc, "rn": round}[rounding]
    return whole(exact / unit) * unit


def square_root(value):
    return Fraction(math.isqrt(math.floor(value * 4**200)), 2**200)


ARITHMETIC = {
    "add_{}(a, b)": lambda a, b: a + b,
    "sub_{}(a, b)": lambda a, b: a - b,
    "mul_{}(a, b)": lambda a, b: a * b,
    "div_{}(a, b)": lambda a, b: a / b,
    "fma_{}(a, b, a)": lambda a, b: a * b + a,
    "rcp_{}(a)": lambda a, b: 1 / a,
    "sqrt_{}(abs(a))": lambda a, b: square_root(abs(a)),
}
ROUNDINGS = ["rd", "rn", "ru", "rz"]


@pytest.mark.parametrize(("dtype", "precision"), [(torch.float32, 24), (torch.float64, 53)])
def test_directed_arithmetic(device, dtype, precision):
    a, b = torch.randn(8, dtype=dtype), torch.randn(8, dtype=dtype) * 37
    pairs = [(Fraction(p), Fraction(q)) for p, q in zip(a.tolist(), b.tolist(), strict=True)]
    cases = {
        call.format(rounding): torch.tensor(
            [float(rounded(exact(*pair), rounding, precision)) for pair in pairs], dtype=dtype
        )
        for call, exact in ARITHMETIC.items()
        for rounding in ROUNDINGS
    }
    check(device, cases, a=a, b=b)


SOURCES = {
    "float": ("f", "f"),
    "double": ("d", "d"),
    "int": ("i", "i"),
    "ll": ("l", "l"),
    "uint": ("i.to(tl.uint32)", "u"),
    "ull": ("l.to(tl.uint64)", "ul"),
}
CONVERSIONS = [
    name for name in libdevice.__all__ if name[-2:] in ROUNDINGS and name.split("2")[0] in SOURCES
]


def test_directed_conversions(device):
    inputs = {
        "f": torch.tensor([2.5, -2.5, 3.5, 1e6 + 0.25]),
        "d": torch.tensor([2.5, -1 / 3, 3.5, 1e9 + 0.1], dtype=torch.float64),
        "i": torch.tensor([2**24 + 1, -(2**24) - 3, 2**31 - 1, 5], dtype=torch.int32),
        "l": torch.tensor([2**53 + 1, -(2**53) - 3, 2**63 - 1, 5]),
    }
    values = {name: tensor.tolist() for name, tensor in inputs.items()}
    values |= {"u": [n % 2**32 for n in values["i"]], "ul": [n % 2**64 for n in values["l"]]}
    cases = {}
    for name in CONVERSIONS:
        source, target = name[:-3].split("2")
        argument, column = SOURCES[source]
        precision = {"float": 24, "double": 53}.get(target)
        results = [rounded(Fraction(value), name[-2:], precision) for value in values[column]]
        results = [float(max(each, 0) if target[0] == "u" else each) for each in results]
        cases[f"{name}({argument})"] = torch.tensor(results, dtype=torch.float64)
    check(device, cases, **inputs)


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def reinterpret(value, source, target):
    return struct.unpack(target, struct.pack(source, value))[0]


# `a` and `b` are int32, and `w` is the int64 with those halves.
INTEGER = {
    "abs(w)": lambda a, b, w: abs(w),
    "brev(a)": lambda a, b, w: signed(int(f"{a % 2**32:032b}"[::-1], 2), 32),
    "brev(w)": lambda a, b, w: signed(int(f"{w % 2**64:064b}"[::-1], 2), 64),
    "clz(a)": lambda a, b, w: 32 - (a % 2**32).bit_length(),
    "clz(w)": lambda a, b, w: 64 - (w % 2**64).bit_length(),
    "ffs(a)": lambda a, b, w: (a & -a).bit_length(),
    "popc(w)": lambda a, b, w: (w % 2**64).bit_count(),
    "hadd(a, b)": lambda a, b, w: (a + b) >> 1,
    "rhadd(a, b)": lambda a, b, w: (a + b + 1) >> 1,
    "hadd(a.to(tl.uint32), 7)": lambda a, b, w: (a % 2**32 + 7) >> 1,
    "mul24(a, b)": lambda a, b, w: signed(signed(a, 24) * signed(b, 24), 32),
    "mulhi(a, b)": lambda a, b, w: a * b >> 32,
    "mulhi(w, w)": lambda a, b, w: w * w >> 64,
    "sad(a >> 2, b >> 2, 5)": lambda a, b, w: abs((a >> 2) - (b >> 2)) + 5,
    "byte_perm(a, b, 0x5410)": lambda a, b, w: signed(a & 0xFFFF | b << 16, 32),
    "float_as_int(a.to(tl.float32))": lambda a, b, w: reinterpret(a, "f", "i"),
    "float_as_uint(a.to(tl.float32))": lambda a, b, w: reinterpret(a, "f", "i"),
    "double_as_longlong(a.to(tl.float64))": lambda a, b, w: reinterpret(a, "d", "q"),
    "double2hiint(a.to(tl.float64))": lambda a, b, w: reinterpret(a, "d", "q") >> 32,
    "double2loint(a.to(tl.float64))": lambda a, b, w: signed(reinterpret(a, "d", "q"), 32),
    "int_as_float(a).to(tl.int32, bitcast=True)": lambda a, b, w: a,
    "uint_as_float(a.to(tl.uint32)).to(tl.int32, bitcast=True)": lambda a, b, w: a,
    "longlong_as_double(w).to(tl.int64, bitcast=True)": lambda a, b, w: w,
    "hiloint2double(a, b).to(tl.int64, bitcast=True)": lambda a, b, w: w,
}


def test_integer_functions(device):
    halves = [(0, 0), (12, -7), (-123456789, 2**31 - 1), (2**30 + 8, 2**30 + 1)]
    rows = [(a, b, a << 32 | b % 2**32) for a, b in halves]
    cases = {call: torch.tensor([exact(*row) for row in rows]) for call, exact in INTEGER.items()}
    a, b, w = torch.tensor(rows).T
    check(device, cases, a=a.int(), b=b.int(), w=w)


def test_no_function_is_left_out():
    calls = [*real_functions(X, Y), *single_functions(X, Y), *double_functions(X, Y), *INTEGER]
    calls += [call.format(rounding) for call in ARITHMETIC for rounding in ROUNDINGS]
    covered = {call.partition("(")[0] for call in calls} | {*CONVERSIONS, "nextafter"}
    assert covered == set(libdevice.__all__)
