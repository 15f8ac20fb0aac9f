"""Every form of the arithmetic instructions, run over edge values and random ones."""

import dataclasses
import itertools
import re

import numpy as np
import torch

from ptx_launch import Launch, kernel

ROWS = 2048
FLOATS = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}
INTEGERS = [f"{sign}{bits}" for bits in (16, 32, 64) for sign in "su"]
ROUNDINGS = ["rn", "rz", "rm", "rp"]
HALVES = ["f16", "f16x2", "bf16", "bf16x2"]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """`code` is an opcode, or whole instructions with `$0` for the result and `$1`... after it.

    Besides PTX types, an operand may be a "count" of bits, a "divisor" or an "angle".
    """

    code: str
    result: str
    operands: tuple[str, ...]
    tolerance: float = 0  # relative, and absolute too for the functions that cross zero

    def text(self, names):
        if "$" not in self.code:
            return f"{self.code} {', '.join(names)};"
        return re.sub(r"\$(\d)", lambda match: names[int(match[1])], self.code)


def expand(pattern, signature, tolerance=0, **choices):
    """Make a sweep for each way to fill the {fields}. `signature` lists the result's type first."""
    for values in itertools.product(*choices.values()):
        fields = dict(zip(choices, values, strict=True))
        result, *operands = signature.format(**fields).split()
        yield Sweep(pattern.format(**fields), result, tuple(operands), tolerance)


def integer_sweeps():
    words, bits = ["s32", "u32", "s64", "u64"], ["b32", "b64"]
    binary = ["add", "sub", "mul.lo", "mul.hi", "min", "max"]
    yield from expand("{op}.{t}", "{t} {t} {t}", op=binary, t=INTEGERS)
    yield from expand("{op}.{t}", "{t} {t} {t} {t}", op=["mad.lo", "mad.hi", "sad"], t=INTEGERS)
    yield from expand("{op}.{t}", "{t} {t} divisor", op=["div", "rem"], t=INTEGERS)
    yield from expand("{op}.{t}", "{t} {t}", op=["neg", "abs"], t=["s16", "s32", "s64"])
    yield from expand("{op}.s32", "s32 s32 s32", op=["add.sat", "sub.sat", "min.relu", "max.relu"])
    yield from expand("{op}.{s}16x2", "b32 {s}16x2 {s}16x2", op=["add", "min", "max"], s="su")
    yield from expand("mul.wide.{s}16", "b32 b16 b16", s="su")
    yield from expand("mad.wide.{s}32", "b64 b32 b32 b64", s="su")
    yield from expand("mad24.{h}.{s}32", "b32 b32 b32 b32", h=["lo", "hi"], s="su")
    yield from expand(
        "{op}.{a}32.{b}32", "b32 b32 b32 b32", op=["dp4a", "dp2a.lo", "dp2a.hi"], a="su", b="su"
    )
    yield from expand(
        "{op}.cc.{t} $0, $1, $2; {op}c.{t} $0, $0, $3;",
        "{t} {t} {t} {t}",
        op=["add", "sub"],
        t=words,
    )
    yield from expand(
        "mad.lo.cc.{t} $0, $1, $2, $3; madc.hi.{t} $0, $1, $2, $0;", "{t} {t} {t} {t}", t=words
    )
    yield from expand("{op}.{t}", "{t} {t} {t}", op=["and", "or", "xor"], t=["pred", "b16", *bits])
    yield from expand("{op}.{t}", "{t} {t}", op=["not", "cnot", "brev"], t=bits)
    yield from expand(
        "lop3.b32 $0, $1, $2, $3, {table};", "b32 b32 b32 b32", table=[0x1B, 0x96, 0xEA]
    )
    yield from expand("shl.{t}", "{t} {t} count", t=["b16", *bits])
    yield from expand("shr.{t}", "{t} {t} count", t=INTEGERS)
    yield from expand("shf.{d}.{m}.b32", "b32 b32 b32 count", d="lr", m=["clamp", "wrap"])
    yield from expand("{op}.{t}", "b32 {t}", op=["popc", "clz"], t=bits)
    yield from expand("{op}.{t}", "b32 {t}", op=["bfind", "bfind.shiftamt"], t=words)
    yield from expand("bfe.{t}", "{t} {t} count count", t=words)
    yield from expand("bfi.{t}", "{t} {t} {t} count count", t=bits)
    yield from expand("bmsk.{m}.b32", "b32 count count", m=["clamp", "wrap"])
    yield from expand("szext.{m}.{s}32", "b32 b32 count", m=["clamp", "wrap"], s="su")
    modes = ["", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"]
    yield from expand("prmt.b32{m}", "b32 b32 b32 b32", m=modes)


def float_sweeps():
    arity = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "sqrt": 1, "rcp": 1}
    for op, count in arity.items():
        yield from expand(op + ".{r}{z}.f32", "f32 " * (count + 1), r=ROUNDINGS, z=["", ".ftz"])
        yield from expand(op + ".{r}.f64", "f64 " * (count + 1), r=ROUNDINGS)
        if op in ("add", "sub", "mul", "fma"):
            yield from expand(op + ".rn.{t}", "{t} " * (count + 1), t=HALVES)
            yield from expand(op + ".rn.sat.{t}", "{t} " * (count + 1), t=["f16", "f32"])
            yield from expand(op + ".rn.ftz.f16", "f16 " * (count + 1))
    yield from expand("fma.rn.relu.{t}", "{t} {t} {t} {t}", t=HALVES)
    yield from expand("{op}.{t}", "{t} {t}", op=["neg", "abs"], t=[*HALVES, "f32", "f64"])
    modes = ["", ".NaN", ".xorsign.abs"]
    yield from expand("{op}{m}.{t}", "{t} {t} {t}", op=["min", "max"], m=modes, t=[*HALVES, "f32"])
    yield from expand("{op}.f64", "f64 f64 f64", op=["min", "max", "copysign"])
    yield from expand("{op}.f32", "f32 f32 f32", op=["min.ftz", "max.ftz", "copysign"])
    tests = ["finite", "infinite", "number", "notanumber", "normal", "subnormal"]
    yield from expand("testp.{test}.{t}", "pred {t}", test=tests, t=["f32", "f64"])

    functions = ["rcp", "sqrt", "rsqrt", "ex2", "lg2"]
    yield from expand("{op}.approx{z}.f32", "f32 f32", 2e-6, op=functions, z=["", ".ftz"])
    yield from expand("div.{m}.f32", "f32 f32 f32", 2e-6, m=["full", "full.ftz", "approx.ftz"])
    yield from expand("{op}.approx.f32", "f32 angle", 2e-6, op=["sin", "cos"])
    yield from expand("tanh.approx.f32", "f32 f32", 1e-3)
    yield from expand("{op}.approx.{t}", "{t} {t}", 2e-3, op=["ex2", "tanh"], t=["f16", "f16x2"])
    yield from expand("{op}.approx.ftz.f64", "f64 f64", 4e-6, op=["rcp", "rsqrt"])


