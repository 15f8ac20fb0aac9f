"""`compiled[grid]` runs only the arguments that its code was made for."""

import enum

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from kernels import kernel_of


class Mode(enum.Enum):
    A = 1
    B = 2


@despina.jit
def first(v):
    return v + 1


@despina.jit
def second(v):
    return v + 100


def adding(n):
    return lambda v: v + n


#: What it was compiled for, another spelling of that, and something else.
CONSTANTS = {
    "tuple": ((3, 2), (3, 1 + 1), (7, 2)),
    "nested": ([(1, "a")], [(1, "a")], [(1, "b")]),
    "enumeration": (Mode.A, Mode(1), Mode.B),
    "function": (first, first, second),
    "lambda": (adding(1), adding(1), adding(100)),
    "none": (5, np.int64(5), None),
    "bool": (True, tl.constexpr(True), 7),
    "type": (1, 1, 1.0),
    "zero": (-0.0, np.float32(-0.0), 0.0),
    "nan": (float("nan"), float("nan"), 0.0),
    "dtype": (tl.float16, tl.constexpr(tl.float16), tl.bfloat16),
}


@pytest.mark.parametrize("kind", CONSTANTS)
def test_another_constant_is_refused(device, kind):
    made_for, same, other = CONSTANTS[kind]
    out = torch.zeros(1, device=device)
    compiled = kernel_of("out, C: tl.constexpr", "tl.atomic_add(out, 1)")[(1,)](out, made_for)
    compiled[(1,)](out, same)
    compiled[(1,)](out)
    with pytest.raises(ValueError, match=r"argument 'C' .* was compiled for the value"):
        compiled[(1,)](out, other)
    assert out.item() == 3


@pytest.mark.parametrize(
    ("made_for", "held", "lost"),
    [
        (True, False, 7),
        (5, np.int64(-(2**31) + 1), np.int64(2**33 + 5)),
        (2**40 + 1, -(2**62), 2**63 + 16),
        (2**63 + 1, 3, -3),
        (2.5, 2**24, 2**24 + 1),
    ],
)
def test_an_integer_that_the_type_cannot_hold_is_refused(device, made_for, held, lost):
    out = torch.ones(1, dtype=torch.float64, device=device)
    compiled = kernel_of("out, n", "tl.store(out, n)")[(1,)](out, made_for)
    compiled[(1,)](out, held)
    with pytest.raises(ValueError, match=r"argument 'n' .* was compiled for a"):
        compiled[(1,)](out, lost)
    assert out.item() == held


@pytest.mark.parametrize("launched", [False, True])
def test_a_list_that_has_changed_is_refused(launched):
    kernel = kernel_of("out, SIZES: tl.constexpr", "tl.store(out, SIZES[0])")
    out, sizes = torch.zeros(1), [1]
    source = despina.compiler.ASTSource(
        kernel, {"out": "*fp32", "SIZES": "constexpr"}, {"SIZES": sizes}
    )
    compiled = kernel[(1,)](out, sizes) if launched else despina.compile(source)
    sizes[0] = 2
    with pytest.raises(ValueError, match=r"'SIZES'.*has since been changed"):
        compiled[(1,)](out, sizes)
    compiled[(1,)](out.zero_(), [1])
    assert out.item() == 1
