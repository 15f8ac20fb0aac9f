"""One layer of a transformer, for the next token of each of 16 sequences.

It has the shapes of Qwen3-0.6B. Nothing here asks for launches to overlap.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

BATCH, HIDDEN, INNER, HEADS, KV_HEADS, DIM = 16, 1024, 3072, 16, 8, 128
EPSILON = 1e-6


class Layer(NamedTuple):
    """Weights are [output, input], and the caches [sequence, head, token, dim]."""

    attention_norm: Tensor
    qkv: Tensor
    keys: Tensor
    values: Tensor
    output: Tensor
    mlp_norm: Tensor
    gate: Tensor
    up: Tensor
    down: Tensor


@triton.jit
def norm_kernel(x_ptr, weight_ptr, out_ptr, EPSILON: tl.constexpr, N: tl.constexpr):
    column = tl.arange(0, N)
    x = tl.load(x_ptr + tl.program_id(0) * N + column).to(tl.float32)
    normed = x * tl.rsqrt(tl.sum(x * x) / N + EPSILON) * tl.load(weight_ptr + column)
    tl.store(out_ptr + tl.program_id(0) * N + column, normed)


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_N": n, "BLOCK_K": k}, num_warps=warps, num_stages=stages)
        for n, k, warps, stages in ((16, 256, 2, 6), (16, 512, 4, 4), (32, 256, 4, 4))
    ],
    key=["N", "K"],
)
@triton.jit
def project_kernel(
    x_ptr, weight_ptr, gate_ptr, residual_ptr, out_ptr, N, K,
    M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    row = tl.arange(0, M)[:, None]
    column = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros((M, BLOCK_N), tl.float32)
    gate = tl.zeros((M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + row * K + k[None, :])
        acc = tl.dot(x, tl.load(weight_ptr + column * K + k[:, None]), acc)
        if gate_ptr is not None:
            gate = tl.dot(x, tl.load(gate_ptr + column * K + k[:, None]), gate)
    if gate_ptr is not None:
        acc *= gate * tl.sigmoid(gate)
    if residual_ptr is not None:
        acc += tl.load(residual_ptr + row * N + column)
    tl.store(out_ptr + row * N + column, acc)


@triton.jit
def rotate_kernel(
    qkv_ptr, position_ptr, angle_ptr, q_ptr, keys_ptr, values_ptr, capacity,
    GROUP: tl.constexpr, DIM: tl.constexpr,
):  # fmt: skip
    """Rotate one head's key and its queries, and append the key and the value to the caches."""
    head = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    position = tl.load(position_ptr + tl.program_id(0))
    half = tl.arange(0, DIM // 2)
    cos = tl.load(angle_ptr + position * DIM + half)
    sin = tl.load(angle_ptr + position * DIM + DIM // 2 + half)
    slot = (head * capacity + position) * DIM
    for part in tl.static_range(GROUP + 2):
        source = qkv_ptr + (head * (GROUP + 2) + part) * DIM + half
        low, high = tl.load(source).to(tl.float32), tl.load(source + DIM // 2).to(tl.float32)
        if part <= GROUP:
            low, high = low * cos - high * sin, high * cos + low * sin
        if part < GROUP:
            target = q_ptr + (head * GROUP + part) * DIM
        else:
            target = (keys_ptr if part == GROUP else values_ptr) + slot
        tl.store(target + half, low)
        tl.store(target + DIM // 2 + half, high)


@triton.autotune(
    configs=[triton.Config({"BLOCK": n}, num_stages=stages) for n, stages in ((64, 4), (128, 3))],
    key=["capacity"],
)
@triton.jit
def attend_kernel(
    q_ptr, keys_ptr, values_ptr, position_ptr, out_ptr, capacity, scale,
    GROUP: tl.constexpr, DIM: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    length = tl.load(position_ptr + tl.program_id(0)) + 1
    member, dim = tl.arange(0, 16)[:, None], tl.arange(0, DIM)[None, :]
    tile = (head * GROUP + member) * DIM + dim
    q = tl.load(q_ptr + tile, mask=member < GROUP, other=0.0)
    acc = tl.zeros((16, DIM), tl.float32)
    total = tl.zeros((16,), tl.float32)
    peak = tl.full((16,), float("-inf"), tl.float32)
    for start in range(0, length, BLOCK):
        token = start + tl.arange(0, BLOCK)
        cached, is_known = (head * capacity + token[:, None]) * DIM + dim, token < length
        k = tl.load(keys_ptr + cached, mask=is_known[:, None], other=0.0)
        v = tl.load(values_ptr + cached, mask=is_known[:, None], other=0.0)
        scores = tl.where(is_known[None, :], tl.dot(q, k.T) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        acc = tl.dot(weights.to(v.dtype), v, acc * decay[:, None])
        peak = new_peak
    tl.store(out_ptr + tile, acc / total[:, None], mask=member < GROUP)


def _norm(x: Tensor, weight: Tensor) -> Tensor:
    out = torch.empty_like(x)
    norm_kernel[(len(x),)](x, weight, out, EPSILON, HIDDEN)
    return out


def _project(
    x: Tensor, weight: Tensor, gate: Tensor | None = None, residual: Tensor | None = None
) -> Tensor:
    n, k = weight.shape
    out = x.new_empty(BATCH, n)
    project_kernel[lambda meta: (n // meta["BLOCK_N"],)](
        x, weight, gate, residual, out, n, k, M=BATCH
    )
    return out


def _rotate(qkv: Tensor, layer: Layer, positions: Tensor, angles: Tensor) -> Tensor:
    q = qkv.new_empty(BATCH, HEADS * DIM)
    caches = layer.keys, layer.values, layer.keys.shape[2]
    rotate_kernel[BATCH, KV_HEADS](
        qkv, positions, angles, q, *caches, HEADS // KV_HEADS, DIM, num_warps=1
    )
    return q


def _attend(q: Tensor, layer: Layer, positions: Tensor) -> Tensor:
    out, capacity = torch.empty_like(q), layer.keys.shape[2]
    attend_kernel[BATCH, KV_HEADS](
        q, layer.keys, layer.values, positions, out, capacity, DIM**-0.5, HEADS // KV_HEADS, DIM
    )
    return out


def run_layer(
    x: Tensor, layer: Layer, positions: Tensor, angles: Tensor, call: Callable[..., Tensor]
) -> Tensor:
    """Launch eight kernels, each through `call(name, function, *arguments)`."""
    normed = call("norm", _norm, x, layer.attention_norm)
    qkv = call("qkv", _project, normed, layer.qkv)
    q = call("rotate", _rotate, qkv, layer, positions, angles)
    mixed = call("attend", _attend, q, layer, positions)
    x = call("output", _project, mixed, layer.output, None, x)
    normed = call("norm", _norm, x, layer.mlp_norm)
    inner = call("gate and up", _project, normed, layer.up, layer.gate)
    return call("down", _project, inner, layer.down, None, x)
