"""Operators and element-wise functions give PyTorch's values."""

import pytest
import torch

import despina
from kernels import expect, whole

NAN = float("nan")


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_integer_operators(device, dtype):
    x, y = whole(64, dtype=dtype, top=100), whole(64, dtype=dtype) | 1
    count = y & 7
    cases = {
        "x + y": x + y,
        "3 - x * y": 3 - x * y,
        "x // y": x.div(y, rounding_mode="trunc"),
        "x % y": x.fmod(y),
        "x & y | 5 ^ ~x": x & y | 5 ^ ~x,
        "x << (y & 7)": x << count,
        "x >> (y & 7)": x >> count,
        "-x": -x,
        "abs(x)": x.abs(),
        "min(x, y)": x.minimum(y),
        "tl.maximum(x, y)": x.maximum(y),
        "tl.sub(tl.add(x, y), tl.mul(y, 2))": x - y,
        "tl.cdiv(abs(x) // 2, 7)": (x.abs() // 2 + 6) // 7,
        "x < y": x < y,
        "-3 <= x < 50": (x >= -3) & (x < 50),
        "not x or x == y": (x == 0) | (x == y),
    }
    expect(device, ", ".join(cases), tuple(cases.values()), x=x, y=y)


def test_unsigned_operators(device):
    x, y = torch.randint(0, 256, (2, 64), dtype=torch.uint8)
    y |= 1
    cases = {"x // y": x // y, "x % y": x % y, "x >> 3": x >> 3, "x > y": x > y}
    cases["tl.umulhi(x.to(tl.uint32) << 24, y.to(tl.uint32) << 8)"] = x.int() * y
    expect(device, ", ".join(cases), tuple(cases.values()), x=x, y=y)


def test_constants_follow_python_and_tensors_truncate(device):
    want = torch.tensor([-4, 1, -3, -1], dtype=torch.int32)
    expression = "tl.to_tensor(-7 // 2), tl.to_tensor(-7 % 2), x // 2, x % 2"
    expect(device, expression, tuple(want), x=torch.tensor(-7, dtype=torch.int32))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_float_operators(device, dtype):
    x, y = whole(64, dtype=dtype), 2.0 ** whole(64, top=3).to(dtype)
    cases = {
        "x * y - 1": x * y - 1,
        "x / y": x / y,
        "x % y": x.fmod(y),
        "tl.fma(x, x, x)": x * x + x,
        "tl.div_rn(x, y)": x / y,
        "tl.fdiv(x, y)": x / y,
        "tl.sqrt_rn(x * x)": x.abs(),
        "tl.floor(x / 4) + tl.ceil(x / 2)": (x / 4).floor() + (x / 2).ceil(),
        "tl.clamp(x, -2, y)": x.clamp(min=-2).minimum(y),
        "tl.where(x > 0, x, y)": torch.where(x > 0, x, y),
    }
    expect(device, ", ".join(cases), tuple(cases.values()), x=x, y=y)


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 1e-5), (torch.float64, 1e-13)])
def test_mathematical_functions(device, dtype, rtol):
    x = torch.rand(64, dtype=dtype) + 0.25
    names = ["exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt", "erf", "sigmoid"]
    expression = ", ".join(f"tl.{name}(x)" for name in names)
    want = tuple(getattr(torch, name)(x) for name in names)
    expect(device, expression, want, rtol=rtol, atol=rtol / 10, x=x)


def test_nan_is_ignored_unless_it_should_propagate(device):
    x, y = torch.tensor([NAN, 1.0, NAN, 2.0]), torch.tensor([3.0, NAN, NAN, 1.0])
    cases = {
        "tl.maximum(x, y)": torch.fmax(x, y),
        "tl.minimum(x, y, tl.PropagateNan.ALL)": torch.minimum(x, y),
        "tl.clamp(x, 0, 1, tl.PropagateNan.ALL)": x.clamp(0, 1),
        "x != y": x != y,
        "x >= y": x >= y,
    }
    expect(device, ", ".join(cases), tuple(cases.values()), x=x, y=y)


