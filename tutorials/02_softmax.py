"""A fused softmax: reductions and strides.

Written with PyTorch operators, a softmax passes over memory several times. Here one program
keeps a whole row on the chip, so each element is read once and written once.
"""

import torch

import despina
import despina.language as tl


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


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # The rows of a slice are not adjacent in memory, which is why the kernel takes strides.
    x = torch.randn(37, 1000, device=device)[:, :700]
    torch.testing.assert_close(softmax(x), torch.softmax(x, dim=1), rtol=1e-5, atol=0)
    print(f"The softmax matches PyTorch's on {device}.")
