"""Three kernels, each with one line made slow on purpose. It takes a device and a row count."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, WIDTH: tl.constexpr):
    offsets = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + offsets)
    row = tl.sin(tl.cos(tl.sin(tl.cos(tl.sin(tl.cos(tl.sin(tl.cos(row))))))))  # slow
    weights = tl.exp(row - tl.max(row))
    tl.store(out + offsets, weights / tl.sum(weights))


@triton.jit
def add_shuffled(x, y, out, n, WIDTH: tl.constexpr):
    offsets = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    near = tl.load(x + offsets)
    far = tl.load(y + ((offsets * 1031) & (n - 1)))  # slow
    total = near + far
    tl.store(out + offsets, total)


@triton.jit
def multiply(a, b, out, K: tl.constexpr, BLOCK: tl.constexpr):
    rows, span = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for k in range(0, K, BLOCK):
        left = tl.load(a + rows[:, None] * K + k + span[None, :])
        right = tl.load(b + (k + span[:, None]) * BLOCK + span[None, :])
        total = tl.dot(left, right, total)
        total += tl.sin(tl.cos(tl.sin(tl.cos(tl.sin(tl.cos(total)))))) * 1e-30  # slow
    tl.atomic_add(out + rows[:, None] * BLOCK + span[None, :], total, sem="relaxed")


device, rows = sys.argv[1], int(sys.argv[2])
x, y = torch.rand(2, rows, 256, device=device)
out, product = torch.empty_like(x), torch.zeros(rows, 64, device=device)
a, b = x.half(), torch.rand(256, 64, device=device).half()
for _ in range(3):
    softmax[(rows,)](x, out, WIDTH=256)
    add_shuffled[(rows,)](x, y, out, x.numel(), WIDTH=256)
    multiply[(rows // 64,)](a, b, product, K=256, BLOCK=64)
# It holds three products only if the profiler's own runs have left no trace.
torch.testing.assert_close(product, 3 * a.float() @ b.float(), rtol=1e-3, atol=1e-3)