def comparison_sweeps():
    plain = ["eq", "ne", "lt", "le", "gt", "ge"]
    every = [*plain, *(test + "u" for test in plain), "num", "nan"]
    yield from expand("setp.{c}.{t}", "pred {t} {t}", c=plain, t=INTEGERS)
    yield from expand("setp.{c}.u32", "pred u32 u32", c=["lo", "ls", "hi", "hs"])
    yield from expand("setp.{c}.{t}", "pred {t} {t}", c=every, t=["f16", "bf16", "f32", "f64"])
    yield from expand("setp.lt.{t} %p7|$0, $1, $2;", "pred {t} {t}", t=["s32", "f16x2", "bf16x2"])
    yield from expand(
        "setp.lt.{op}.s32 $0, $1, $2, !$3;", "pred s32 s32 pred", op=["and", "or", "xor"]
    )
    yield from expand("set.le.{d}.{t}", "b32 {t} {t}", d=["u32", "f32"], t=["s32", "f32"])
    yield from expand("set.gt.{d}.f16x2", "b32 f16x2 f16x2", d=["u32", "f16x2"])
    yield from expand("selp.{t}", "{t} {t} {t} pred", t=["b16", "b32", "b64"])
    yield from expand("slct.b32.{t}", "b32 b32 b32 {t}", t=["s32", "f32"])


