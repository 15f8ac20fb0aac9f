"""Inside torch.compile: your kernel in a graph, and Despina compiling Inductor's kernels too.

PyTorch's compiler captures launches of Triton kernels, and writes more such kernels itself. Once
Despina stands in for Triton, it compiles both kinds. `despina run script.py` arranges that for a
script that you would sooner not edit. This one asks for it in its first lines.

A `@despina.jit` kernel also works in `torch.compile` without this. Inductor's own kernels then stay
with Triton.
"""

import despina

# PyTorch's compiler looks for Triton only once, so this comes before anything that imports either.
despina.install_as_triton()

import torch
import triton
import triton.language as tl

from common import DEVICE, GB_PER_SECOND, ON_GPU, benchmark


@triton.jit
def swiglu_kernel(gate, up, out, size, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    opening = tl.load(gate + i, mask=i < size)
    result = opening * tl.sigmoid(opening) * tl.load(up + i, mask=i < size)
    # Despina tells PyTorch that the kernel writes `out` and nothing else, so nothing is copied.
    tl.store(out + i, result, mask=i < size)


def swiglu(gate, up):
    gate, up = gate.contiguous(), up.contiguous()
    out, size = torch.empty_like(gate), gate.numel()
    swiglu_kernel[(triton.cdiv(size, 1024),)](gate, up, out, size, BLOCK=1024)
    return out


def block(gate, up, residual, activation=swiglu):
    # Inductor fuses the sum and the five operators after it into one kernel.
    hidden = activation(gate, up) + residual
    return hidden * torch.rsqrt(hidden.square().mean(dim=1, keepdim=True) + 1e-6)


def torch_block(gate, up, residual):
    return block(gate, up, residual, lambda gate, up: torch.nn.functional.silu(gate) * up)


# `fullgraph` makes it an error if the launch cannot be captured. With `dynamic`, one graph serves
# every size. For CPU tensors Inductor writes C++, unless it is asked for kernels.
compiled_block = torch.compile(
    block, fullgraph=True, dynamic=True, options={"cpu_backend": "triton"}
)

WIDTH = 4096 if ON_GPU else 512


def make_inputs(rows):
    return [torch.randn(rows, WIDTH, device=DEVICE) for _ in range(3)]


def contenders(rows):
    inputs = make_inputs(rows)
    yield "Kernel, compiled", lambda: compiled_block(*inputs)
    yield "Kernel, eager", lambda: block(*inputs)
    yield "Operators, eager", lambda: torch_block(*inputs)


if __name__ == "__main__":
    assert triton.jit is despina.jit
    for rows in (24, 37):
        inputs = make_inputs(rows)
        ours, expected = compiled_block(*inputs), torch_block(*inputs)
        torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-5)
    print(f"The compiled block matches PyTorch's on {DEVICE}.")

    # Every contender is credited with the least traffic possible: three reads and one write.
    benchmark(
        "torch-compile",
        contenders,
        axis="rows",
        sizes=[1024, 4096, 16384] if ON_GPU else [256, 1024, 4096],
        work=lambda rows: 16 * rows * WIDTH,
        unit=GB_PER_SECOND,
    )
