"""The Python that kernels use besides arithmetic and control flow."""

import enum
import math
from typing import NamedTuple

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina.runtime.errors import ExecutionError
from kernels import kernel_of, lower

SCALE = tl.constexpr(3)
PLAIN = 5


class Mode(enum.Enum):
    ADD = "add"
    NEGATE = "negate"


class Span(NamedTuple):
    start: tl.tensor
    length: tl.constexpr


@despina.jit
def affine(x, gain=SCALE, *, shift: tl.constexpr = 0):
    return x * gain + shift


@despina.jit
def total(*terms):
    return terms[0] if len(terms) == 1 else terms[0] + total(*terms[1:])


@despina.jit
def twice(function, x):
    return function(function(x))


@despina.constexpr_function
def bits_for(count):
    return {n: n.bit_length() for n in range(100)}[count]


@despina.aggregate
class Counter:
    count: "tl.tensor"
    step: tl.constexpr = 2

    @despina.jit
    def bumped(self, times=1):
        return Counter(self.count + times * self.step, self.step)

    @despina.jit
    def __add__(self, other):
        return Counter(self.count + other.count, self.step)

    @despina.constexpr_function
    def stride(self):
        return 10 * self.step


@despina.aggregate
class Doubled:
    value: tl.tensor

    @despina.constexpr_function
    def __init__(self, half):
        self.value = half * 2


@tl.core.builtin
def rounded_up(n, _semantic=None):
    return tl.full(
        (), despina.next_power_of_2(n.value), tl.constexpr(tl.int32), _semantic=_semantic
    )


# Each runs with `x` holding 4 at run time.
SNIPPETS = {
    "defaults and keywords": ("r = affine(x) + affine(gain=2, x=x, shift=100)", 120),
    "recursion and star": ("r = total(x, *(1, 2), x)", 11),
    "function argument": ("r = twice(affine, x)", 36),
    "globals": ("r = x * SCALE + SCALE.value + PLAIN + int(math.pi)", 23),
    "constexpr function": ("r = tl.sum(tl.arange(0, bits_for(9)))", 6),
    "host helpers": ("r = despina.cdiv(x, 3) + despina.next_power_of_2(5)", 10),
    "unpacking": ("a, (b, *c) = d = 1, [x, 2, 3]\nr = a + b + c[-1] + len(d)", 10),
    "named tuple": ("s = Span(x, length=2)\nr = s.start * s[1]", 8),
    "comprehension": ("r = total(*[x * k for k in (1, 2, 3) if k != 2])", 16),
    "loop over a tuple": ("r = 0\nfor k, v in enumerate((x, 7)):\n    r += v << k", 18),
    "strings": ("mode: tl.constexpr = f'{SCALE:02}{Mode.ADD.value!r}'\nr = mode == \"03'add'\"", 1),
    "membership": ("r = x.dtype in (tl.int32, tl.int64) and Mode.ADD is not Mode.NEGATE", 1),
    "short circuit": ("r = isinstance(x, int) and missing or x is None or x > 3", 1),
    "untaken branch": ("r = 1\nif SCALE > 5:\n    raise tl.misspelt", 1),
    "assigned constant as extent": ("n = SCALE + 1\nr = tl.sum(tl.full((n * 2,), x, x.dtype))", 32),
    "annotated local": ("r: tl.int32 = x\nW: tl.constexpr = 2\nr += tl.arange(0, W).numel", 6),
    "aggregate": (
        "c = Counter(4)\nfor i in range(x):\n    if i != 1:\n        c = c.bumped()\n"
        "r = (c + c.bumped(times=2)).count + c.stride()",
        44,
    ),
    "aggregate with an initialiser": ("r = Doubled(x).value", 8),
    "another library's builtin": ("r = rounded_up(5)", 8),
    "launch options": ("r = tl.extra.cuda.num_threads() + tl.extra.cuda.num_warps()", 132),
    "unchecked message": ("tl.static_assert(SCALE == 3, f'{missing}')\nr = 1", 1),
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(device, name):
    body, want = SNIPPETS[name]
    names = {key: value for key, value in globals().items() if not key.startswith("__")}
    kernel = kernel_of("p", f"x = tl.load(p)\n{body}\ntl.store(p, r)", **names)
    cell = torch.tensor([4], dtype=torch.int32, device=device)
    kernel[(1,)](cell)
    assert cell.item() == want


def test_a_closure_is_read_when_the_kernel_is_compiled(device):
    @despina.jit
    def kernel(out):
        tl.store(out, later(amount) + math.floor(2.5))

    amount = np.float32(1.5)
    later = affine
    out = torch.zeros(1, device=device)
    kernel[(1,)](out)
    assert out.item() == 6.5


def test_the_target_is_known_at_compile_time(device, backend):
    body = "tl.store(out, tl.target_info.cuda_capability_geq(8) + 2 * tl.target_info.is_hip())"
    out = torch.zeros(1, device=device)
    kernel_of("out", body)[(1,)](out)
    assert out.item() == (backend not in ("reference", "native"))


def test_static_print_shows_constants_and_types(capsys):
    lower("tl.static_print(f'{N}', p + tl.arange(0, N), sep=': ')", p="*fp16", N=8)
    assert capsys.readouterr().out == "8: pointer<float16>[8]\n"


@pytest.mark.backends("reference", "sim:sm_90")
def test_print_shows_each_element(device, capsys):
    kernel_of("", "print('i', tl.arange(5, 7))")[(1,)]()
    lines = sorted(capsys.readouterr().out.splitlines())
    assert lines == ["pid (0, 0, 0) idx (0) i: 5", "pid (0, 0, 0) idx (1) i: 6"]


@pytest.mark.backends("reference")
@pytest.mark.parametrize(
    "check", ["assert i < n, 'too far'", "tl.device_assert(i < 0, 'too far', mask=i >= n)"]
)
def test_assertions_count_only_in_debug_mode(device, check):
    kernel = kernel_of("n", f"i = tl.arange(0, 8)\n{check}")
    kernel[(1,)](5)
    kernel[(1,)](8, debug=True)
    with pytest.raises(ExecutionError, match=r"(?s):4:5: .*too far"):
        kernel[(1,)](5, debug=True)


def test_value_unwraps_a_constexpr_that_holds_a_member_of_an_enumeration(device):
    Mode = enum.Enum("Mode", {"FAST": 5, "EXACT": 6})
    body = "tl.store(out, (M.value == Mode.FAST) * 100 + M.value.value * 10 + Mode.EXACT.value)"
    out = torch.zeros(1, device=device)
    kernel_of("out, M: tl.constexpr", body, Mode=Mode)[(1,)](out, Mode.FAST)
    assert out.item() == 156
