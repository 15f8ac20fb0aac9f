"""A tile that is larger than shared memory goes through it in pieces, or not at all."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_89", "cuda")


@despina.jit
def apply(x, out, SHAPE: tl.constexpr, FUNCTION: tl.constexpr):
    tile = tl.load(x + tl.arange(0, SHAPE[0] * SHAPE[1])).reshape(SHAPE)
    result = FUNCTION(tile)
    tl.store(out + tl.arange(0, result.numel), result.ravel())


@despina.jit
def transposed(x):
    return tl.trans(x)


@despina.jit
def flipped_rows(x):
    return tl.flip(x, 0)


@despina.jit
def flipped_columns(x):
    return tl.flip(x, 1)


@despina.jit
def gathered(x):
    return tl.gather(x, (x % x.shape[0]).to(tl.int32), 0)


@despina.jit
def sliced(x):
    return x[:0:-1, 1:]


@despina.jit
def scanned(x):
    return tl.cumsum(x, 0)


@despina.jit
def summed_in_pairs(x):
    return tl.sum(x.reshape(x.shape[0] // 2, 2, x.shape[1]), 1)


@despina.jit
def best_two(x):
    return tl.topk(x, 2)


CASES = {
    "transpose": (transposed, (128, 128), 32, lambda x: x.T),
    "padded transpose": (transposed, (120, 112), 32, lambda x: x.T),
    "flip across warps": (flipped_rows, (128, 128), 16, lambda x: x.flip(0)),
    "flip within warps": (flipped_columns, (512, 32), 16, lambda x: x.flip(1)),
    "gather": (gathered, (128, 128), 16, lambda x: x.gather(0, x % 128)),
    "slice and reshape": (sliced, (128, 128), 16, lambda x: x[1:, 1:].flip(0)),
    "scan": (scanned, (256, 64), 16, lambda x: x.cumsum(0)),
    "reduction": (summed_in_pairs, (256, 64), 16, lambda x: x[::2] + x[1::2]),
    "topk": (best_two, (512, 32), 16, lambda x: x.topk(2).values),
}


@pytest.mark.parametrize("name", CASES)
def test_tile_of_more_than_100_kilobytes(device, name):
    function, shape, warps, reference = CASES[name]
    x = torch.randint(0, 2**40, shape)
    expected = reference(x)
    out = torch.zeros(expected.shape, dtype=x.dtype, device=device)
    kernel = apply[(1,)](x.to(device), out, shape, function, num_warps=warps)
    assert torch.equal(out.cpu(), expected)
    assert kernel.metadata.shared <= 64 * 1024
