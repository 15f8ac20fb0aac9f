"""Softmax of each row, with one program to a row."""

import torch

import despina
import despina.language as tl


@despina.jit
def softmax_kernel(x: tl.tensor, out: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + column
    row = tl.load(x + offsets, mask=column < width, other=float("-inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + offsets, weights * (1 / tl.sum(weights, axis=0)), mask=column < width)


def softmax(x: torch.Tensor) -> torch.Tensor:
    """Return the softmax of each row of a contiguous matrix."""
    height, width = x.shape
    out = torch.empty_like(x)
    softmax_kernel[(height,)](x, out, width, BLOCK=despina.next_power_of_2(width))
    return out
