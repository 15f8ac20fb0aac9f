"""One quantised kernel from each of several libraries."""

import torch

from checks import attention, expect_close, normal


def test_sageattention():
    from sageattention import sageattn

    q, k, v = (normal(1, 2, 200, 64, dtype=torch.float16) for _ in range(3))
    expected = attention(q, k, v, is_causal=True)
    expect_close(sageattn(q, k, v, is_causal=True), expected, 3e-2)


def test_torchao():
    from torchao.kernel import blockwise_quantization as blockwise

    weights = normal(256, 384)
    codes, scales = blockwise.fp8_blockwise_weight_quant(weights)
    expected = codes.float() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
    expect_close(blockwise.fp8_blockwise_weight_dequant(codes, scales), expected)
    expect_close(expected, weights, 2**-4)


def test_bitsandbytes():
    from bitsandbytes.backends.triton import kernels_8bit_quant as kernels

    values, levels = normal(8, 256), torch.linspace(-1, 1, 256, device="cuda")
    codes, scales = kernels.quantize_blockwise_triton(values, levels, 256)
    expect_close(scales, values.abs().amax(1))
    expect_close(levels[codes.long()].view(8, 256) * scales[:, None], values, 1.01 / 255)


def test_gemlite():
    import gemlite

    gemlite.set_autotune(False)
    codes = torch.randint(16, (256, 512), device="cuda", dtype=torch.uint8)
    scales = normal(256, 4, dtype=torch.float16).abs() / 16
    zeros = torch.full_like(scales, 8)
    layer = gemlite.helper.A16W4_HQQ_INT(dtype=torch.float16).from_weights(
        codes, scales.view(-1, 1), zeros.view(-1, 1)
    )
    weights = (codes.float() - 8) * scales.float().repeat_interleave(128, 1)
    for rows in (1, 8, 100):
        x = normal(rows, 512, dtype=torch.float16)
        expect_close(layer(x), x.float() @ weights.T, 1e-2)