def conversion_sweeps():
    integers, floats = ["s8", "u8", *INTEGERS], ["f16", "bf16", "f32", "f64"]
    whole = [rounding + "i" for rounding in ROUNDINGS]
    yield from expand("cvt.{d}.{a}", "{d} {a}", d=integers, a=integers)
    yield from expand("cvt.sat.{d}.{a}", "{d} {a}", d=["s8", "u8", "s16", "u16"], a=["s32", "u64"])
    yield from expand("cvt.{r}.{d}.{a}", "{d} {a}", r=whole, d=INTEGERS, a=floats)
    yield from expand("cvt.rzi.{d}.{a}", "{d} {a}", d=["s8", "u8"], a=["f16", "f32", "f64"])
    yield from expand("cvt.{r}.{d}.{a}", "{d} {a}", r=ROUNDINGS, d=floats, a=INTEGERS)
    yield from expand("cvt.{r}.{t}.{t}", "{t} {t}", r=whole, t=floats)
    yield from expand("cvt.{r}.{d}.f64", "{d} f64", r=ROUNDINGS, d=floats[:3])
    yield from expand("cvt.{r}.{d}.f32", "{d} f32", r=ROUNDINGS, d=floats[:2])
    yield from expand("cvt.{d}.{a}", "{d} {a}", d=floats[2:], a=floats[:2])
    yield from expand("cvt{z}.f64.f32", "f64 f32", z=["", ".ftz"])
    yield from expand("cvt.rn.bf16.f16", "bf16 f16")
    yield from expand("cvt.rn.f16.bf16", "f16 bf16")
    yield from expand("cvt.{m}.f32.f32", "f32 f32", m=["sat", "ftz", "rpi.ftz"])
    modes = ["rn", "rz", "rn.relu", "rn.satfinite"]
    yield from expand("cvt.{m}.{d}.f32", "{d} f32 f32", m=modes, d=["f16x2", "bf16x2"])
    yield from expand("cvt.{m}.tf32.f32", "f32 f32", m=["rna", "rn", "rz"])
    eights = ["e4m3x2", "e5m2x2"]
    yield from expand("cvt.rn.satfinite{m}.{d}.f32", "{d} f32 f32", m=["", ".relu"], d=eights)
    yield from expand("cvt.rn.satfinite.{d}.f16x2", "{d} f16x2", d=eights)
    yield from expand("cvt.rn.f16x2.{a}", "f16x2 {a}", a=eights)
    yield from expand("cvt.pack.sat.{s}16.s32", "b32 s32 s32", s="su")
    yield from expand("cvt.pack.sat.{s}8.s32.b32", "b32 s32 s32 b32", s="su")


def warp_sweeps():
    modes = ["up", "down", "bfly", "idx"]
    limits = [0, 31, 0x1800, 0x181F, 0x1007]
    yield from expand("shfl.sync.{m}.b32 $0, $1, $2, {c}, -1;", "b32 b32 count", m=modes, c=limits)
    yield from expand("shfl.sync.{m}.b32 %r9|$0, $1, $2, 0x101f, -1;", "pred b32 count", m=modes)
    yield from expand("vote.sync.{m}.pred $0, $1, -1;", "pred pred", m=["all", "any", "uni"])
    yield from expand("vote.sync.ballot.b32 $0, !$1, -1;", "b32 pred")
    reductions = [
        "add.s32",
        "min.s32",
        "max.s32",
        "min.u32",
        "max.u32",
        "and.b32",
        "or.b32",
        "xor.b32",
    ]
    yield from expand("redux.sync.{op} $0, $1, -1;", "b32 b32", op=reductions)
    yield from expand("match.{m}.sync.b32 $0, $1, -1;", "b32 count", m=["any", "all"])
    yield from expand("elect.sync %r9|%p7, -1; selp.b32 $0, $1, %r9, %p7;", "b32 b32")
    yield from expand("movmatrix.sync.aligned.m8n8.trans.b16", "b32 b32")


def atomic_sweeps():
    """Each thread updates a word of its own, which `%d9` and `%r8` point to."""
    forms = {
        "b32": ["and", "or", "xor", "exch"],
        "u32": ["add", "min", "max", "inc", "dec"],
        "s32": ["min", "max"],
        "u64": ["add", "max"],
        "s64": ["min"],
        "f32": ["add"],
        "f64": ["add"],
        **{half: ["add.noftz"] for half in HALVES},
    }
    for (space, place), (t, ops) in itertools.product(
        [("global", "%d9"), ("shared", "%r8")], forms.items()
    ):
        raw = f"{space}.b{width(t)}"
        update = f"atom.{space}.{{op}}.{t} $0, [{place}], $2;"
        code = f"st.{raw} [{place}], $1; {update} ld.{raw} $0, [{place}];"
        yield from expand(code, f"{t} {t} {t}", op=ops)


def all_sweeps():
    families = (
        integer_sweeps,
        float_sweeps,
        comparison_sweeps,
        conversion_sweeps,
        warp_sweeps,
        atomic_sweeps,
    )
    return [sweep for family in families for sweep in family()]


def width(kind):
    """The bits of one value."""
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    named = {"pred": 1, "count": 32, "angle": 32, "divisor": 64, "e4m3": 8, "e5m2": 8}
    return named.get(kind) or int(re.search(r"\d+", kind)[0])


def float_bits(values, kind):
    packed = torch.tensor(values, dtype=torch.float64).to(FLOATS[kind]).view(torch.uint8)
    return packed.numpy().view(f"u{width(kind) // 8}").astype(np.uint64)


def edge_values(kind):
    if kind not in FLOATS:
        top = 1 << width(kind) - 1
        values = [0, 1, 2, 127, 128, 255, 256, 32767, 32768, 2**24 + 1, 2**53 + 1, top - 1, top]
        return np.array([sign * x % (2 * top) for x in values for sign in (1, -1)], np.uint64)
    info = torch.finfo(FLOATS[kind])
    values = [
        0,
        0.5,
        1,
        1 + info.eps,
        1.5,
        2.5,
        448,
        464,
        65520,
        2**31,
        2**63,
        1 + 2**-11,
        1 + 2**-8,
    ]
    values += [info.tiny, info.tiny * info.eps, info.tiny * (1 - info.eps), info.max, np.inf]
    return float_bits([np.nan] + [sign * x for x in values for sign in (1.0, -1.0)], kind)


