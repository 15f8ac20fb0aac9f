"""flash-linear-attention's chunked kernels, forward and backward, against its plain PyTorch."""

import pytest
import torch
from torch.nn import functional

from checks import expect_close, normal, with_gradients

SHAPE = (1, 100, 2, 64)


@pytest.fixture(autouse=True)
def only_triton(monkeypatch):
    monkeypatch.setenv("FLA_DISABLE_BACKEND_DISPATCH", "1")


def test_gated_linear_attention():
    from fla.ops.gla import chunk_gla
    from fla.ops.gla.naive import naive_recurrent_gla

    inputs = [normal(*SHAPE) for _ in range(3)] + [functional.logsigmoid(normal(*SHAPE)) / 8]
    actual = with_gradients(lambda *leaves: chunk_gla(*leaves)[0], *inputs)
    expect_close(actual, with_gradients(lambda *x: naive_recurrent_gla(*x)[0], *inputs), 1e-2)


def test_gated_delta_rule():
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule
    from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule

    q, k, v = (functional.normalize(normal(*SHAPE), dim=-1).to(torch.float16) for _ in range(3))
    inputs = q, k, v, functional.logsigmoid(normal(*SHAPE[:3])) / 8, normal(*SHAPE[:3]).sigmoid()

    def through(rule):
        return with_gradients(lambda q, k, v, g, beta: rule(q, k, v, g=g, beta=beta)[0], *inputs)

    expect_close(through(chunk_gated_delta_rule), through(naive_recurrent_gated_delta_rule), 1e-2)
