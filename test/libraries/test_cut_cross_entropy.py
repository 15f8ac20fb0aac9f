"""Cut Cross-Entropy sums across programs under a spin lock."""

import torch
from torch.nn import functional

from checks import expect_close, normal, with_gradients


def test_linear_cross_entropy():
    from cut_cross_entropy import linear_cross_entropy

    inputs = normal(150, 64, dtype=torch.float16) / 4, normal(1000, 64, dtype=torch.float16)
    labels = torch.randint(1000, (150,), device="cuda")
    actual = with_gradients(
        lambda x, w: linear_cross_entropy(x, w, labels, filter_eps=None), *inputs
    )
    floats = [each.float() for each in inputs]
    expected = with_gradients(lambda x, w: functional.cross_entropy(x @ w.T, labels), *floats)
    expect_close(actual, expected, 1e-2)
