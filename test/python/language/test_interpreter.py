"""Interpreter mode shows real values to `print` and `pdb`, and agrees with the compiler."""

import io
import sys

import pytest
import torch

import despina
from kernels import define, kernel_of


@pytest.fixture(autouse=True)
def interpreting(monkeypatch):
    monkeypatch.setenv("DESPINA_INTERPRET", "1")
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)


def test_print_is_pythons_own(device, capsys):
    body = """
    i = tl.arange(0, 4)
    x = tl.load(p + i)
    for k in range(2):
        if tl.program_id(0) == 1:
            print("trip", k, (x * k, i > 1), f"{x:.2f} sums to {tl.sum(x)}", end="!\\n")
    tl.store(p + 4 + i, x)
    """
    data = torch.tensor([0.5, -1, 2, 3, 0, 0, 0, 0], dtype=torch.bfloat16, device=device)
    kernel_of("p", body)[(2,)](data)
    assert data[4:].equal(data[:4])
    lines = capsys.readouterr().out.split("!\n")
    assert len(lines) == 3
    assert lines[1].startswith("trip 1 (array([ 0.5, -1. ,  2. ,  3. ], dtype=float32), array([F")
    assert lines[1].endswith("[0.50 -1.00 2.00 3.00] sums to 4.5")


def test_results_are_the_compilers(monkeypatch):
    body = """
    where = tl.arange(0, 256).reshape(16, 16)
    x = tl.load(p + where)
    print(x.shape, end="")
    tl.store(p + where, tl.dot(x, x).to(tl.bfloat16) * 3)
    """
    interpreted = torch.randn(16, 16)
    compiled = interpreted.clone()
    kernel_of("p", body)[(1,)](interpreted)
    monkeypatch.setenv("DESPINA_INTERPRET", "0")
    monkeypatch.setenv("DESPINA_BACKEND", "reference")
    kernel_of("p", body)[(1,)](compiled)
    assert interpreted.equal(compiled)


def test_an_access_out_of_bounds_names_its_line(device):
    kernel = kernel_of("p", "i = tl.arange(0, 8)\ntl.store(p + i, i)")
    with pytest.raises(despina.InterpreterError, match=r">:4:5: error: out-of-bounds store"):
        kernel[(1,)](torch.zeros(4, device=device))


DEBUGGED = """
@despina.jit
def double(value):
    twice = value * 2
    return twice

@despina.jit
def kernel(p, N: tl.constexpr):
    x = tl.load(p + tl.arange(0, N))
    if tl.program_id(0) == 1:
        {stop}
    y = double(x)
    y += 1
    tl.store(p + tl.arange(0, N), y)
"""


@pytest.mark.parametrize("stop", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_a_dialogue_with_pdb(stop, monkeypatch, capsys):
    commands = ["p x.tolist(), N", "n", "s", "n", "p twice.sum()", "up", "p N", "n", "p y[1]", "c"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(commands) + "\n"))
    monkeypatch.setattr(sys, "breakpointhook", sys.__breakpointhook__)
    data = torch.tensor([1, 2], dtype=torch.int32)
    define(DEBUGGED.format(stop=stop))["kernel"][(3,)](data, 2)
    assert data.tolist() == [15, 23]

    answers = [each.strip() for each in capsys.readouterr().out.split("(Pdb)")]
    endings = [
        f"(10)kernel()\n-> {stop}",
        "([3, 5], 2)",
        "(11)kernel()\n-> y = double(x)",
        "(3)double()\n-> twice = value * 2",
        "(4)double()\n-> return twice",
        "(16)",
        "(11)kernel()\n-> y = double(x)",
        "2",
        "(12)kernel()\n-> y += 1",
        "(10)",
        "",
    ]
    assert [a[len(a) - len(e) :] for a, e in zip(answers, endings, strict=True)] == endings


def test_another_debugger_gets_the_kernels_frame(monkeypatch):
    seen = []

    def hook():
        frame = sys._getframe(1)
        seen.append((frame.f_code.co_name, frame.f_lineno, frame.f_locals["x"].tolist()))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    define(DEBUGGED.format(stop="breakpoint()"))["kernel"][(2,)](torch.ones(1), 1)
    assert seen == [("kernel", 10, [3.0])]


def test_a_breakpoint_needs_the_interpreter(monkeypatch):
    monkeypatch.setenv("DESPINA_INTERPRET", "0")
    with pytest.raises(despina.CompilationError, match="help: set DESPINA_INTERPRET=1"):
        kernel_of("", "breakpoint()")[(1,)]()
