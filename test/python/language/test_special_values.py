"""Constants that functions return, signed zeros, and NaN in reductions and as padding."""

import math

import pytest
import torch

import despina
from kernels import expect, kernel_of, whole


@despina.jit
def third():
    return 1.0 / 3


@despina.jit
def pair():
    return 3, third()


@despina.jit
def first_above(x, limit):
    for k in range(4):
        if x * k > limit:
            return 1
    if limit < 0:
        return 0.5
    return 2


@despina.jit
def or_zero(x, is_kept):
    if is_kept:
        return x
    return 0


def test_a_returned_constant_takes_the_type_of_what_it_meets(device):
    names = {"third": third, "pair": pair}
    x, small = whole(8, dtype=torch.float64), torch.full((8,), 100, dtype=torch.int8)
    wants = (x * (1 / 3), x * (1 / 3), (small * 3).long())
    expect(device, "x * third(), x * pair()[1], s * pair()[0]", wants, names=names, x=x, s=small)


def test_constants_returned_on_different_paths_are_joined(device):
    names = {"first_above": first_above, "or_zero": or_zero}
    text = "first_above(n, 5), first_above(n, 50), first_above(n, 99), or_zero(h, n > 9)"
    half = torch.ones(4, dtype=torch.float16)
    wants = (torch.tensor(1.0), torch.tensor(2.0), torch.tensor(2.0), half * 0)
    expect(device, text, wants, names=names, n=torch.tensor(2), h=half)


@pytest.mark.parametrize(
    "dtype", [torch.float8_e5m2, torch.float16, torch.bfloat16, torch.float32, torch.float64]
)
def test_negation_flips_only_the_sign(device, dtype):
    x = torch.tensor([0.0, -0.0, math.inf, -3.0] * 64)
    got = x.to(device, dtype, copy=True)
    kernel_of("x", "p = x + tl.arange(0, 256)\ntl.store(p, -tl.load(p))")[(1,)](got)
    assert torch.equal(got.cpu().view(torch.int8), (-x).to(dtype).view(torch.int8))


def test_a_negative_zero_keeps_its_sign_as_a_constant(device):
    text = "1 / tl.full((2,), -0.0, tl.float32), 1 / -tl.zeros((2,), tl.float32), "
    text += "1 / tl.where(x > 0, x, -0.0), 1 / tl.load(x_ptr + tl.arange(0, 2), x > 0, -0.0)"
    expect(device, text, (torch.full((2,), -math.inf),) * 4, x=-torch.ones(2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_reductions_with_indices_ignore_nan(device, dtype):
    x = whole(32, 96, dtype=dtype).masked_fill(torch.rand(32, 96) < 0.6, math.nan)
    x[0], x[1], x[2] = math.nan, math.nan, math.nan
    x[1, 70], x[2, 9] = -math.inf, math.inf
    low, high = (x.float().nan_to_num(fill, 99, -99) for fill in (-100, 100))
    best = x.gather(1, low.argmax(1, keepdim=True))[:, 0]
    wants = (low.argmax(1), high.argmin(1), best)
    expect(device, "tl.argmax(x, 1), tl.argmin(x, 1), tl.max(x, 1, True)[0]", wants, x=x)


PADDINGS = {
    "branch": "d = zero\nif n > 20:\n  d = nan",
    "expression": "d = nan if n > 20 else zero",
    "loop": "d = zero\nfor _ in range(n - 20):\n  d = nan",
}


@pytest.mark.parametrize("choice", PADDINGS)
@pytest.mark.parametrize("n", [20, 24])
def test_a_descriptors_padding_is_chosen_at_run_time(device, choice, n):
    body = (
        "zero = tl.make_tensor_descriptor(x, [1, n], [32, 1], [1, 32])\n"
        "nan = tl.make_tensor_descriptor(x, [1, n], [32, 1], [1, 32], 'nan')\n"
        f"{PADDINGS[choice]}\ni = tl.arange(0, 32)[None, :]\n"
        "tl.store(out + i, d.load([0, 0]))\ntl.store(out + 32 + i, d.gather(tl.arange(0, 1), 0))"
    )
    x, out = whole(32), torch.ones((2, 32), device=device)
    kernel_of("x, out, n", body)[(1,)](x.to(device), out, n)
    x[n:] = math.nan if n > 20 else 0
    torch.testing.assert_close(out.cpu(), x.expand(2, 32), rtol=0, atol=0, equal_nan=True)
