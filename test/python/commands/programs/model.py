"""A program as a user of Triton writes it, for a card. It checks its own results."""

import sys

import torch
import triton
import triton.language as tl

assert torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8
SLOPE = tl.constexpr(0.25)


@triton.jit
def leaky(x):
    return tl.maximum(x, x * SLOPE)


@triton.autotune(
    [
        triton.Config({"ROWS": 64, "STEP": 32}, num_warps=4, num_stages=3),
        triton.Config({"ROWS": 128, "STEP": 32}, num_warps=4, num_stages=3),
    ],
    key=["m"],
)
@triton.heuristics({"COLUMNS": lambda arguments: arguments["out"].shape[1]})
@triton.jit
def linear(
    x, w, out, m, k, TOTAL: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), TOTAL)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(x + row * k + inner[None, :], mask=row < m, other=0.0)
        right = tl.load(w + inner[:, None] * COLUMNS + column)
        total = tl.dot(left, right, total)
    tl.store(out + row * COLUMNS + column, leaky(total), mask=row < m)


@triton.jit
def double(source, target, STEPS: tl.constexpr, fn=2.0):
    for step in tl.range(0, STEPS, num_stages=2):
        index = step * 64 + tl.arange(0, 64)
        tl.store(target + index, fn.to(tl.float32) * tl.load(source + index))


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        out = torch.empty_like(x)
        double[(1,)](x, out, len(x) // 64, fn=2.0)  # a name that a wrapper might use too
        return out

    @staticmethod
    def backward(context, gradient):
        out = torch.empty(len(gradient), device="cuda").copy_(gradient)
        double[(1,)](out, out, len(out) // 64)
        return out


def apply_linear(x, w):
    assert x.is_cuda and x.device == torch.device("cuda", torch.cuda.current_device())
    out = x.new_empty(len(x), w.shape[1])
    linear[lambda meta: (triton.cdiv(len(x), meta["ROWS"]),)](x, w, out, len(x), len(w), tl.float32)
    return out


generator = torch.Generator(device="cuda").manual_seed(0)
x = torch.randn(96, 128, device="cuda", generator=generator).half()
w = torch.randn(128, 64).half().cuda()
expected = torch.nn.functional.leaky_relu((x @ w).float(), 0.25)
torch.testing.assert_close(apply_linear(x, w).float(), expected, atol=1e-2, rtol=1e-2)

v = torch.ones(256).to("cuda").requires_grad_()
doubled = Double.apply(v)
doubled.sum().backward()
torch.cuda.synchronize()
assert doubled.tolist() == v.grad.tolist() == [2] * 256

compiled = double.warmup(v, doubled, 2, grid=(1,))
compiled._init_handles()
assert compiled.n_regs > 0
out = torch.zeros(128, device="cuda")
compiled[(1, 1, 1)](v, out, 2, 2.0)
assert out.tolist() == [2] * 128

triton.testing.do_bench(lambda: apply_linear(x, w), quantiles=[0.5, 0.2, 0.8])
triton.testing.do_bench(lambda: apply_linear(x @ torch.eye(128, device="cuda").half(), w))
print("checked", *sys.argv[1:])
