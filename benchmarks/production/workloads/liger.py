"""Liger-Kernel, forward and backward. Many of its kernels overwrite their inputs."""

from __future__ import annotations

import torch

from workloads.common import Size, Step, integers, normal, routing, training, workload


@workload("liger.norms", 10)
def norms(size: Size) -> Step:
    from liger_kernel import ops

    def forward(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x, residual, weight, bias = inputs
        x, residual = ops.LigerFusedAddRMSNormFunction.apply(x, residual, weight, 1e-6)
        x = ops.LigerRMSNormFunction.apply(x, weight, 1e-6, 1.0, "gemma", False)
        return ops.LigerLayerNormFunction.apply(x, weight, bias, 1e-6), residual

    x, residual = (normal(size(8192, 16), 4096) for _ in range(2))
    return training(forward, x, residual, normal(4096), normal(4096))


@workload("liger.rope_glu", 10)
def rope_and_gates(size: Size) -> Step:
    from liger_kernel import ops

    tokens = size(2048, 8)
    angles = normal(1, tokens, 128)
    cos, sin = angles.cos(), angles.sin()

    def forward(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        q, k, a, b = (each.clone() for each in inputs)
        rotated = ops.LigerRopeFunction.apply(q.transpose(1, 2), k.transpose(1, 2), cos, sin)
        gated = ops.LigerSiLUMulFunction.apply(a.clone(), b.clone())
        return *rotated, gated, ops.LigerGELUMulFunction.apply(a, b)

    q, k = (normal(2, tokens, heads, 128) for heads in (32, 8))
    return training(forward, q, k, normal(tokens, 14336), normal(tokens, 14336))


@workload("liger.losses", 15)
def losses(size: Size) -> Step:
    from liger_kernel import ops

    tokens, words = size(1024, 8), 128256
    labels = integers(0, words, tokens, dtype=torch.int64)
    student, teacher = (
        normal(tokens // 4, words, dtype=torch.float32).log_softmax(-1) for _ in range(2)
    )

    def forward(logits: torch.Tensor, student: torch.Tensor) -> tuple[torch.Tensor, ...]:
        entropy = ops.LigerCrossEntropyFunction.apply(logits.clone(), labels, None)[0]
        return entropy, ops.LigerJSDFunction.apply(student, teacher)

    return training(forward, normal(tokens, words), student)


@workload("liger.moe", 70)
def experts(size: Size) -> Step:
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    tokens, count, hidden, inner = size(4096, 32), size(32, 8), size(2048, 256), size(768, 128)
    gates, choices = routing(tokens, count, 4)
    up, down = (
        normal(count, 2 * inner, hidden, scale=0.02),
        normal(count, hidden, inner, scale=0.02),
    )

    def forward(*inputs: torch.Tensor) -> torch.Tensor:
        *main, weights = inputs
        return LigerFusedMoEFunction.apply(*main, choices, weights)

    return training(forward, normal(tokens, hidden), up, down, gates.bfloat16())
