"""Powers, membership, chained comparisons and lambdas give what Python and PyTorch do."""

import pytest
import torch

import despina
import despina.language as tl
from kernels import define, expect, kernel_of, whole


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64, torch.float32])
def test_constant_powers_are_products(device, dtype):
    x = whole(32, dtype=dtype, top=7)
    expect(device, "x**0, x**1, x**2, x**3, x**8", tuple(x**n for n in (0, 1, 2, 3, 8)), x=x)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32])
def test_integer_powers_at_run_time(device, dtype):
    x, n = whole(64, dtype=dtype, top=3), whole(64, dtype=dtype, top=40)
    expect(device, "x**n, 3**n", (x**n, torch.full_like(n, 3) ** n), x=x, n=n)


@pytest.mark.parametrize(
    ("dtype", "rtol"), [(torch.float16, 1e-3), (torch.float32, 1e-6), (torch.float64, 1e-14)]
)
def test_float_powers(device, dtype, rtol):
    x, y = (whole(32) / 4).to(dtype), (whole(32) / 2).to(dtype)
    wide = x.double()
    want = tuple(each.to(dtype) for each in (wide**y, wide**0.5, wide**-2, wide**9, 2**wide))
    expect(device, "x**y, x**0.5, x**-2, x**9, 2**x", want, rtol=rtol, x=x, y=y)


def test_membership_and_chains(device):
    x = whole(64, dtype=torch.int32)
    among = torch.isin(x, torch.tensor([1, -3, 7]))
    tests = {
        "x in (1, -3, 7)": among,
        "x not in {1, -3, 7}": ~among,
        "x in FROZEN": among,
        "x in range(2, 5)": (x >= 2) & (x < 5),
        "x in ()": torch.zeros_like(among),
        "3 in (x, x + 1)": (x == 3) | (x == 2),
        "-2 < x <= 4 != x + 1": (x > -2) & (x <= 4) & (x != 3),
        "x > 0 if x.dtype in (tl.int8, tl.int32) and 'a' not in 'bc' else None": x > 0,
    }
    names = {"FROZEN": frozenset([1, -3, 7])}
    expect(device, ", ".join(f"({each})" for each in tests), (*tests.values(),), names=names, x=x)


def test_lambdas_as_combiners(device):
    x = whole(8, 64, dtype=torch.int32)
    tests = {
        "tl.reduce(x, 1, lambda a, b: a + b)": x.sum(1).int(),
        "tl.reduce(x, 0, lambda a, b: a if a > b else b)": x.amax(0),
        "tl.reduce((x, x), 0, lambda a, b, c, d: (min(a, c), b + d))[0]": x.amin(0),
        "tl.associative_scan(x, 1, lambda *pair: pair[0] + pair[1])": x.cumsum(1).int(),
        "tl.associative_scan(x, 0, on_host)": x.cummax(0).values,
        "tl.map_elementwise(lambda a, k=3: a * k if a < 0 else a, x)": x.where(x >= 0, x * 3),
    }
    names = {"on_host": lambda a, b: tl.maximum(a, b)}
    expect(device, ", ".join(tests), (*tests.values(),), names=names, x=x)


@despina.jit
def sums_modulo(x, moduli, out, n):
    cols = tl.arange(0, 256)
    for i in range(n):
        modulus = tl.load(moduli + i)
        add = lambda a, b: (a + b) % modulus  # noqa: B023, E731
        values = tl.load(x + cols) % modulus
        tl.store(out + i * 257 + cols, tl.associative_scan(values, 0, add))
        tl.store(out + i * 257 + 256, tl.reduce(values, 0, add))


def test_a_combiner_reads_a_run_time_scalar(device):
    x, moduli = whole(256, dtype=torch.int32, top=99).abs(), torch.tensor([7, 13, 1000]).int()
    out = torch.zeros((3, 257), dtype=torch.int32, device=device)
    sums_modulo[(1,)](x.to(device), moduli.to(device), out, 3)
    sums = torch.cat([x.cumsum(0), x.sum()[None]])
    assert torch.equal(out.cpu().long(), sums[None] % moduli[:, None])


def test_a_lambda_reads_variables_as_python_does(device):
    helpers = define("""
    @despina.jit
    def scaler(k):
        k += 1
        return lambda a: a * k

    @despina.jit
    def twice(f, a):
        k = 1000
        return f(f(a))
    """)
    kernel = kernel_of(
        "out, n",
        """
        k = 1
        shift = lambda a: a + k
        for _ in range(n):
            k = shift(k)
        if n < 0:
            return
        else:
            scale = scaler(n * 2)
        tl.store(out, twice(shift, scale(5)))
        """,
        **helpers,
    )
    out = torch.zeros(1, dtype=torch.int32, device=device)
    kernel[(1,)](out, 3)
    assert out.item() == 5 * 7 + 8 + 8


def stored_by(device, body, **names):
    out = torch.zeros(1, dtype=torch.int32, device=device)
    kernel_of("out", f"{body}\ntl.store(out, got)", **names)[(1,)](out)
    return out.item()


@pytest.mark.parametrize(
    "body",
    [
        "i = 5\nf = lambda: i\ngot = [f() * 10 + i for i in (1, 2)][1]",
        "i = 50\ngot = [lambda: i for i in (2,)][0]() + i",
        "got = [lambda i=i: i for i in (1, 2)][0]()",
        "k = 1\nfs = [lambda: k + i for i in (2,)]\nk = 7\ngot = fs[0]()",
        "k = 1\nf = (lambda a: lambda: a + k)(10)\nk, a = 2, 500\ngot = f()",
        "h = 4\ngot = 1 if h in (1, 2) and out.shape[3] > 0 else 2",
        "h = 4\ngot = 1 if h not in (1, 2) or out.shape[3] > 0 else 2",
        "h = 4\ngot = 1 if (h in (4, 8)) is True else 2",
        "got = 1 if out in (out, 3) else 2",
    ],
)
def test_scopes_and_membership_are_pythons(device, body):
    python = {"out": object()}
    exec(body, python)
    assert stored_by(device, body) == python["got"]


@pytest.mark.parametrize("body", ["got = [lambda: i for i in (1, 2)][0]()", "got = late(5)()"])
def test_a_lambda_may_not_outlive_a_variable_that_changed(body):
    helpers = define("""
    @despina.jit
    def late(a):
        f = lambda: a
        a = a + 100
        return f
    """)
    with pytest.raises(despina.CompilationError, match="changed after the lambda was made"):
        stored_by("cpu", body, late=helpers["late"])


def test_needless_wishes_are_ignored(device):
    loop = "for i in tl.range(3, loop_unroll_factor=tl.load(out)):\n  got += i"
    assert stored_by(device, f"got = tl.arange(0, 4)[..., 3, ...]\n{loop}") == 6
