"""Inductor's templates for matmul and attention: on a card, and in the simulator."""

import importlib
from types import SimpleNamespace

import pytest
import torch
from torch._inductor.utils import run_and_get_code
from torch.nn.attention import flex_attention as flex

ONLY_TEMPLATES = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@pytest.fixture(autouse=True)
def as_on_hopper(device, monkeypatch):
    """Has Inductor write for CPU tensors what it would for an H100's."""
    if device == "cuda":
        return
    heuristics = importlib.import_module("torch._inductor.template_heuristics.triton")
    lowerings = importlib.import_module("torch._inductor.kernel.flex.flex_attention")
    decoding = importlib.import_module("torch._inductor.kernel.flex.flex_decoding")
    apply_options = flex._apply_kernel_options

    def lower_as_for_a_card(query, *rest):
        pretence, get_device = [SimpleNamespace(type="cuda")], query.get_device
        query.get_device = lambda: pretence.pop() if pretence else get_device()
        return lowerings.flex_attention(query, *rest)

    def keep_logsumexp(*args):
        return {**apply_options(*args), "OUTPUT_LOGSUMEXP": True}

    monkeypatch.setattr(lowerings, "lower_cpu", lower_as_for_a_card)
    monkeypatch.setattr(flex, "_validate_device", lambda *operands: None)
    monkeypatch.setattr(flex, "_apply_kernel_options", keep_logsumexp)
    monkeypatch.setattr(decoding, "get_split_k", lambda *sizes: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (9, 0))
    monkeypatch.setattr(
        "torch._inductor.choices.CPUConfigHeuristic", heuristics.CUDAConfigHeuristic
    )


@pytest.mark.parametrize(
    "shape", [pytest.param((128, 256, 128), marks=pytest.mark.slow), (72, 40, 24)]
)
def test_matmul(device, shape, monkeypatch):
    rows, depth, columns = shape
    # Small integers make every order of summation exact.
    a = torch.randint(-2, 3, (rows, depth)).half().to(device)
    b = torch.randint(-2, 3, (depth, columns)).half().to(device)
    # Given a tolerance, Inductor also compares the results of all the configs that it times.
    monkeypatch.setattr("torch._inductor.select_algorithm.VERIFY", {"atol": 1e-2, "rtol": 1e-2})
    # The script that Inductor writes to time an epilogue does not parse for the CPU.
    options = {**ONLY_TEMPLATES, "benchmark_epilogue_fusion": device == "cuda"}
    compiled = torch.compile(lambda a, b: (a @ b).relu(), fullgraph=True, options=options)
    result, (code,) = run_and_get_code(compiled, a, b)
    assert "tl.dot" in code and torch.equal(result, (a @ b).relu())


def causal(batch, head, query, key):
    return query >= key


def biased(score, batch, head, query, key):
    return score + 0.02 * (key - query)


@pytest.mark.slow
@pytest.mark.parametrize(("queries", "depth"), [(256, 64), (200, 128), (1, 64)])
def test_flex_attention(device, queries, depth):
    keys, is_training = max(queries, 200), queries > 1
    q, k, v, weight = (
        torch.randn(1, 2, length, depth).half().to(device)
        for length in (queries, keys, keys, queries)
    )
    mask = flex.create_block_mask(causal, 1, 1, queries, keys, device) if is_training else None

    def run(attend, dtype):
        operands = [each.detach().to(dtype).requires_grad_(is_training) for each in (q, k, v)]
        out = attend(*operands)
        grads = torch.autograd.grad(out, operands, weight.to(dtype)) if is_training else ()
        return [each.float() for each in (out, *grads)]

    def plain(q, k, v):
        row, column = (torch.arange(length, device=device) for length in (queries, keys))
        scores = biased(q @ k.mT / depth**0.5, 0, 0, row[:, None], column)
        if is_training:
            scores = scores.masked_fill(row[:, None] < column, -torch.inf)
        return scores.softmax(-1) @ v

    compiled = torch.compile(lambda *qkv: flex.flex_attention(*qkv, biased, mask), fullgraph=True)
    expected = run(plain, torch.float32)
    torch.testing.assert_close(run(compiled, torch.float16), expected, rtol=1e-2, atol=1e-2)
