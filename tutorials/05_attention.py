"""Causal attention: two matmuls in one loop, and a softmax that is never stored.

Attention is `softmax(q @ k.T / sqrt(dim)) @ v`, whose scores grow with the square of the length.
A program here holds a block of queries and visits the keys a block at a time, as FlashAttention
does, so the scores stay on chip.

A softmax needs its row's largest score, which is known only at the end. So the kernel works
relative to the largest one so far, and shrinks its sums whenever a larger one turns up.
"""

import math

import torch
from torch.nn.functional import scaled_dot_product_attention

import despina
import despina.language as tl
from common import DEVICE, FAST_FLOAT, FLOP_PER_SECOND, ON_GPU, benchmark


@despina.jit
def absorb(state, scores, values, scale):
    """Add one block of keys to each query's largest score, total weight and weighted values."""
    peak, mass, mix = state
    new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
    weights = tl.exp2(scores * scale - new_peak[:, None])
    shrink = tl.exp2(peak - new_peak)
    mass = mass * shrink + tl.sum(weights, axis=1)
    # The third operand of `tl.dot` is added to the product.
    mix = tl.dot(weights.to(values.dtype), values, mix * shrink[:, None])
    return new_peak, mass, mix


@despina.jit
def attention_kernel(
    q, k, v, out, length, scale, DIM: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr
):
    # The last queries see the most keys. Starting with them leaves short programs for the end.
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * QUERIES
    query = first + tl.arange(0, QUERIES)[:, None]
    head = tl.program_id(1) * length * DIM + tl.arange(0, DIM)[None, :]
    queries = tl.load(q + head + query * DIM, mask=query < length, other=0.0)

    # A loop can carry a tuple.
    state = (
        tl.full((QUERIES,), float("-inf"), tl.float32),
        tl.zeros((QUERIES,), tl.float32),
        tl.zeros((QUERIES, DIM), tl.float32),
    )
    # Every query of the block sees the keys before `first`, so this loop needs no mask.
    for start in range(0, first, KEYS):
        element = head + (start + tl.arange(0, KEYS)[:, None]) * DIM
        scores = tl.dot(queries, tl.trans(tl.load(k + element)))
        state = absorb(state, scores, tl.load(v + element), scale)
    # On the diagonal, later keys are hidden. Blocks beyond it are never visited.
    for start in range(first, first + QUERIES, KEYS):
        key = start + tl.arange(0, KEYS)
        element, inside = head + key[:, None] * DIM, key[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + element, inside, 0.0)))
        scores = tl.where(key[None, :] <= query, scores, float("-inf"))
        state = absorb(state, scores, tl.load(v + element, inside, 0.0), scale)

    _, mass, mix = state
    tl.store(out + head + query * DIM, mix / mass[:, None], mask=query < length)


def attention(q, k, v):
    """Attend within tensors of [batch, head, token, feature]."""
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, heads, length, dim = q.shape
    out = torch.empty_like(q)
    scale = math.log2(math.e) / math.sqrt(dim)  # base 2 is the one that hardware exponentiates in
    grid = (despina.cdiv(length, 128), batch * heads)
    # KEYS must divide QUERIES, for the two loops to meet.
    attention_kernel[grid](q, k, v, out, length, scale, dim, QUERIES=128, KEYS=64, num_warps=8)
    return out


HEADS, DIM = (64, 128) if ON_GPU else (4, 64)


def contenders(length):
    q, k, v = torch.randn(3, 1, HEADS, length, DIM, device=DEVICE, dtype=FAST_FLOAT)
    yield "Despina", lambda: attention(q, k, v)
    yield "PyTorch", lambda: scaled_dot_product_attention(q, k, v, is_causal=True)


if __name__ == "__main__":
    q, k, v = torch.randn(3, 1, 2, 300, 64, device=DEVICE).half()
    expected = scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    torch.testing.assert_close(attention(q, k, v).double(), expected, rtol=2e-3, atol=2e-3)
    print(f"The attention matches PyTorch's on {DEVICE}.")

    # Two matmuls of 2 * length * length * DIM operations each, of which the mask spares half.
    benchmark(
        "attention",
        contenders,
        axis="tokens",
        sizes=[1024, 2048, 4096, 8192] if ON_GPU else [256, 512, 1024],
        work=lambda length: 2 * HEADS * length * length * DIM,
        unit=FLOP_PER_SECOND,
    )
