"""Attention, LoRA and sampling from vLLM."""

from __future__ import annotations

import torch

from workloads.common import (
    Size,
    Step,
    integers,
    listed,
    normal,
    ragged,
    shuffled,
    starts,
    uniform,
    workload,
    zeros,
)

FULL = torch.float32
HEADS, KV_HEADS, WIDTH = 32, 8, 128  # Llama 3 8B
LATENT, ROTARY = 512, 64  # DeepSeek V3
PAGE = 16


def _page_table(lengths: list[int]) -> torch.Tensor:
    """Scatters the sequences over a cache of as many pages as the table has entries."""
    pages = -(-max(lengths) // PAGE)
    return shuffled(len(lengths) * pages).view(len(lengths), pages)


@workload("vllm.unified_prefill", batch=4, new=1024, old=2048)
@workload("vllm.unified_decode", batch=64, new=1, old=2048)
@workload("vllm.unified_split_fp8", batch=8, new=1, old=16384, cache=torch.float8_e4m3fn)
def unified_attention(
    size: Size, batch: int, new: int, old: int, cache: torch.dtype = torch.bfloat16
) -> Step:
    from vllm.v1.attention.ops.triton_unified_attention import unified_attention
    from vllm.v1.kv_cache_interface import KVQuantMode

    batch, segments = size(batch, 2), 16
    queries = ragged(batch, size(new, 24)) if new > 1 else [1] * batch
    lengths = [a + b for a, b in zip(queries, ragged(batch, size(old, 64)), strict=False)]
    table = _page_table(lengths)
    q = normal(sum(queries), HEADS, WIDTH)
    k, v = normal(table.numel(), 2, PAGE, KV_HEADS, WIDTH, dtype=cache).unbind(1)
    out, one = torch.zeros_like(q), uniform(1, 1, 1).expand(batch, KV_HEADS)
    arguments = {
        "cu_seqlens_q": starts(queries),
        "max_seqlen_q": max(queries),
        "seqused_k": listed(lengths),
        "max_seqlen_k": max(lengths),
        "softmax_scale": WIDTH**-0.5,
        "causal": True,
        "window_size": (-1, -1),
        "block_table": table,
        "softcap": 0,
        "q_descale": None,
        "k_descale": one,
        "v_descale": one,
        "seq_threshold_3D": 16,
        "num_par_softmax_segments": segments,
        "softmax_segm_output": zeros(16, HEADS, segments, WIDTH, dtype=FULL),
        "softmax_segm_max": zeros(16, HEADS, segments, dtype=FULL),
        "softmax_segm_expsum": zeros(16, HEADS, segments, dtype=FULL),
        "kv_quant_mode": KVQuantMode.FP8_PER_TENSOR if cache.itemsize == 1 else KVQuantMode.NONE,
    }
    return lambda: (unified_attention(q, k, v, out, **arguments), out)


@workload("vllm.prefix_prefill", 15)
def prefix_prefill(size: Size) -> Step:
    from vllm.v1.attention.ops.prefix_prefill import context_attention_fwd

    queries = ragged(size(4, 2), size(1024, 24))
    lengths = [a + b for a, b in zip(queries, ragged(len(queries), size(2048, 64)), strict=False)]
    table = _page_table([length + 4 * PAGE for length in lengths])  # it reads whole tiles of it
    q, k, v = (normal(sum(queries), heads, WIDTH) for heads in (HEADS, KV_HEADS, KV_HEADS))
    keys = normal(table.numel(), KV_HEADS, WIDTH // 8, PAGE, 8)
    values = normal(table.numel(), KV_HEADS, WIDTH, PAGE)
    out, one = torch.zeros_like(q), uniform(1, 1, 1)
    rest = table, starts(queries), listed(lengths), max(lengths), max(queries), one, one
    return lambda: (context_attention_fwd(q, k, v, out, "auto", keys, values, *rest), out)


@workload("vllm.mla_decode")
def latent_decode(size: Size) -> Step:
    from vllm.v1.attention.ops.triton_decode_attention import decode_attention_fwd

    batch, heads, splits = size(64, 2), 16, 4
    lengths = ragged(batch, size(4096, 80))
    table = _page_table(lengths)
    q, cache = (
        normal(batch, heads, LATENT + ROTARY),
        normal(table.numel(), PAGE, 1, LATENT + ROTARY),
    )
    out, lse, one = zeros(batch, heads, LATENT), zeros(batch, heads), uniform(1, 1, 1)
    partial = zeros(batch, heads, splits, LATENT + 1, dtype=FULL)
    tensors = q, cache, cache[..., :LATENT], out, lse, table, listed(lengths), partial
    options = {"page_size": PAGE, "k_scale": one, "v_scale": one, "is_mla": True}
    return lambda: (decode_attention_fwd(*tensors, splits, 192**-0.5, **options), out, lse)


@workload("vllm.lora_prefill", tokens=4096)
@workload("vllm.lora_decode", tokens=64)
def lora(size: Size, tokens: int) -> Step:
    from vllm.lora.ops.triton_ops.lora_expand_op import _lora_expand
    from vllm.lora.ops.triton_ops.lora_kernel_metadata import LoRAKernelMeta
    from vllm.lora.ops.triton_ops.lora_shrink_op import _lora_shrink

    tokens, hidden, rank, adapters = size(tokens, min(tokens, 128)), size(4096, 256), 32, 8
    widths = hidden, hidden // 4, hidden // 4  # of the queries, keys and values
    x = normal(tokens, hidden)
    down = [normal(adapters, 1, rank, hidden, scale=0.02) for _ in widths]
    up = [normal(adapters, 1, width, rank, scale=0.2) for width in widths]
    meta = LoRAKernelMeta.make(adapters, tokens, "cuda")
    meta.prepare_tensors(integers(0, adapters, tokens))
    groups = meta.meta_args(tokens, False)

    def step() -> tuple[torch.Tensor, ...]:
        narrow, out = zeros(len(widths), tokens, rank, dtype=FULL), zeros(tokens, sum(widths))
        _lora_shrink(x, down, narrow, *groups, 1.0)
        _lora_expand(narrow, up, out, *groups, add_inputs=True)
        return narrow, out

    return step


@workload("vllm.top_k_top_p", 30)
def sampling(size: Size) -> Step:
    from vllm.v1.sample.ops.topk_topp_triton import apply_top_k_top_p_triton

    batch = size(128, 2)
    logits = normal(batch, size(128256, 16384), dtype=FULL, scale=3)
    k, p = integers(20, 100, batch), uniform(0.8, 0.95, batch)
    return lambda: apply_top_k_top_p_triton(logits.clone(), k, p).softmax(-1).topk(128).values
