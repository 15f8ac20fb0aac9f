"""Branches, loops and early exits do what Python does with the same text."""

import hypothesis
import hypothesis.strategies as st
import pytest
import torch

import despina
import despina.language as tl
from kernels import define, kernel_of, lower

LAUNCHER = """
@despina.jit
def kernel(inputs, out):
    item = tl.program_id(0)
    tl.store(out + item, function(tl.load(inputs + 2 * item), tl.load(inputs + 2 * item + 1)))
"""
PAIRS = [(a, b) for a in (0, 1, 2, 5, 12) for b in (0, 3, 7)]


class PlainLanguage:
    range = static_range = range


def agrees_with_python(device, source, pairs=PAIRS):
    """Runs `function(a, b)`, from `source`, as Python and as a kernel."""
    python = define(source, tl=PlainLanguage)["function"]
    kernel = define(LAUNCHER, function=despina.jit(define(source)["function"]))["kernel"]
    out = torch.zeros(len(pairs), dtype=torch.int32, device=device)
    kernel[(len(pairs),)](torch.tensor(pairs, dtype=torch.int32, device=device), out)
    assert out.tolist() == [python(a, b) for a, b in pairs], source


@st.composite
def statements(draw, depth, in_loop):
    """Lines that keep `a`, `b` and `c` small and not negative, where `%` agrees with Python's."""
    name = st.sampled_from("abc")

    def test():
        return f"{draw(name)} % {draw(st.integers(2, 4))} == {draw(st.integers(0, 1))}"

    def nested(loop):
        return ["    " + line for line in draw(statements(depth - 1, loop))]

    lines = []
    for _ in range(draw(st.integers(1, 3))):
        kinds = ["assign", "exit", "if", "else", "for", "while"] if depth else ["assign", "exit"]
        kind = draw(st.sampled_from(kinds))
        if kind == "assign":
            lines.append(f"{draw(name)} = ({draw(name)} * 3 + {draw(name)} + 1) % 101")
        elif kind == "exit":
            exits = [f"return {draw(name)} + {depth}", *["break", "continue"] * in_loop]
            leave = draw(st.sampled_from(exits))
            lines += [f"if {test()}:", f"    {leave}"] if draw(st.integers(0, 4)) else [leave]
        elif kind == "for":
            ranges = ["range(a % 4)", "range(b % 5, 0, -2)", "tl.static_range(2)"]
            lines += [f"for i{depth} in {draw(st.sampled_from(ranges))}:"]
            lines += [f"    c = (c + i{depth}) % 101", *nested(True)]
        elif kind == "while":
            count = f"n{depth}"
            lines += [f"{count} = c % 4", f"while {count} > 0:", f"    {count} -= 1", *nested(True)]
        else:
            lines += [f"if {test()}:", *nested(in_loop)]
            lines += ["else:", *nested(in_loop)] if kind == "else" else []
    return lines


@hypothesis.settings(max_examples=60)
@hypothesis.given(statements(depth=3, in_loop=False))
def test_random_programs(device, lines):
    body = ["c = 1", *lines, "return a + 101 * b + 10201 * c"]
    agrees_with_python(device, "def function(a, b):\n" + "".join(f"    {x}\n" for x in body))


