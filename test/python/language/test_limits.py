"""A kernel past a limit is refused at its line, and one that is merely large works."""

import itertools
import threading

import pytest
import torch

import despina
from kernels import define, kernel_of

HELPERS = define("""
@despina.aggregate
class Box:
    inner: tl.constexpr

@despina.jit
def forever(n):
    return forever(n)

@despina.jit
def fibonacci(x, N: tl.constexpr):
    if N < 2:
        return x
    else:
        return fibonacci(x, N - 1) + fibonacci(x, N - 2)

@despina.jit
def fan_out(x, N: tl.constexpr):
    if N > 0:
        for _ in tl.static_range(2):
            x = fan_out(x, N - 1)
    return x
""")


def exits(count):
    return "".join(f"if n == {k}:\n    return\n" for k in range(count))


def run(body, device="cpu", n=-1):
    out = torch.zeros(1, dtype=torch.int32, device=device)
    kernel_of("out, n", f"{body}\ntl.store(out, n)", itertools=itertools, **HELPERS)[(1,)](out, n)
    return out.item()


PAST = {
    "tl.zeros((2**10, 2**11), tl.int8)": "limit on tile size",
    "tl.arange(0, 2**10)[:, None] + tl.arange(0, 2**11)": "limit on tile size",
    "tl.zeros((1,) * 33, tl.int8)": "limit on rank",
    "for _ in tl.static_range(33): n = n[None]": "limit on rank",
    "for _ in tl.static_range(2**30): n += 1": "limit on unrolling",
    "for _ in tl.static_range(-(2**62), 2**62): pass": "limit on unrolling",
    "for _ in itertools.count(): pass": "limit on unrolling",
    "[i + j for i in range(2000) for j in range(2000)]": "limit on unrolling",
    "(*range(2**40),)": "limit on unrolling",
    "n in range(2**40)": "limit on unrolling",
    "fan_out(n, 40)": "limit on unrolling",
    "forever(n)": "limit on inlining",
    "(lambda f: f(f))(lambda f: f(f))": "limit on inlining",
    "fibonacci(n, 50)": "limit on inlining",
    "for _ in tl.static_range(999): n = (n,)": "limit on tuples",
    "for _ in tl.static_range(99): n = (n,) * 64": "limit on tuples",
    "for _ in tl.static_range(60000): n = Box(n)\nfor _ in range(2): n = n": "limit on tuples",
    exits(1100): "limit on nesting",
}


@pytest.mark.parametrize("body", PAST, ids=lambda body: body[:50])
def test_past_a_limit(body):
    with pytest.raises(despina.CompilationError, match=r"^<kernel \d+>:\d+:\d+: error: ") as caught:
        run(body)
    assert PAST[body] in caught.value.error_message


WITHIN = {
    "for i in tl.static_range(2**40):\n    if i == 100:\n        break\n    n += 1": 99,
    "for i in tl.static_range(2000): n += fibonacci(i, 1)": 1999 * 1000 - 1,
    "n = tl.sum(tl.full((1,) * 31 + (2,), n, tl.int32))": -2,
    "n = n" + " + 1" * 900: 899,
    exits(200): -1,
}


@pytest.mark.parametrize("body", WITHIN, ids=lambda body: body[:50])
def test_within_the_limits(device, body):
    assert run(body, device) == WITHIN[body]


@pytest.mark.backends("native")
def test_a_kernel_too_long_to_optimize(device):
    body = """
    i = tl.arange(0, 100)
    total = tl.zeros((100,), tl.float32)
    for k in tl.static_range(700):
        total += tl.load(x + k * n + i, i < n - k % 3).to(tl.float32) * (k % 5)
    tl.store(out + i, total)
    """
    x, out = torch.randint(-9, 9, (700, 90)).bfloat16(), torch.ones(100)
    kernel_of("x, out, n", body)[(1,)](x, out, 90)
    k = torch.arange(700)[:, None]
    want = (x.float() * (k % 5) * (torch.arange(90) < 90 - k % 3)).sum(0)
    assert torch.equal(out, torch.cat([want, torch.zeros(10)]))


@pytest.mark.slow
def test_the_deepest_nest(device):
    assert run(exits(1023), device) == -1


@pytest.mark.parametrize("body", [exits(1000), "n = n" + " + 1" * 900], ids=["branches", "sum"])
def test_a_small_stack_is_refused_and_not_overrun(body):
    kernel = kernel_of("n", body)
    assert kernel._definition  # Python's own parser does not check the stack
    errors = []

    def launch():
        with pytest.raises(despina.CompilationError) as caught:
            kernel[(1,)](5)
        errors.append(caught.value.error_message)

    usual = threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=launch)
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert "this thread's stack" in errors[0]
