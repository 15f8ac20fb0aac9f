"""Add two vectors: programs, tiles and masks.

A launch starts one program for each point of a grid. A program works on tiles, which are small
arrays whose shapes are known at compile time, and the compiler spreads them over threads.
"""

import torch

import despina
import despina.language as tl


@despina.jit
def add_kernel(x, y, out, size, BLOCK: tl.constexpr):
    # A tensor arrives as a pointer to its first element. A `tl.constexpr` parameter is a
    # compile-time value: each new one compiles the kernel again.
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    # The last tile may hang over the end. Memory is not touched where the mask is false.
    inside = offsets < size
    total = tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside)
    tl.store(out + offsets, total, mask=inside)


def add(x, y):
    out = torch.empty_like(x)
    block = 1024
    grid = (despina.cdiv(x.numel(), block),)
    add_kernel[grid](x, y, out, x.numel(), BLOCK=block)
    return out


if __name__ == "__main__":
    # The tensors' device chooses the back end.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = torch.randn(10_000, device=device), torch.randn(10_000, device=device)
    torch.testing.assert_close(add(x, y), x + y, rtol=0, atol=0)
    print(f"The sum matches PyTorch's on {device}.")
