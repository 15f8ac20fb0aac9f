"""Add two vectors: programs, tiles and masks.

A launch starts one program for each point of a grid. A program works on tiles, which are small
arrays whose shapes are known at compile time, and the compiler spreads them over a GPU's
threads or a CPU's vector lanes.
"""

import torch

import despina
import despina.language as tl
from common import DEVICE, GB_PER_SECOND, ON_GPU, benchmark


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


def contenders(size):
    x, y = torch.randn(2, size, device=DEVICE)
    yield "Despina", lambda: add(x, y)
    yield "PyTorch", lambda: x + y


if __name__ == "__main__":
    # The tensors' device chooses where the kernel runs: nothing else here knows of a GPU.
    x, y = torch.randn(10_000, device=DEVICE), torch.randn(10_000, device=DEVICE)
    torch.testing.assert_close(add(x, y), x + y, rtol=0, atol=0)
    print(f"The sum matches PyTorch's on {DEVICE}.")

    # Twelve bytes move for each addition, so memory sets the pace, and long vectors should tie.
    benchmark(
        "vector-add",
        contenders,
        axis="elements",
        sizes=[4**power for power in (range(8, 14) if ON_GPU else range(7, 12))],
        work=lambda size: 12 * size,
        unit=GB_PER_SECOND,
    )
