"""Mixtures of experts from vLLM, and from Triton's own `triton_kernels`."""

from __future__ import annotations

from typing import Any

import torch

from workloads.common import Size, Step, integers, listed, normal, routing, uniform, workload, zeros

FP8 = torch.float8_e4m3fn
GROUP = 128
# One rank's share of each model: experts, those chosen, hidden size and intermediate size.
MIXTRAL = 8, 2, 4096, 1792
QWEN = 128, 8, 2048, 384
DEEPSEEK = 256, 8, 7168, 128
GPT_OSS = 32, 4, 3072, 1536


def _blocks(choices: torch.Tensor, experts: int, block: int) -> list[torch.Tensor]:
    """Sorts tokens into padded blocks of one expert, which vLLM does with a CUDA kernel."""
    flat = choices.flatten().tolist()
    members: list[list[int]] = [[] for _ in range(experts)]
    for place, expert in enumerate(flat):
        members[expert].append(place)
    order: list[int] = []
    owners: list[int] = []
    for expert, places in enumerate(members):
        order += places + [len(flat)] * (-len(places) % block)
        owners += [expert] * -(-len(places) // block)
    room = len(flat) + experts * (block - 1)
    return [
        listed(order + [len(flat)] * (room - len(order))),
        listed(owners + [-1] * (-(-room // block) - len(owners))),
        listed([len(order)]),
    ]


@workload("vllm.moe_bf16_prefill", model=MIXTRAL, tokens=4096)
@workload("vllm.moe_bf16_decode", model=QWEN, tokens=64)
@workload("vllm.moe_fp8_prefill", model=DEEPSEEK, tokens=2048, kind="fp8_w8a8")
@workload("vllm.moe_fp8_decode", model=DEEPSEEK, tokens=64, kind="fp8_w8a8")
@workload("vllm.moe_int4", model=QWEN, tokens=512, kind="int4_w4a16")
def fused_moe(size: Size, model: tuple[int, ...], tokens: int, kind: str | None = None) -> Step:
    """Both matmuls, with the config that vLLM picks for the real sizes."""
    import triton.language as tl
    import vllm.model_executor.layers.fused_moe.fused_moe as library

    experts, chosen, hidden, inner = model
    is_fp8, is_int4 = kind == "fp8_w8a8", kind == "int4_w4a16"
    block = [GROUP, GROUP] if is_fp8 else [0, GROUP] if is_int4 else None
    shapes = (experts, 2 * inner, hidden), (experts, hidden, inner // (1 + is_int4))
    config = library.try_get_optimal_moe_config(*shapes, chosen, kind, tokens, block)
    experts, tokens = size(experts, 8), size(tokens, 16)
    hidden, inner = size(hidden, 256), size(inner, 128)
    gates, choices = routing(tokens, experts, chosen)
    blocks = _blocks(choices, experts, config["BLOCK_SIZE_M"])

    def matmul(rows: int, n: int, k: int, is_second: bool) -> Step:
        a, out = normal(rows, k, dtype=FP8 if is_fp8 else torch.bfloat16), zeros(tokens, chosen, n)
        rest = gates, *blocks, is_second, 1 if is_second else chosen, config, tl.bfloat16
        if is_int4:
            b = integers(0, 256, experts, n, k // 2, dtype=torch.uint8)
            steps = uniform(0.005, 0.01, experts, n, k // GROUP, dtype=a.dtype)
            arguments = a, b, out, steps, None, *rest, False, True, block
            return lambda: (library.invoke_fused_moe_wna16_triton_kernel(*arguments), out)
        b = normal(experts, n, k, dtype=a.dtype)
        scales: list[Any] = [None, None]
        if is_fp8:
            scales = [
                uniform(0.5, 1, *lead, k // GROUP) for lead in ([rows], [experts, n // GROUP])
            ]
        arguments = a, b, out, *scales, *rest, is_fp8, False, False, False, False, block
        return lambda: (library.invoke_fused_moe_triton_kernel(*arguments), out)

    up, down = (
        matmul(tokens, 2 * inner, hidden, False),
        matmul(tokens * chosen, hidden, inner, True),
    )
    return lambda: (up(), down())


@workload("triton_kernels.bf16", 25, tokens=2048, is_mxfp4=False)
@workload("triton_kernels.mxfp4_prefill", 30, tokens=2048, is_mxfp4=True)
@workload("triton_kernels.mxfp4_decode", 30, tokens=64, is_mxfp4=True)
def gathered_matmuls(size: Size, tokens: int, is_mxfp4: bool) -> Step:
    """The routing and experts of gpt-oss."""
    from triton_kernels import matmul_ogs as ogs
    from triton_kernels import swiglu, tensor, topk
    from triton_kernels.tensor_details import layout

    experts, chosen, hidden, inner = GPT_OSS
    tokens, hidden, inner = size(tokens, 32), size(hidden, 256), size(inner, 256)
    ogs.update_opt_flags_constraints({"split_k": 1})
    # Only the persistent kernel reads the layout that Blackwell's scales are given.
    if is_mxfp4 and torch.cuda.get_device_capability()[0] >= 10:
        ogs.update_opt_flags_constraints({"is_persistent": True})

    def layer(n: int, k: int) -> tuple[Any, torch.Tensor, Any]:
        bias = normal(experts, n, dtype=torch.float32)
        if not is_mxfp4:
            return normal(experts, n, k, scale=0.02).mT, bias, ogs.PrecisionConfig()
        values = integers(0, 256, experts, n, k // 2, dtype=torch.uint8).mT
        exponents = integers(118, 122, experts, n, k // 32, dtype=torch.uint8).mT
        kind, options = layout.make_default_matmul_mxfp4_w_layout(mx_axis=1)
        packed = tensor.convert_layout(
            tensor.wrap_torch_tensor(values, tensor.FP4), kind, **options
        )
        kind, options = layout.make_default_matmul_mxfp4_w_scale_layout(mx_axis=1, num_warps=8)
        scales = tensor.convert_layout(tensor.wrap_torch_tensor(exponents), kind, **options)
        return packed, bias, ogs.PrecisionConfig(weight_scale=scales)

    x, logits = normal(tokens, hidden), normal(tokens, experts)
    *up, up_precision = layer(2 * inner, hidden)
    *down, down_precision = layer(hidden, inner)
    specs = ogs.FnSpecs("swiglu", swiglu.swiglu_fn, ("alpha", "limit"), reduction_n=2)
    activation = ogs.FusedActivation(specs, (1.702, 7.0))

    def step() -> Any:
        best = topk.topk(logits, chosen)
        facts = best.mask_metadata
        by_token, by_expert = facts.row_sorted_indx, facts.col_sorted_indx
        slices = tensor.make_ragged_tensor_metadata(facts.col_sum, tokens * chosen)
        gates = best.vals.flatten()[by_expert]
        routes = ogs.RoutingData(gates, slices.slice_sizes, experts, chosen, slices)
        gather, scatter = ogs.GatherIndx(by_expert, by_token), ogs.ScatterIndx(by_token, by_expert)
        y = ogs.matmul_ogs(x, *up, routes, gather, None, up_precision, fused_activation=activation)
        return ogs.matmul_ogs(y, *down, routes, None, scatter, down_precision, gammas=gates)

    return step
