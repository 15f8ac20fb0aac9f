"""What Inductor does only on a card: large reductions, templates, and launching by itself."""

import pytest
import torch
import torch.nn.functional as F
from torch._inductor.utils import run_and_get_code
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

pytestmark = pytest.mark.gpu


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda", dtype=dtype)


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


@pytest.mark.parametrize("shape", [(512, 1024, 256), (200, 136, 328)])
def test_matmul_templates(shape):
    rows, depth, columns = shape
    # Small integers make every order of summation exact.
    a = torch.randint(-2, 3, (rows, depth), device="cuda").half()
    b = torch.randint(-2, 3, (depth, columns), device="cuda").half()
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    compiled = torch.compile(lambda a, b: (a @ b).relu(), fullgraph=True, options=options)
    # With a tolerance set, Inductor compares the result of every config that it times.
    with torch._inductor.config.patch(compile_threads=4), pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch._inductor.select_algorithm.VERIFY", {"atol": 0, "rtol": 0})
        result, (code,) = run_and_get_code(compiled, a, b)
    assert "tl.dot" in code and torch.equal(result, (a @ b).relu())


def causal(batch, head, query, key):
    return query >= key


def biased(score, batch, head, query, key):
    return score + 0.02 * (key - query)


@pytest.mark.parametrize(("queries", "depth"), [(384, 64), (300, 128), (1, 64)])
def test_flex_attention(queries, depth):
    keys, is_training = max(queries, 300), queries > 1
    q, k, v = (normal(2, 4, length, depth, dtype=torch.float16) for length in (queries, keys, keys))
    weight = torch.randn_like(q)
    mask = create_block_mask(causal, None, None, queries, keys) if is_training else None

    def run(attend, dtype):
        operands = [each.to(dtype).requires_grad_(is_training) for each in (q, k, v)]
        out = attend(*operands)
        grads = torch.autograd.grad(out, operands, weight.to(dtype)) if is_training else ()
        return [each.float() for each in (out, *grads)]

    def plain(q, k, v):
        row, column = (torch.arange(length, device="cuda") for length in (queries, keys))
        scores = biased(q @ k.mT / depth**0.5, 0, 0, row[:, None], column)
        if is_training:
            scores = scores.masked_fill(row[:, None] < column, -torch.inf)
        return scores.softmax(-1) @ v

    flex = torch.compile(lambda *qkv: flex_attention(*qkv, biased, mask), fullgraph=True)
    expected = run(plain, torch.float32)
    torch.testing.assert_close(run(flex, torch.float16), expected, rtol=1e-2, atol=1e-2)


@pytest.mark.slow
def test_cpp_wrapper_launches_the_binaries_itself():
    def f(a, b):
        return (a @ b).relu().softmax(1)

    a, b = (torch.randint(-1, 2, (256, 256), device="cuda").half() for _ in range(2))
    options = {"cpp_wrapper": True, "max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    torch.testing.assert_close(torch.compile(f, fullgraph=True, options=options)(a, b), f(a, b))
