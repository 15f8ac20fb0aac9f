"""A fused softmax: reductions and strides.

Written with PyTorch operators, a softmax passes over memory several times. Here one program
keeps a whole row on chip, so each element is read once and written once.
"""

import torch

import despina
import despina.language as tl
from common import DEVICE, GB_PER_SECOND, ON_GPU, benchmark


@despina.jit
def softmax_kernel(x, out, width, x_stride, out_stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < width
    # `other` fills the masked positions. Minus infinity never wins the maximum, and its
    # exponential adds nothing to the sum.
    scores = tl.load(x + row * x_stride + column, mask=inside, other=float("-inf"))
    # A reduction turns the tile into a scalar, which broadcasts as it would in NumPy.
    # Subtracting the maximum keeps the exponential from overflowing.
    weights = tl.exp(scores - tl.max(scores, axis=0))
    tl.store(out + row * out_stride + column, weights / tl.sum(weights, axis=0), mask=inside)


def softmax(x):
    height, width = x.shape
    out = x.new_empty(height, width)
    # Rounding the tile up lets rows of similar widths share one compiled kernel.
    block = despina.next_power_of_2(width)
    softmax_kernel[(height,)](x, out, width, x.stride(0), out.stride(0), BLOCK=block)
    return out


def unfused_softmax(x):
    weights = (x - x.amax(dim=1, keepdim=True)).exp()
    return weights / weights.sum(dim=1, keepdim=True)


ROWS = 8192 if ON_GPU else 512


def contenders(width):
    x = torch.randn(ROWS, width, device=DEVICE)
    yield "Despina", lambda: softmax(x)
    yield "torch.softmax", lambda: torch.softmax(x, dim=1)
    yield "Five operators", lambda: unfused_softmax(x)


if __name__ == "__main__":
    # The rows of a slice are not adjacent in memory, which is why the kernel takes strides.
    x = torch.randn(37, 1000, device=DEVICE)[:, :700]
    torch.testing.assert_close(softmax(x), torch.softmax(x, dim=1), rtol=1e-5, atol=0)
    print(f"The softmax matches PyTorch's on {DEVICE}.")

    # Every contender is credited with the least traffic possible: one read and one write.
    benchmark(
        "softmax",
        contenders,
        axis="columns",
        sizes=[256, 1024, 4096, 8192] if ON_GPU else [256, 1024, 4096],
        work=lambda width: 8 * ROWS * width,
        unit=GB_PER_SECOND,
    )
