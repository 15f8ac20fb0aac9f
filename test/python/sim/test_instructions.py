"""Single instructions, against values worked out from the ISA and against exact arithmetic."""

import math
from fractions import Fraction

import hypothesis.strategies as st
import pytest
import torch
from hypothesis import given, settings

from despina._C import sim
from hardware_kernels import hardware_launches, wgmma
from ptx_launch import simulate
from sweeps import FLOATS, sweep_launches, width

WIDTHS = {"b": 1, "h": 16, "r": 32, "l": 64}
ONE, NAN, INFINITY, SIGN = 0x3F800000, 0x7FFFFFFF, 0x7F800000, 0x80000000


def execute(opcode, constraints, *rows):
    """Run an instruction once per row. The first of `constraints` is the result's letter."""
    names = ", ".join(f"${index}" for index in range(len(constraints)))
    snippet = opcode if "$" in opcode else f"{opcode} {names};"
    inputs = [value % 2**64 for row in rows for value in row]
    return sim.run_inline_ptx(snippet, "=" + ",".join(constraints), inputs, len(rows))


@pytest.mark.parametrize(
    ("opcode", "constraints", "operands", "expected"),
    [
        ("add.sat.s32", "rrr", (2**31 - 1, 5), 2**31 - 1),
        ("mul.hi.s64", "lll", (-(2**63), 6), -3),
        ("mul.hi.u32", "rrr", (-1, -1), -2),
        ("mad.wide.s32", "lrrl", (-2, 2**30, 1), 1 - 2**31),
        ("div.s32", "rrr", (-7, 2), -3),
        ("rem.s32", "rrr", (-7, 2), -1),
        ("div.s64", "lll", (-(2**63), -1), -(2**63)),
        ("min.s16x2", "rrr", (0xFFFF0005, 0x00010003), 0xFFFF0003),
        ("dp4a.s32.u32", "rrrr", (0xFF01, 0x80FF, 10), 10 + 255 - 128),
        ("add.cc.u32 $0, $1, $2; addc.u32 $0, $0, 0;", "rrr", (-1, 3), 3),
        ("sub.cc.u32 $0, $1, $2; subc.u32 $0, 9, 0;", "rrr", (2, 3), 8),
        ("shl.b32", "rrr", (1, 32), 0),
        ("shr.s16", "hhr", (0x8000, 99), -1),
        ("shf.l.wrap.b32", "rrrr", (0xAB000000, 0x123456, 40), 0x123456AB),
        ("shf.r.clamp.b32", "rrrr", (1, 2, 40), 2),
        ("bfe.s32", "rrrr", (0xF00, 8, 4), -1),
        ("bfe.s32", "rrrr", (SIGN, 40, 4), -1),
        ("bfe.u32", "rrrr", (-1, 28, 9), 15),
        ("bfi.b32", "rrrrr", (0xABC, -1, 4, 8), 0xFFFFFBCF),
        ("bfind.s32", "rr", (-1,), -1),
        ("bfind.shiftamt.u32", "rr", (5,), 29),
        ("clz.b64", "rl", (0,), 64),
        ("brev.b32", "rr", (6,), 0x60000000),
        ("prmt.b32", "rrrr", (0x8433_2211, 0x8877_6655, 0xB470), 0xFF558811),
        ("lop3.b32 $0, $1, $2, $3, 0xea;", "rrrr", (0b1100, 0b1010, 0b0001), 0b1001),
        (
            "{ .reg .b8 t<4>; mov.b32 {t0, t1, t2, t3}, $1; cvt.s32.s8 $0, t2; }",
            "rr",
            (0xFE0000,),
            -2,
        ),
        ("mov.b64 $0, {$1, $2};", "lrr", (-1, 2), 3 * 2**32 - 1),
        ("min.f32", "rrr", (0, SIGN), SIGN),
        ("max.f32", "rrr", (NAN, ONE), ONE),
        ("max.NaN.f32", "rrr", (ONE, 0xFFC00000), NAN),
        ("add.rm.f32", "rrr", (ONE, ONE | SIGN), SIGN),
        ("mul.ftz.f32", "rrr", (SIGN | 1, ONE), SIGN),
        ("add.sat.f32", "rrr", (NAN, ONE), 0),
        ("div.approx.f32", "rrr", (INFINITY, 0x7F000000), NAN),
        ("ex2.approx.ftz.f32", "rr", (0xC3000000,), 0),
        ("copysign.f32", "rrr", (SIGN, ONE), ONE | SIGN),
        ("fma.rn.bf16", "hhhh", (0x3F81, 0x3FC0, 0x8001), 0x3FC1),  # just short of a tie
        ("setp.ne.f32", "brr", (NAN, ONE), 0),
        ("setp.neu.f32", "brr", (NAN, ONE), 1),
        ("setp.lt.or.s16 $0, $1, $2, !$3;", "bhhb", (1, -1, 0), 1),
        ("set.lt.f16x2.f16x2", "rrr", (0x3C004000, 0x40003C00), 0x3C000000),
        ("cvt.rzi.s32.f32", "rr", (NAN,), 0),
        ("cvt.rzi.s64.f32", "lr", (NAN,), 2**63),
        ("cvt.rzi.u32.f32", "rr", (ONE | SIGN,), 0),
        ("cvt.rni.s32.f32", "rr", (0x40200000,), 2),
        ("cvt.rzi.s8.f32", "hr", (INFINITY | SIGN,), -128),
        ("cvt.rn.f32.u64", "rl", (2**63 + 2**39 + 1,), 0x5F000001),  # a double would make it a tie
        ("cvt.rz.f64.u64", "ll", (-1,), 0x43EFFFFFFFFFFFFF),
        ("cvt.rz.f16.f32", "hr", (0x7F000000,), 0x7BFF),
        ("cvt.rna.tf32.f32", "rr", (ONE | 0x1000,), ONE | 0x2000),
        ("cvt.rn.f16x2.f32", "rrr", (ONE, 0x40000000), 0x3C004000),
        ("cvt.rn.satfinite.e4m3x2.f32", "hrr", (INFINITY | SIGN, NAN), 0xFE7F),
        ("cvt.sat.u8.s32", "rr", (300,), 255),
    ],
)
def test_known_value(opcode, constraints, operands, expected):
    assert execute(opcode, constraints, operands) == [expected % 2 ** WIDTHS[constraints[0]]]


