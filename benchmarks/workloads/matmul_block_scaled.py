"""An fp8 matmul with a scale for each 128 activations of a row, and each 128 by 128 weights."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from harness.case import BF16_TOLERANCE, Case, Inputs, Rng, Sizes, Vendor, flops

from ._common import grouped_tile, tile_config

SCALED = 128


@triton.autotune(
    configs=[
        tile_config(128, 128, SCALED, warps=8, stages=4),
        tile_config(128, 128, SCALED, warps=8, stages=6),
        tile_config(64, 128, SCALED, warps=4, stages=4),
        tile_config(64, 128, SCALED, warps=4, stages=3),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def block_scaled_kernel(
    a_ptr, b_ptr, a_scale_ptr, b_scale_ptr, c_ptr, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """N and K are multiples of 128. The scales are [K / 128, M] and [N / 128, K / 128]."""
    tile_m, tile_n = grouped_tile(tl.program_id(0), tl.cdiv(M, BLOCK_M), N // BLOCK_N, 8)
    row = tile_m * BLOCK_M + tl.arange(0, BLOCK_M)
    col = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)
    steps = K // BLOCK_K
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(steps):
        k = step * BLOCK_K + tl.arange(0, BLOCK_K)
        a = tl.load(a_ptr + row[:, None] * K + k[None, :], mask=row[:, None] < M, other=0.0)
        b = tl.load(b_ptr + col[None, :] * K + k[:, None])
        a_scale = tl.load(a_scale_ptr + step * M + row, mask=row < M, other=0.0)
        b_scale = tl.load(b_scale_ptr + tile_n * steps + step)
        acc += tl.dot(a, b) * (a_scale * b_scale)[:, None]
    c = acc.to(c_ptr.dtype.element_ty)
    tl.store(c_ptr + row[:, None] * N + col[None, :], c, mask=row[:, None] < M)


def matmul_block_scaled(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    """Return a @ b.T, each with its scales applied."""
    (m, k), n = a.shape, len(b)
    c = a.new_empty(m, n, dtype=torch.bfloat16 if a.itemsize == 1 else a.dtype)
    block_scaled_kernel[lambda meta: (triton.cdiv(m, meta["BLOCK_M"]) * (n // meta["BLOCK_N"]),)](
        a, b, a_scale, b_scale, c, m, n, k
    )
    return c


def _eager(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    a = a * a_scale.T.repeat_interleave(SCALED, 1)
    b = b * b_scale.repeat_interleave(SCALED, 0).repeat_interleave(SCALED, 1)
    return a @ b.T


def _cublas(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return torch._scaled_mm(a, b.T, a_scale.T, b_scale.T, out_dtype=torch.bfloat16)


def _make(rng: Rng, m: int, n: int, k: int) -> Inputs:
    a, b = (rng.normal(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
    scales = rng.normal(k // SCALED, m, std=0.3), rng.normal(n // SCALED, k // SCALED, std=0.3)
    return a, b, *(scale.exp() for scale in scales)


CASES = [
    Case(
        name="matmul_block_scaled",
        group="fp8",
        sizes=Sizes(full=(4096, 7168, 8192), cpu=(1024, 1024, 2048), tiny=(144, 128, 896)),
        make=_make,
        run=matmul_block_scaled,
        reference=_eager,
        vendors=[Vendor("cublas", _cublas, device="cuda"), Vendor("eager", _eager, device="cpu")],
        work=lambda a, b, *_: flops(2 * a.numel() * len(b)),
        tolerance=BF16_TOLERANCE,
    )
]
