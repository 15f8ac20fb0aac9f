"""`tl.topk` gives what sorting would, for any count, axis and type."""

import random

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def grid(ROWS: tl.constexpr, COLS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]


@despina.jit
def select(
    x, out, ROWS: tl.constexpr, COLS: tl.constexpr, K: tl.constexpr, DIM: tl.constexpr,
    DESCENDING: tl.constexpr,
):  # fmt: skip
    best = tl.topk(tl.load(x + grid(ROWS, COLS)), K, DIM, DESCENDING)
    tl.store(out + grid(best.shape[0], best.shape[1]), best)


@pytest.mark.parametrize("seed", range(16))
def test_topk_agrees_with_pytorch(device, seed):
    chooser = random.Random(seed)
    dtype = [torch.float32, torch.uint8, torch.int64, torch.bfloat16][seed % 4]
    length, dim, descending = chooser.choice([1, 2, 5, 16, 60, 256]), seed // 4 % 2, seed < 8
    k = min(chooser.choice([1, 2, 3, 4, 8, 16]), length)
    shape = [chooser.choice([1, 3, 4])] * 2
    shape[dim] = length
    x = torch.randint(-60, 60, shape).to(dtype)
    expected = x.topk(k, dim, largest=descending).values
    out = torch.zeros(expected.shape, dtype=dtype, device=device)
    select[(1,)](x.to(device), out, *shape, k, dim, descending)
    assert torch.equal(out.cpu(), expected), (shape, k)
