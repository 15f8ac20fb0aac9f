"""Fused attention, which visits the keys a block at a time and never stores the scores."""

import math

import torch

import despina
import despina.language as tl

QUERIES_PER_PROGRAM = 128
KEYS_PER_STEP = 64


@despina.jit
def attention_kernel(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, length: tl.tensor, scale: tl.tensor,
    DIM: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    head = tl.program_id(1) * length * DIM
    feature = tl.arange(0, DIM)[None, :]
    query = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    queries = tl.load(q + head + query * DIM + feature)

    # `mass` and `mix` are relative to the largest score so far, and shrink when that grows.
    peak = tl.full((QUERIES,), float("-inf"), tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    mix = tl.zeros((QUERIES, DIM), tl.float32)
    for start in tl.range(0, length, KEYS):
        offsets = head + (start + tl.arange(0, KEYS)[:, None]) * DIM + feature
        scores = tl.dot(queries, tl.trans(tl.load(k + offsets)))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        mass = mass * shrink + tl.sum(weights, axis=1)
        values = tl.load(v + offsets)
        mix = tl.dot(weights.to(values.dtype), values, mix * shrink[:, None])
        peak = new_peak
    tl.store(out + head + query * DIM + feature, mix / mass[:, None])


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Attend within contiguous [batch, head, token, feature] tensors of whole blocks of tokens."""
    batch, heads, length, dim = q.shape
    out = torch.empty_like(q)
    scale = math.log2(math.e) / math.sqrt(dim)  # the kernel exponentiates in base 2
    attention_kernel[(length // QUERIES_PER_PROGRAM, batch * heads)](
        q, k, v, out, length, scale, dim, QUERIES_PER_PROGRAM, KEYS_PER_STEP, num_warps=8
    )
    return out
