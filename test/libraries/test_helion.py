"""Helion writes Triton, compiles it ahead through `device_caches`, and tunes it itself."""

import helion
import helion.language as hl
import pytest
import torch
import triton.backends

from checks import attention, expect_close, normal


def matmul(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    m, k = x.shape
    out = torch.empty([m, y.shape[1]], dtype=x.dtype, device=x.device)
    for rows, columns in hl.tile([m, y.shape[1]]):
        total = hl.zeros([rows, columns], dtype=torch.float32)
        for inner in hl.tile(k):
            total = torch.addmm(total, x[rows, inner], y[inner, columns])
        out[rows, columns] = total
    return out


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    heads, tokens, width = q.shape
    width = hl.specialize(width)
    out = torch.empty_like(q)
    for head, rows in hl.tile([heads, tokens]):
        largest = hl.full([head, rows], -1e30, dtype=torch.float32)
        weight = hl.zeros([head, rows], dtype=torch.float32)
        total = hl.zeros([head, rows, width], dtype=torch.float32)
        queries = q[head, rows, :]
        for keys in hl.tile(tokens):
            scores = hl.dot(queries, k[head, keys, :].transpose(1, 2)) * width**-0.5
            raised = torch.maximum(largest, scores.amax(-1))
            shares, decay = torch.exp(scores - raised[:, :, None]), torch.exp(largest - raised)
            weight = weight * decay + shares.sum(-1)
            total = torch.baddbmm(total * decay[:, :, None], shares.to(v.dtype), v[head, keys, :])
            largest = raised
        out[head, rows, :] = (total / weight[:, :, None]).to(out.dtype)
    return out


CASES = {
    "matmul": (matmul, [(256, 384), (384, 512)], lambda x, y: x.float() @ y.float()),
    "attention": (attend, [(4, 256, 64)] * 3, attention),
}


@pytest.mark.parametrize("name", CASES)
def test_the_default_config(name):
    function, shapes, reference = CASES[name]
    inputs = [normal(*shape, dtype=torch.float16) for shape in shapes]
    kernel = helion.kernel(function, autotune_effort="none")
    expect_close(kernel(*inputs), reference(*inputs), 4e-3)


@pytest.mark.skipif(
    not triton.backends.backends["nvidia"].driver.is_active(), reason="needs a card"
)
@pytest.mark.parametrize("name", CASES)
def test_tuning(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HELION_CACHE_DIR", str(tmp_path))
    function, shapes, reference = CASES[name]
    inputs = [normal(*shape, dtype=torch.float16) for shape in shapes]
    kernel = helion.kernel(
        function, autotune_effort="quick", autotune_budget_seconds=30, autotune_random_seed=0
    )
    kernel.autotune(inputs, force=True)
    expect_close(kernel(*inputs), reference(*inputs), 4e-3)
