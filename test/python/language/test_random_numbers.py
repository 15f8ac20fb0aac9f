"""Philox is bit-exact, against its authors' known answers and a model in Python integers."""

import math

import pytest
import torch

from kernels import expect

MASK = 2**32 - 1


def philox(seed, counter):
    key = [seed & MASK, seed >> 32 & MASK]
    for _ in range(10):
        low, high = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        mixed = high >> 32 ^ counter[1] ^ key[0], low >> 32 ^ counter[3] ^ key[1]
        counter = [mixed[0], high & MASK, mixed[1], low & MASK]
        key = [key[0] + 0x9E3779B9 & MASK, key[1] + 0xBB67AE85 & MASK]
    return counter


def test_the_known_answer_for_zeros(device):
    want = torch.tensor([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    expect(device, "tl.randint4x(0, 0)", tuple(want))


@pytest.mark.parametrize(("seed", "first"), [(7, 0), (-3, 2**32 - 8), (2**40 + 5, 2**45)])
def test_streams(device, seed, first):
    offsets = torch.arange(first, first + 16)
    words = torch.tensor([philox(seed, [n & MASK, n >> 32, 0, 0]) for n in offsets.tolist()]).T
    uniform = torch.where(words >= 2**31, MASK - words, words).float() * 4.6566127342e-10
    inputs = {"seed": torch.tensor(seed), "n": offsets}
    expression = "tl.randint(seed, n), tl.rand(seed, n), *tl.rand4x(seed, n)"
    expect(device, expression, (words[0], uniform[0], *uniform), **inputs)

    radius, angle = (-2 * uniform[::2].log()).sqrt(), 2 * math.pi * uniform[1::2]
    normal = torch.stack([radius * angle.cos(), radius * angle.sin()], 1).flatten(0, 1)
    expression = "tl.randn(seed, n), *tl.randn4x(seed, n)"
    expect(device, expression, (normal[0], *normal), atol=1e-5, **inputs)


def test_uniform_numbers_stay_below_one(device):
    extremes = torch.tensor([-(2**31), 2**31 - 1], dtype=torch.int32)
    expect(device, "tl.uint_to_uniform_float(x)", torch.full((2,), 1 - 2.0**-24), x=extremes)


def test_the_parts_can_be_used_alone(device):
    words = torch.randint(0, 2**32, (6, 4))
    columns = words.T.tolist()
    want = torch.tensor([philox(k1 << 32 | k0, counter) for *counter, k0, k1 in columns]).T
    inputs = {f"w{n}": row.to(torch.uint32) for n, row in enumerate(words)}
    expect(device, f"tl.philox_impl({', '.join(inputs)})", tuple(want), **inputs)

    u, v = torch.rand(2, 8)
    radius, angle = (-2 * u.log()).sqrt(), 2 * math.pi * v
    want = radius * angle.cos(), radius * angle.sin()
    expect(device, "tl.pair_uniform_to_normal(u, v)", want, atol=1e-5, u=u, v=v)
