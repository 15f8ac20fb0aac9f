"""What Inductor does only on a card: split reductions and scans, and launching by itself."""

import pytest
import torch
import torch.nn.functional as F
from torch._inductor.utils import run_and_get_code
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

pytestmark = pytest.mark.gpu


def test_large_reductions_and_scans():
    def f(x):
        return x.sum(), x.sum(0), x.log_softmax(1), x.var(1), x.flatten().cumsum(0)

    x = torch.randint(-3, 4, (300, 9000), device="cuda").float()
    torch.testing.assert_close(torch.compile(f, fullgraph=True)(x), f(x), rtol=1e-4, atol=1e-4)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(500, 256)
        self.norm = torch.nn.RMSNorm(256)
        self.up = torch.nn.Linear(256, 1024)
        self.down = torch.nn.Linear(512, 500)

    def forward(self, tokens):
        gate, value = self.up(self.norm(self.embed(tokens))).chunk(2, -1)
        return F.cross_entropy(self.down(F.silu(gate) * value), tokens)


def test_forward_and_backward():
    model, tokens = Block().cuda(), torch.randint(500, (2048,), device="cuda")

    def step(function):
        loss = function(tokens)
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    compiled = torch.compile(model, fullgraph=True)
    torch.testing.assert_close(step(compiled), step(model), rtol=1e-3, atol=1e-5)


def with_gradients(function, operands, weight):
    out = function(*operands)
    return out, *torch.autograd.grad(out, operands, weight)


def test_max_autotune_matmul_forward_and_backward():
    # Small integers make every order of summation exact.
    a, b, weight = (torch.randint(-1, 2, (512, 512), device="cuda").half() for _ in range(3))
    operands = a.requires_grad_(), b.requires_grad_()
    with torch._inductor.config.patch(max_autotune_gemm_backends="TRITON"):
        compiled = torch.compile(lambda a, b: (a @ b).relu(), mode="max-autotune", fullgraph=True)
        result, graphs = run_and_get_code(with_gradients, compiled, operands, weight)
    assert len(graphs) == 2 and all("tl.dot" in code for code in graphs)
    expected = with_gradients(lambda a, b: (a @ b).relu(), operands, weight)
    torch.testing.assert_close(result, expected, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_max_autotune_flex_attention_forward_and_backward():
    *operands, weight = (
        torch.randn(2, 4, 512, 64, device="cuda", dtype=torch.half, requires_grad=True)
        for _ in range(4)
    )
    mask = create_block_mask(lambda b, h, query, key: query >= key, None, None, 512, 512)

    def attend(q, k, v):
        return flex_attention(q, k, v, lambda score, *at: 20 * torch.tanh(score / 20), mask)

    compiled = torch.compile(attend, mode="max-autotune-no-cudagraphs", fullgraph=True)
    result = with_gradients(compiled, operands, weight)
    expected = with_gradients(attend, operands, weight)
    torch.testing.assert_close(result, expected, rtol=1e-2, atol=1e-2)


@pytest.mark.slow
def test_cpp_wrapper_launches_the_binaries_itself():
    def f(a, b):
        return (a @ b).relu().softmax(1)

    a, b = (torch.randint(-1, 2, (256, 256), device="cuda").half() for _ in range(2))
    options = {"cpp_wrapper": True, "max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    torch.testing.assert_close(torch.compile(f, fullgraph=True, options=options)(a, b), f(a, b))