def test_casts(device):
    x = torch.tensor([0.0, 0.5, -1.75, 257.0, 1 + 2**-10 - 2**-20, -3e9, 1000.0, -0.0])
    toward_zero = x.half()
    toward_zero[4:6] = torch.tensor([1.0, -65504.0])
    cases = {
        "x.to(tl.int1)": x != 0,
        "x.to(tl.int64)": x.long(),
        "tl.cast(x, tl.int32, bitcast=True)": x.view(torch.int32),
        "x.to(tl.bfloat16)": x.bfloat16(),
        "x.to(tl.float16, fp_downcast_rounding='rtz')": toward_zero,
        "x.to(tl.float8e4nv).to(tl.float32)": x.clamp(-448, 448).to(torch.float8_e4m3fn).float(),
        "tl.full((), 1000, tl.float8e4nv).to(tl.float32)": torch.tensor(448.0),
        "(x > 0).to(tl.float16)": (x > 0).half(),
    }
    expect(device, ", ".join(cases), tuple(cases.values()), x=x)


def test_float8e4b15_is_float16_without_some_bits(device):
    bits = torch.arange(256, dtype=torch.int32)
    exponent, mantissa = bits >> 3 & 15, bits & 7
    size = torch.where(exponent > 0, (8 + mantissa) * 2.0 ** (exponent - 18), mantissa * 2.0**-17)
    value = torch.where(bits >= 128, -size, size)
    expression = (
        "b.to(tl.float8e4b15, bitcast=True).to(tl.float32), v.to(tl.float8e4b15).to(v.dtype)"
    )
    expect(device, expression, (value, value.clamp(-1.75, 1.75)), b=bits.byte(), v=value)


def test_operands_broadcast_as_in_numpy(device):
    x, y, z = whole(4, 1, 8), whole(2, 1), whole()
    expect(device, "x * y + z", x * y + z, x=x, y=y, z=z)


def test_inline_ptx(device):
    x, y = whole(2, 64, dtype=torch.int32)
    expression = """tl.inline_asm_elementwise(
        "add.s32 $0, $2, $3; sub.s32 $1, $2, $3;", "=&r,=r,r,r", [x, y], [tl.int32] * 2, True, 1
    )"""
    expect(device, expression, (x + y, x - y), x=x, y=y)


@despina.jit
def collatz_step(n):
    if n <= 1:
        return 0
    if n % 2 == 0:
        n //= 2
    else:
        n = 3 * n + 1
    return n


@despina.jit
def order_pair(first, second):
    return (first, second) if first < second else (second, first)


def test_map_elementwise_branches_for_each_element(device):
    x = whole(4, 16, dtype=torch.int32, top=50)
    stepped = torch.where(x <= 1, 0, torch.where(x % 2 == 0, x // 2, 3 * x + 1))
    ordered = x.view(-1, 2).sort().values.view(4, 16)
    expression = "tl.map_elementwise(step, x), tl.map_elementwise(order, x, pack=2)"
    names = {"step": collatz_step, "order": order_pair}
    expect(device, expression, (stepped, ordered), names=names, x=x)


def test_swizzle2d_walks_down_groups_of_rows(device):
    step = torch.arange(32, dtype=torch.int32)
    cells = [(i, j) for rows in ((0, 1, 2), (3,)) for j in range(8) for i in rows]
    want = tuple(torch.tensor(cells, dtype=torch.int32).T)
    expect(device, "tl.swizzle2d(step // 8, step % 8, 4, 8, 3)", want, step=step)


def test_inline_ptx_takes_immediates(device):
    x = whole(16, dtype=torch.int32, top=1000)
    expression = """tl.inline_asm_elementwise(
        "lop3.b32 $0, $1, $2, $3, $4;", "=r,r,n,n,n", [x, 15, 256, 0xEA], tl.int32, True, 1
    )"""
    expect(device, expression, x & 15 | 256, x=x)
