"""Flash attention forward with heads of 96. The length is a multiple of 128.

Triton's tiles are powers of two, so it gets tiles of 128 columns and masks. Despina gets 96.
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from harness.case import Case, Output, Sizes, Vendor, flops

from ._attention import BACKENDS, LOG2_E, TOLERANCE, attend, forward_flops, make_qkv, per_head, sdpa

HEAD = 96
TILE_WIDTH = triton.next_power_of_2(HEAD) if triton.__name__ == "triton" else HEAD


@triton.jit
def load_rows(base, row, DIM: tl.constexpr, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)[None, :]
    pointers = base + (row[:, None] * DIM + column)
    return tl.load(pointers) if WIDTH == DIM else tl.load(pointers, column < DIM, 0.0)


@triton.jit
def absorb_keys(
    state, q, row, k_ptr, v_ptr, first, last, scale,
    DIM: tl.constexpr, WIDTH: tl.constexpr, BLOCK_N: tl.constexpr, MASKED: tl.constexpr,
):  # fmt: skip
    """Fold keys [first, last) into the running softmax. `scale` includes log2(e)."""
    acc, total, peak = state
    key = tl.arange(0, BLOCK_N)
    for start in range(first, last, BLOCK_N):
        scores = tl.dot(q, load_rows(k_ptr + start * DIM, key, DIM, WIDTH).T)
        if MASKED:
            scores = tl.where(start + key[None, :] <= row[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        v = load_rows(v_ptr + start * DIM, key, DIM, WIDTH)
        acc = tl.dot(weights.to(v.dtype), v, acc * decay[:, None])
        peak = new_peak
    return acc, total, peak


@triton.jit
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, lse_ptr, length, scale, DIM: tl.constexpr, WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    top = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK_M  # longest causal rows first
    head_start = tl.program_id(1).to(tl.int64) * length
    k_ptr += head_start * DIM
    v_ptr += head_start * DIM
    row = top + tl.arange(0, BLOCK_M)
    q = load_rows(q_ptr + head_start * DIM, row, DIM, WIDTH)

    acc = tl.zeros((BLOCK_M, WIDTH), tl.float32)
    total = tl.zeros((BLOCK_M,), tl.float32)
    peak = tl.full((BLOCK_M,), float("-inf"), tl.float32)
    visible = top // BLOCK_N * BLOCK_N if CAUSAL else length
    acc, total, peak = absorb_keys(
        (acc, total, peak), q, row, k_ptr, v_ptr, 0, visible, scale, DIM, WIDTH, BLOCK_N, False
    )
    if CAUSAL:
        end = top + BLOCK_M
        acc, total, peak = absorb_keys(
            (acc, total, peak), q, row, k_ptr, v_ptr, visible, end, scale, DIM, WIDTH, BLOCK_N, True
        )
    out = (acc / total[:, None]).to(out_ptr.dtype.element_ty)
    column = tl.arange(0, WIDTH)[None, :]
    pointers = out_ptr + head_start * DIM + (row[:, None] * DIM + column)
    tl.store(pointers, out, None if WIDTH == DIM else column < DIM)
    tl.store(lse_ptr + head_start + row, peak + tl.log2(total))


def _config(m: int, n: int, *, warps: int, stages: int, **options: int) -> triton.Config:
    sizes = {"BLOCK_M": m, "BLOCK_N": n}
    return triton.Config(sizes, num_warps=warps, num_stages=stages, **options)


# The same choices as for heads of 128.
KERNEL = triton.autotune(
    [
        _config(128, 128, warps=8, stages=3),
        _config(128, 64, warps=8, stages=3),
        _config(128, 64, warps=8, stages=2, maxnreg=128),
        _config(64, 64, warps=4, stages=3),
    ],
    key=["length", "CAUSAL"],
)(attention_kernel)


def launch(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Output:
    """Return the attention output and each row's base-2 log-sum-exp."""
    batch, heads, length, dim = q.shape
    out, lse = torch.empty_like(q), q.new_empty(batch, heads, length, dtype=torch.float32)
    KERNEL[lambda meta: (length // meta["BLOCK_M"], batch * heads)](
        q, k, v, out, lse, length, LOG2_E * dim**-0.5, DIM=dim, WIDTH=TILE_WIDTH, CAUSAL=causal
    )
    return out, lse


def _case(name: str, causal: bool) -> Case:
    return Case(
        name=name,
        group="extents",
        sizes=Sizes(full=(4, 32, 4096, HEAD), cpu=(1, 12, 1024, HEAD), tiny=(1, 1, 512, HEAD)),
        make=make_qkv,
        run=partial(launch, causal=causal),
        reference=partial(per_head, partial(attend, causal=causal)),
        vendors=[
            Vendor(vendor, partial(sdpa, backend, causal=causal), device=device)
            for vendor, backend, device in BACKENDS
        ],
        work=lambda q, *_: flops(forward_flops(q, causal)),
        tolerance=TOLERANCE,
    )


CASES = [_case("attention_d96", causal=False), _case("attention_d96_causal", causal=True)]
