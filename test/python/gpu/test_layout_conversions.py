"""Tiles change layout on the way from one access to another, whatever their shape and type."""

import math
import random

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")


@despina.jit
def permuted_copy(source, out, SHAPE: tl.constexpr, ORDER: tl.constexpr, COUNT: tl.constexpr):
    index = tl.arange(0, COUNT)
    tile = tl.load(source + index).reshape(SHAPE)
    tl.store(out + index, tl.permute(tile, ORDER).reshape(COUNT))


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 24)) for n in range(160)]
)
def test_random_permutation(device, seed):
    chooser = random.Random(seed)
    dtype = [torch.int8, torch.int16, torch.int32, torch.int64][seed % 4]
    shape = [1] * chooser.randint(2, 4)
    for _ in range(chooser.choice([3, 7, 9, 11, 12, 13, 14])):
        shape[chooser.randrange(len(shape))] *= 2
    order = tuple(chooser.sample(range(len(shape)), len(shape)))
    count = math.prod(shape)
    warps = max(chooser.choice([1, 2, 4, 8]), count // 2048)
    source = torch.randint(-128, 128, shape, dtype=dtype) * 3
    out = torch.zeros(count, dtype=dtype, device=device)
    permuted_copy[(1,)](source.to(device), out, tuple(shape), order, count, num_warps=warps)
    assert torch.equal(out.cpu(), source.permute(order).flatten()), (shape, order, warps)
