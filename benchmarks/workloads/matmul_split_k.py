"""A matmul with a small result, whose programs each add their part of K to it atomically."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from harness.case import FP16_TOLERANCE, Case, Inputs, Rng, Sizes, Vendor, flops

from ._common import tile_config

PARTS = 4


@triton.autotune(
    configs=[
        tile_config(128, 256, 64, warps=8, stages=3),
        tile_config(128, 128, 64, warps=8, stages=4),
        tile_config(128, 128, 64, warps=4, stages=3),
    ],
    key=["M", "N", "K"],
    reset_to_zero=["c_ptr"],
)
@triton.jit
def split_k_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, part,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """`part` is a multiple of `BLOCK_K`."""
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    col = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, part, BLOCK_K):
        k = tl.program_id(2) * part + start + tl.arange(0, BLOCK_K)
        a = tl.load(a_ptr + row * K + k[None, :], mask=row < M, other=0.0)
        b = tl.load(b_ptr + col * K + k[:, None], mask=col < N, other=0.0)
        acc = tl.dot(a, b, acc)
    tl.atomic_add(c_ptr + row * N + col, acc, mask=(row < M) & (col < N), sem="relaxed")


def matmul_split_k(a: Tensor, b: Tensor) -> Tensor:
    """Return a @ b.T in float32."""
    (m, k), n = a.shape, len(b)
    c = a.new_zeros(m, n, dtype=torch.float32)
    split_k_kernel[
        lambda meta: (triton.cdiv(m, meta["BLOCK_M"]), triton.cdiv(n, meta["BLOCK_N"]), PARTS)
    ](a, b, c, m, n, k, k // PARTS)
    return c


def _eager(a: Tensor, b: Tensor) -> Tensor:
    return a @ b.T


def _make(rng: Rng, m: int, n: int, k: int) -> Inputs:
    return rng.normal(m, k, dtype=torch.float16), rng.normal(n, k, dtype=torch.float16)


CASES = [
    Case(
        name="matmul_split_k",
        group="atomics",
        sizes=Sizes(full=(1024, 1024, 16384), cpu=(512, 512, 8192), tiny=(144, 80, 1024)),
        make=_make,
        run=matmul_split_k,
        reference=_eager,
        vendors=[Vendor("blas", _eager)],
        work=lambda a, b: flops(2 * a.numel() * len(b)),
        tolerance=FP16_TOLERANCE,
    )
]