PROGRAMS = {
    "defined in the arms that go on": """
    def function(a, b):
        if a == 0:
            c = b + 1
        elif a == 1:
            c = b * 2
        else:
            return -1
        return c + 100
    """,
    "defined in the arm that does not continue": """
    def function(a, b):
        for i in range(b):
            if i % 2:
                continue
            else:
                c = i * i
            a += c
        for j in tl.static_range(3):
            if a % 3 == j:
                break
            else:
                d = a + j
            a += d
        return a
    """,
    "endless loop": """
    def function(a, b):
        while True:
            a += 3
            if a > 4 * b:
                return a
    """,
    "tuples are carried": """
    def function(a, b):
        pair = (0, 1)
        for _ in range(a):
            pair = (pair[1], pair[0] + pair[1] + b)
        return pair[0]
    """,
    "a temporary changes type": """
    def function(a, b):
        t = a
        if a > b:
            t = 0.5
            a += 1
        return a
    """,
    "an index is reused": """
    def function(a, b):
        for i in tl.static_range(3):
            a += i
        for j in range(b):
            for i in range(j):
                a += i
        return a
    """,
    "conditional expressions": """
    def function(a, b):
        return (1 if a > b else 2) + (d := a if b else 7) * d
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(device, name):
    agrees_with_python(device, PROGRAMS[name])


@pytest.mark.parametrize("step", ["b", "-3", "-b"])
def test_a_step_may_be_negative_at_run_time(device, step):
    source = f"""
    def function(a, b):
        digest = 0
        for i in range(a, 4, {step}):
            digest = digest * 3 + i + 20
        return digest
    """
    agrees_with_python(device, source, [(a, b) for a in (-3, 4, 5, 11) for b in (-7, -2, 1, 3)])


def test_a_range_may_span_more_than_its_type_can_count(device):
    source = """
    def function(a, b):
        last = 0
        for i in range(a, -a, b):
            last = i
        return last
    """
    agrees_with_python(device, source, [(2**31 - 1, -(2**31)), (1 - 2**31, 2**30 + 1)])


def test_a_loop_that_may_break_stops_at_the_limit_of_its_type(device):
    source = """
    def function(a, b):
        trips = 0
        for i in range(a, 2147483647, 1000):
            trips += 1
            if trips == b:
                break
        return trips
    """
    agrees_with_python(device, source, [(2**31 - 2500, 9), (2**31 - 2500, 2)])


def test_a_specialised_argument_can_be_counted_down(device):
    body = """
    total = n.to(tl.int64)
    while n > 0:
        total += n
        n -= 1
    tl.store(out, total)
    """
    kernel, out = kernel_of("out, n", body), torch.zeros(1, dtype=torch.int64, device=device)
    for n, want in [(1, 2), (4, 14)]:
        kernel[(1,)](out, n)
        assert out.item() == want


def test_a_condition_is_not_evaluated_after_break(device):
    body = """
    i = 0
    while tl.condition(tl.load(x + i) > 0):
        i += 1 << 28
        if i > 0:
            break
    tl.store(x, i)
    """
    x = torch.ones(1, dtype=torch.int32, device=device)
    kernel_of("x", body)[(1,)](x)
    assert x.item() == 1 << 28


@despina.jit
def pick_row(first, second, which):
    if which == 0:
        return first + tl.arange(0, 8)
    if which == 1:
        return second + tl.arange(0, 8)


def test_a_kernel_returns_early_and_a_function_returns_pointers(device):
    body = """
    which = tl.program_id(0)
    if which >= tl.num_programs(0) - 1:
        return
    tl.store(pick_row(first, second, which), which + 1)
    """
    rows = torch.zeros(3, 8, device=device)
    kernel_of("first, second", body, pick_row=pick_row)[(3,)](rows[0], rows[2])
    assert rows.sum(1).tolist() == [8, 0, 16]


def test_only_what_changes_is_carried():
    body = """
    block = tl.make_block_ptr(p, (n, n), (n, 1), (0, 0), (8, 8), (1, 0))
    unchanged = n
    for _ in tl.range(0, n, tl.num_programs(0), num_stages=2, flatten=True):
        if FLAG:
            unchanged += 1
            WIDTH = 3
            break
        tl.store(block, tl.zeros((WIDTH, 8), tl.float32) + unchanged)
        block = tl.advance(block, (0, 8))
    """
    ir = lower(body, p="*fp32", n="i32", FLAG=False, WIDTH=8)
    assert "scf.while" not in ir
    assert "arith.divui" not in ir
    assert ") -> (i32)" in ir
    assert "{tile.flatten, tile.num_stages = 2 : i32}" in ir


def test_a_promise_sticks_without_an_assignment():
    ir = lower("tl.multiple_of(n, 16)\ntl.store(p, n)", p="*i32", n="i32")
    hinted = next(line.split()[0] for line in ir.splitlines() if "tile.hint" in line)
    assert f"tile.store %arg0, {hinted} " in ir
