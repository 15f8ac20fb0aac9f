"""What Inductor does only on a card: split reductions and scans, and launching by itself."""

import pytest
import torch
import torch.nn.functional as F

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


@pytest.mark.slow
def test_cpp_wrapper_launches_the_binaries_itself():
    def f(a, b):
        return (a @ b).relu().softmax(1)

    a, b = (torch.randint(-1, 2, (256, 256), device="cuda").half() for _ in range(2))
    options = {"cpp_wrapper": True, "max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    torch.testing.assert_close(torch.compile(f, fullgraph=True, options=options)(a, b), f(a, b))
