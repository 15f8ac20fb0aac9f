"""Flash attention forward in fp8. The length is a multiple of 128.

Tensor cores take 8-bit operands only if they are dense along K, so the values are stored with
their tokens adjacent. PyTorch has no fp8 attention, so the vendors get the numbers in bfloat16.
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from harness.case import Case, Inputs, Rng, Sizes, Vendor, flops

from ._attention import BACKENDS, LOG2_E, attend, forward_flops, per_head, sdpa

TOLERANCE = 4e-2  # the probabilities are rounded to four bits


def _config(m: int, n: int, *, warps: int, stages: int) -> triton.Config:
    return triton.Config({"BLOCK_M": m, "BLOCK_N": n}, num_warps=warps, num_stages=stages)


@triton.autotune(
    configs=[
        _config(128, 128, warps=8, stages=3),
        _config(128, 64, warps=8, stages=4),
        _config(64, 128, warps=4, stages=3),
        _config(64, 64, warps=4, stages=3),
    ],
    key=["length"],
)
@triton.jit
def fp8_attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, length, scale,
    DIM: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(1).to(tl.int64) * length * DIM
    dim = tl.arange(0, DIM)
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    tile = row[:, None] * DIM + dim[None, :]
    q = tl.load(q_ptr + head + tile)
    acc = tl.zeros((BLOCK_M, DIM), tl.float32)
    total = tl.zeros((BLOCK_M,), tl.float32)
    peak = tl.full((BLOCK_M,), float("-inf"), tl.float32)
    for start in range(0, length, BLOCK_N):
        key = start + tl.arange(0, BLOCK_N)
        k = tl.load(k_ptr + head + (key[None, :] * DIM + dim[:, None]))
        scores = tl.dot(q, k)
        new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
        # The largest weight is 256, so that the small ones stay in the type's range.
        weights = tl.exp2(scores * scale - (new_peak - 8)[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        v = tl.load(v_ptr + head + (dim[None, :] * length + key[:, None]))
        acc = tl.dot(weights.to(v.dtype), v, acc * decay[:, None])
        peak = new_peak
    tl.store(out_ptr + head + tile, (acc / total[:, None]).to(out_ptr.dtype.element_ty))


def attention_fp8(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Return the attention output. `v` is [batch, head, dim, token]."""
    batch, heads, length, dim = q.shape
    out = torch.empty_like(q, dtype=torch.bfloat16 if q.itemsize == 1 else q.dtype)
    fp8_attention_kernel[lambda meta: (length // meta["BLOCK_M"], batch * heads)](
        q, k, v, out, length, LOG2_E * dim**-0.5, DIM=dim
    )
    return out


def _make(rng: Rng, batch: int, heads: int, length: int, dim: int) -> Inputs:
    draw = partial(rng.normal, batch, heads, dtype=torch.float8_e4m3fn)
    return draw(length, dim), draw(length, dim), draw(dim, length)


def _for_vendor(q: Tensor, k: Tensor, v: Tensor) -> Inputs:
    dtype = torch.bfloat16 if q.itemsize == 1 else q.dtype
    return q.to(dtype), k.to(dtype), v.to(dtype).mT.contiguous()


CASES = [
    Case(
        name="attention_fp8",
        group="fp8",
        sizes=Sizes(full=(4, 32, 4096, 128), cpu=(1, 12, 1024, 128), tiny=(1, 1, 512, 128)),
        make=_make,
        run=attention_fp8,
        reference=lambda q, k, v: per_head(attend, q, k, v.mT)[0],
        vendors=[
            Vendor(f"{vendor} bf16", partial(sdpa, backend), _for_vendor, device)
            for vendor, backend, device in BACKENDS
        ],
        work=lambda q, *_: flops(forward_flops(q, causal=False)),
        tolerance=TOLERANCE,
    )
]
