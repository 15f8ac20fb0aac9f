"""Random nests of loops and branches around three sums, which the fuzzer's kernels seldom have.

The same text runs as a kernel and, on PyTorch's tensors, as plain Python.
"""

import random
import runpy
import textwrap

import pytest
import torch

pytestmark = pytest.mark.backends("sim:sm_100")

SUMS = ("p", "q", "r")
PRELUDE = """
import despina
import despina.language as tl

@despina.jit
def square(start, number):
    return start + number * 4096 + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]

@despina.jit
def tile(x, number):
    return tl.load(square(x, number))

@despina.jit
def record(out, number, total):
    tl.store(square(out, number), total)

@despina.jit
def zeros():
    return tl.zeros((64, 64), tl.float32)

@despina.jit
def narrow(total):
    return tl.clamp(total, -2.0, 2.0).to(tl.float16)

@despina.jit
def product(left, right, total):
    return tl.dot(left, right, total)

@despina.jit
"""
IN_PYTORCH = {
    "tile": lambda x, number: x[number].float(),
    "record": lambda out, number, total: out[number].copy_(total),
    "zeros": lambda: torch.zeros(64, 64),
    "narrow": lambda total: total.clamp(-2, 2),
    "product": lambda left, right, total: left @ right + total,
}


class Writer:
    def __init__(self, seed):
        self.pick, self.records = random.Random(seed).choice, 0

    def block(self, counters):
        return "".join(self.statement(counters) + "\n" for _ in range(self.pick([1, 2, 2, 3])))

    def nested(self, counters):
        return textwrap.indent(self.block(counters), "    ")

    def statement(self, counters):
        pick, depth = self.pick, len(counters)
        one, other, count = pick(SUMS), pick(SUMS), pick(["n", "n", "n - 3", "1", counters[-1]])
        kind = pick(["dot"] * 5 + ["other"] * 2 + ["for", "for", "if", "while"] * (depth < 4))
        if depth == 1 and kind == "dot":
            kind = "for"
        inner, new = [*counters, f"i{depth}"], f"i{depth}"
        if kind == "for":
            return f"for {new} in range({count}):\n{self.nested(inner)}"
        if kind == "while":
            loop = f"{new} = n - n\nwhile {new} < {count}:\n{self.nested(inner)}    {new} += 1"
            return loop.replace(new, f"w{depth}_{self.fresh()}")
        if kind == "if":
            arms = [self.nested([*counters, counters[-1]]) for _ in range(pick([1, 2]))]
            return f"if {pick(counters)} % 2 == {pick([0, 1])}:\n" + "else:\n".join(arms)
        if kind == "other":
            forms = [f"{one} = zeros()", f"{one} = -{other}", "p, q = q, p"]
            return pick([*forms, f"record(out, {self.fresh()}, {one})"])
        left, right = (
            pick([f"tile(x, {counters[-1]} + {offset})"] * 4 + ["fixed", f"narrow({other})"])
            for offset in (0, 1)
        )
        return f"{one} = product({left}, {right}, {pick([one] * 4 + [f'-{one}', 'zeros()'])})"

    def fresh(self):
        self.records += 1
        return self.records + len(SUMS) - 1

    def function(self):
        start = "p, q, r, fixed = zeros(), zeros(), zeros(), tile(x, 0)\n"
        end = "".join(f"record(out, {number}, {name})\n" for number, name in enumerate(SUMS))
        body = textwrap.indent(start + self.block(["n"]) + end, "    ")
        return f"def nest(x, out, n):\n{body}"


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(each, marks=pytest.mark.slow) for each in range(16, 600))]
)
def test_nest(device, tmp_path, monkeypatch, seed):
    writer = Writer(seed)
    text, pick = writer.function(), writer.pick
    x, out = torch.randint(-2, 3, (5, 64, 64)).half(), torch.zeros(writer.fresh(), 64, 64)
    expected, names = out.clone(), dict(IN_PYTORCH)
    exec(text, names)
    names["nest"](x, expected, 3)

    monkeypatch.setenv("DESPINA_DISABLE", pick(["", "", "tma", "producer"]))
    (path := tmp_path / "nest.py").write_text(PRELUDE + text)
    kernel = runpy.run_path(str(path))["nest"]
    kernel[(1,)](x, out, 3, num_warps=pick([4, 8]), num_stages=pick([1, 2, 3]))
    assert torch.equal(out, expected), text
