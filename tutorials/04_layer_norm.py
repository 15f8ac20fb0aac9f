"""Layer norm with autograd: a forward kernel, a backward kernel, and a sum across programs.

Nothing differentiates a kernel for you. You write the gradient as a second kernel, and
`torch.autograd.Function` joins the two into an operator that trains.

With `u = (x - mean) / deviation`, the result is `u * weight + bias`. If `g` is the result's
gradient times `weight`, the gradient of `x` is `(g - mean(g) - u * mean(g * u)) / deviation`.
"""

import torch

import despina
import despina.language as tl
from common import DEVICE, FAST_FLOAT, GB_PER_SECOND, ON_GPU, benchmark

EPSILON = 1e-5


# One `@jit` function may call another. The call is inlined, and may return several values.
@despina.jit
def standardize(row, inside, width):
    row = row.to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / width + EPSILON)
    return centred * scale, scale


@despina.jit
def forward_kernel(x, weight, bias, y, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < width
    element = tl.program_id(0) * width + column
    unit, _ = standardize(tl.load(x + element, inside, 0.0), inside, width)
    result = unit * tl.load(weight + column, inside) + tl.load(bias + column, inside)
    tl.store(y + element, result, inside)


@despina.jit
def backward_kernel(x, weight, dy, dx, dweight, dbias, height, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < width
    weights = tl.load(weight + column, inside, 0.0).to(tl.float32)
    # Every row adds to the gradients of `weight` and `bias`. So each program takes many rows, and
    # keeps sums of its own. Unlike atomic additions, that gives the same bits in every run.
    weight_sum = tl.zeros((BLOCK,), tl.float32)
    bias_sum = tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0), height, tl.num_programs(0)):
        element = row * width + column
        # The row has to be read anyway, so its statistics are computed again instead of saved.
        unit, scale = standardize(tl.load(x + element, inside, 0.0), inside, width)
        incoming = tl.load(dy + element, inside, 0.0).to(tl.float32)
        g = incoming * weights
        tl.store(dx + element, (g - (tl.sum(g) + unit * tl.sum(g * unit)) / width) * scale, inside)
        weight_sum += incoming * unit
        bias_sum += incoming
    tl.store(dweight + tl.program_id(0) * width + column, weight_sum, inside)
    tl.store(dbias + tl.program_id(0) * width + column, bias_sum, inside)


def tiling(width):
    """A tile that holds a row, and enough warps to leave each thread 16 of its elements."""
    block = despina.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": min(max(block // 512, 1), 16)}


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, bias):
        x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
        height, width = x.shape
        y = torch.empty_like(x)
        forward_kernel[(height,)](x, weight, bias, y, width, **tiling(width))
        context.save_for_backward(x, weight)
        return y

    @staticmethod
    def backward(context, dy):
        x, weight = context.saved_tensors
        height, width = x.shape
        programs = min(height, 512 if x.is_cuda else 4 * torch.get_num_threads())
        dx = torch.empty_like(x)
        sums = x.new_empty((2, programs, width), dtype=torch.float32)
        # Autograd may hand over any strides: the gradient of a sum has strides of zero.
        backward_kernel[(programs,)](
            x, weight, dy.contiguous(), dx, *sums, height, width, **tiling(width)
        )
        dweight, dbias = sums.sum(dim=1).to(weight.dtype)
        return dx, dweight, dbias


def torch_layer_norm(x, weight, bias):
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def make_inputs(height, width, dtype):
    shapes = [(height, width), (width,), (width,)]
    inputs = [torch.randn(each, device=DEVICE, dtype=dtype, requires_grad=True) for each in shapes]
    return inputs, torch.randn_like(inputs[0])


def both_ways(layer, inputs, dy):
    y = layer(*inputs)
    return y, *torch.autograd.grad(y, inputs, dy)


ROWS = 16384 if ON_GPU else 512


def contenders(width):
    inputs, dy = make_inputs(ROWS, width, FAST_FLOAT)
    yield "Despina", lambda: both_ways(LayerNorm.apply, inputs, dy)
    yield "PyTorch", lambda: both_ways(torch_layer_norm, inputs, dy)


if __name__ == "__main__":
    inputs, dy = make_inputs(70, 300, torch.float32)
    ours, theirs = both_ways(LayerNorm.apply, inputs, dy), both_ways(torch_layer_norm, inputs, dy)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    print(f"The layer, with its three gradients, matches PyTorch's on {DEVICE}.")

    # The forward pass reads one matrix and writes one. The backward pass reads two and writes one.
    benchmark(
        "layer-norm",
        contenders,
        axis="columns",
        sizes=[1024, 2048, 4096, 8192] if ON_GPU else [512, 1024, 2048],
        work=lambda width: 5 * ROWS * width * FAST_FLOAT.itemsize,
        unit=GB_PER_SECOND,
    )
