"""Inputs and comparisons for the libraries' tests."""

import torch


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda", dtype=dtype)


def expect_close(actual, expected, tolerance=1e-4):
    """The largest error, relative to the largest expected value."""
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            expect_close(*pair, tolerance)
        return
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    scale = expected.abs().max().item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * scale)


def with_gradients(function, *inputs):
    """The result, and the gradients for a fixed incoming one."""
    leaves = [each.detach().clone().requires_grad_() for each in inputs]
    result = function(*leaves)
    incoming = torch.arange(result.numel(), device="cuda").cos().view_as(result).to(result.dtype)
    return result.detach().clone(), *torch.autograd.grad(result, leaves, incoming)


def attention(q, k, v, is_causal=False):
    """In float32, for tensors of (batch, heads, tokens, width)."""
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    return scores.softmax(-1) @ v.float()