def as_floats(bits, kind):
    size = width(kind) // 8
    data = bytearray(b"".join(value.to_bytes(size, "little") for value in bits))
    return torch.frombuffer(data, dtype=FLOATS[kind])


def round_exactly(value, kind, mode):
    info = torch.finfo(FLOATS[kind])
    size = abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    binade = Fraction(2) ** (exponent - (size < Fraction(2) ** exponent))
    step = max(binade, Fraction(info.tiny)) * Fraction(info.eps)
    rounding = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode]
    rounded = rounding(value / step) * step
    if abs(rounded) <= Fraction(info.max):
        return float(rounded)
    saturates = mode in ("rz", "rm" if value > 0 else "rp")
    return (info.max if saturates else math.inf) * (1 if value > 0 else -1)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("f16", "rn"), ("bf16", "rn")]
    + [(kind, mode) for kind in ("f32", "f64") for mode in ("rn", "rz", "rm", "rp")],
)
@settings(max_examples=40)
@given(data=st.data())
def test_arithmetic_rounds_once(kind, mode, data):
    finite = st.integers(0, 2 ** width(kind) - 1).filter(lambda x: as_floats([x], kind).isfinite())
    bits = data.draw(st.tuples(finite, finite, finite))
    a, b, c = map(Fraction, as_floats(bits, kind).tolist())
    letter = {16: "h", 32: "r", 64: "l"}[width(kind)]
    exact = {"add": a + b, "mul": a * b, "fma": a * b + c}
    if b and letter != "h":
        exact["div"] = a / b
    for name, value in exact.items():
        operands = bits if name == "fma" else bits[:2]
        result = execute(f"{name}.{mode}.{kind}", letter * (len(operands) + 1), operands)
        assert as_floats(result, kind).item() == round_exactly(value, kind, mode), name


@pytest.mark.parametrize("kind", ["e4m3", "e5m2"])
def test_every_half_converts_to_and_from_eight_bits(kind):
    def same(left, right):
        torch.testing.assert_close(left.float(), right.float(), rtol=0, atol=0, equal_nan=True)

    halves, limit = range(2**16), torch.finfo(FLOATS[kind]).max
    narrowed = execute(f"cvt.rn.satfinite.{kind}x2.f16x2", "hr", *zip(halves))
    same(as_floats(narrowed, kind), as_floats(halves, "f16").clamp(-limit, limit).to(FLOATS[kind]))
    widened = execute(f"cvt.rn.f16x2.{kind}x2", "rh", *zip(range(256)))
    same(as_floats(widened, "f16"), as_floats(range(256), kind))


def test_tensor_cores_truncate_their_sums():
    """The expected bits come from an H100. Rounding to nearest would end in 4."""
    launch = wgmma("tf32", "tf32", "f32", 48, 128, mn_major=False, a_in_registers=False)
    simulate(launch)
    assert launch.arguments[-1].view(torch.uint32)[2423].item() == 0xC2822A03


def test_inline_ptx_ties_operands_and_follows_pointers():
    table = torch.tensor([10, 20, 30], dtype=torch.int32)
    rows = [value for index in range(3) for value in (table[index:].data_ptr(), index)]
    snippet = "ld.global.b32 $0, [$2]; add.s32 ${1}, $1, $0;"
    assert sim.run_inline_ptx(snippet, "=r,=&r,l,1,~{memory}", rows, 3) == [10, 10, 20, 21, 30, 32]


@pytest.mark.parametrize(
    ("snippet", "complaint"),
    [
        ("vadd.s32.s32.s32 $0, $1, $1;", "does not know the instruction 'vadd"),
        ("add.turbo.s32 $0, $1, $1;", "does not know '.turbo'"),
        ("add.s32 $0, $1;", "too few operands"),
        ("add.s32 $0, $1, $1, $1;", "too many operands"),
        ("add.s64 $0, $1, $1;", "does not fit"),
        ("add.s32 $0, $1, nobody;", "'nobody' is neither declared"),
        ("add.s32 $0, $1, $7;", "none of the 2 operands"),
        ("add.s32 $0, $1, $1", "expected ';'"),
    ],
)
def test_bad_ptx_is_refused(snippet, complaint):
    with pytest.raises(sim.Fault, match=complaint):
        execute(snippet, "rr", [1])


def test_the_corpus_for_the_card_runs_without_a_report():
    for name, launch in [*sweep_launches(), *hardware_launches()]:
        before = [data.clone() for data in launch.contents()]
        simulate(launch)
        assert not all(map(torch.equal, before, launch.contents())), name