def column(kind, generator):
    """Draw bit patterns: edge values in the first half of the rows, then ordinary and wild ones."""
    if kind.endswith("x2"):
        low, high = (column(kind[:-2], generator) for _ in range(2))
        return low | high << np.uint64(width(kind) // 2)
    if kind == "count":
        return generator.choice([*range(70), 255], ROWS).astype(np.uint64)
    if kind == "angle":
        return float_bits(generator.uniform(-3, 3, ROWS), "f32")
    if kind == "divisor":  # odd and not -1 in any width, since the ISA leaves the rest open
        return column("u64", generator) & ~np.uint64(2) | np.uint64(1)
    values = generator.integers(0, 2 ** width(kind), ROWS, dtype=np.uint64)
    values[: ROWS // 2] = generator.choice(edge_values(kind), ROWS // 2)
    if kind in FLOATS:
        scales = 2.0 ** generator.integers(-8, 9, ROWS // 4)
        values[-ROWS // 4 :] = float_bits(generator.normal(size=ROWS // 4) * scales, kind)
    return values


def register(kind, index, like=None):
    bits = width(like if kind == "divisor" else kind)
    return f"%{'p' if bits == 1 else 'h' if bits <= 16 else 'r' if bits == 32 else 'd'}{index}"


def sweep_code(sweep, position):
    """`%d10` points to this thread's operands, and `%d11` to its results."""
    kinds = [sweep.result, *sweep.operands]
    names = [register(kind, index, sweep.result) for index, kind in enumerate(kinds)]
    sizes = {"h": 16, "r": 32, "d": 64}
    lines = []
    for index, name in enumerate(names[1:]):
        place = f"[%d10+{8 * ROWS * index}]"
        if name[1] == "p":
            lines.append(f"ld.global.b32 %r9, {place}; setp.ne.b32 {name}, %r9, 0;")
        else:
            lines.append(f"ld.global.b{sizes[name[1]]} {name}, {place};")
    lines.append(sweep.text(names))
    place = f"[%d11+{8 * ROWS * position}]"
    if sweep.result == "pred":
        lines.append(f"selp.b32 %r9, 1, 0, %p0; st.global.b32 {place}, %r9;")
    else:
        lines.append(f"st.global.b{sizes[names[0][1]]} {place}, {names[0]};")
    return "\n".join(lines)


def sweep_launches():
    """Yield the sweeps that share operand types, and a launch that gives each a row of results."""
    groups = {}
    for sweep in all_sweeps():
        groups.setdefault(sweep.operands, []).append(sweep)
    generator = np.random.default_rng(0)
    for operands, sweeps in groups.items():
        inputs = torch.from_numpy(
            np.stack([column(kind, generator) for kind in operands]).view(np.int64)
        )
        body = """mov.u32 %r8, %ctaid.x; mad.lo.u32 %r8, %r8, 128, %t;
            mad.wide.u32 %d9, %r8, 8, %scratch; mad.wide.u32 %d10, %r8, 8, %in;
            mad.wide.u32 %d11, %r8, 8, %out; mad.lo.u32 %r8, %t, 8, %s;\n"""
        body += "\n".join(sweep_code(sweep, position) for position, sweep in enumerate(sweeps))
        scratch, outputs = (
            torch.zeros(count, ROWS, dtype=torch.int64) for count in (1, len(sweeps))
        )
        ptx = kernel(body, ("in", "scratch", "out"))
        yield sweeps, Launch(ptx, [inputs, scratch, outputs], (ROWS // 128, 1, 1), 128, 1024)


def differing_rows(sweep, left, right):
    """Compare two rows of results. Any NaN equals any other, since the ISA leaves payloads open."""
    kind = sweep.result.removesuffix("x2")
    if kind not in FLOATS:
        return (left != right).nonzero().flatten().tolist()
    count = width(sweep.result) // width(kind)
    x, y = (row.view(FLOATS[kind]).view(ROWS, -1)[:, :count].double() for row in (left, right))
    same = (x.isnan() & y.isnan()) | ((x == y) & (x.signbit() == y.signbit()))
    if sweep.tolerance:
        crosses_zero = sweep.code.startswith(("sin", "cos", "lg2", "tanh"))
        floor = sweep.tolerance if crosses_zero else 2 * torch.finfo(FLOATS[kind]).tiny
        same |= torch.isclose(x, y, rtol=sweep.tolerance, atol=floor)
    return (~same.all(1)).nonzero().flatten().tolist()
