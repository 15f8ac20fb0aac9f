"""Beyond Triton: tiles of any size, slices, and loops that stop early.

Despina accepts kernels that Triton refuses. Each kernel here uses some of that, and would need
padding, masks or flags without it. The price is that these kernels no longer run under Triton.
"""

import torch

import despina
import despina.language as tl
from common import DEVICE, GB_PER_SECOND, ON_GPU, benchmark


@despina.jit
def rotary_kernel(x, out, HEADS: tl.constexpr, DIM: tl.constexpr):
    """Normalise each head of one token, and turn it by angles that depend on the position."""
    # A tile may be 12 by 96. Whatever padding the hardware needs, `tl.sum` never sees it.
    token = tl.program_id(0)
    # An offset past 2**31 needs no cast: for a tensor that large, it is computed in 64 bits.
    heads = (token * HEADS + tl.arange(0, HEADS)[:, None]) * DIM
    tile = tl.load(x + heads + tl.arange(0, DIM))
    tile *= tl.rsqrt(tl.sum(tile**2, axis=1, keep_dims=True) / DIM)

    # Slices work as in NumPy, steps and negative bounds too.
    low, high = tile[:, : DIM // 2], tile[:, DIM // 2 :]
    pair = tl.arange(0, DIM // 2)
    angle = token * tl.exp2(pair * (-26.0 / DIM))
    cos, sin = tl.cos(angle), tl.sin(angle)
    tl.store(out + heads + pair, low * cos - high * sin)
    tl.store(out + heads + DIM // 2 + pair, high * cos + low * sin)


def rotary(x):
    tokens, heads, dim = x.shape
    out = x.new_empty(x.shape)
    rotary_kernel[(tokens,)](x.contiguous(), out, heads, dim)
    return out


def torch_rotary(x):
    tokens, _, dim = x.shape
    low, high = (x * x.square().mean(dim=2, keepdim=True).rsqrt()).chunk(2, dim=2)
    rates = torch.exp2(torch.arange(dim // 2, device=x.device) * (-26.0 / dim))
    angle = torch.arange(tokens, device=x.device)[:, None, None] * rates
    cos, sin = angle.cos(), angle.sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=2)


@despina.jit
def reach_kernel(weights, out, width, goal, BLOCK: tl.constexpr):
    """Find where the running sum of a row first reaches `goal`, as a sampler does, or else -1."""
    row = tl.program_id(0)
    total, found = 0, -1
    for start in range(0, width, BLOCK):
        column = start + tl.arange(0, BLOCK)
        # A masked load without `other` gives zeros.
        block = tl.load(weights + row * width + column, mask=column < width)
        # The combine function may be a lambda.
        sums = total + tl.associative_scan(block, 0, lambda a, b: a + b)
        # An index picks one element. It may also be a scalar that is known only at run time.
        total = sums[-1]
        if total >= goal:
            found = start + tl.sum(tl.where(sums < goal, 1, 0))
            # The rest of the row is not needed. `continue` and `return` work as well.
            break
    tl.store(out + row, found)


def reach(weights, goal):
    height, width = weights.shape
    out = weights.new_empty(height, dtype=torch.int64)
    reach_kernel[(height,)](weights.contiguous(), out, width, goal, BLOCK=100)
    return out


HEADS, DIM = 12, 96


def contenders(tokens):
    x = torch.randn(tokens, HEADS, DIM, device=DEVICE)
    yield "Despina", lambda: rotary(x)
    yield "PyTorch", lambda: torch_rotary(x)


if __name__ == "__main__":
    x = torch.randn(20, HEADS, DIM, device=DEVICE)
    torch.testing.assert_close(rotary(x), torch_rotary(x), rtol=1e-4, atol=1e-4)
    print(f"The rotary embedding matches PyTorch's on {DEVICE}.")

    weights = torch.randint(100, (16, 750), device=DEVICE, dtype=torch.int32)
    weights[3] = 1  # this row never gets there
    reached = weights.cumsum(dim=1) >= 20_000
    expected = torch.where(reached.any(dim=1), reached.int().argmax(dim=1), -1)
    torch.testing.assert_close(reach(weights, 20_000), expected)
    print(f"The search matches PyTorch's on {DEVICE}.")

    benchmark(
        "beyond-triton",
        contenders,
        axis="tokens",
        sizes=[4096, 16384, 65536] if ON_GPU else [256, 1024, 4096],
        work=lambda tokens: 8 * tokens * HEADS * DIM,
        unit=GB_PER_SECOND,
    )
