"""Liger-Kernel's training kernels, forward and backward."""

import torch
from torch.nn import functional

from checks import expect_close, normal, with_gradients


def test_rms_norm():
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    inputs = normal(33, 300), normal(300)
    actual = with_gradients(lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6), *inputs)
    expect_close(actual, with_gradients(lambda x, w: torch.rms_norm(x, [300], w, 1e-6), *inputs))


def test_swiglu():
    from liger_kernel.ops.swiglu import LigerSiLUMulFunction

    inputs = normal(33, 300), normal(33, 300)
    actual = with_gradients(LigerSiLUMulFunction.apply, *inputs)
    expect_close(actual, with_gradients(lambda a, b: functional.silu(a) * b, *inputs))


def test_cross_entropy():
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

    logits, labels = normal(33, 1000), torch.randint(1000, (33,), device="cuda")
    actual = with_gradients(lambda x: LigerCrossEntropyFunction.apply(x, labels, None)[0], logits)
    expect_close(actual, with_gradients(lambda x: functional.cross_entropy(x, labels), logits))
