"""Tensor descriptors and warp specialisation: how a matmul is fed on Hopper.

A descriptor holds a tensor's address, shape and strides, and the shape of one block. A kernel asks
it for the block at some coordinates, with no pointers and no masks: what lies outside the tensor
reads as zero, and is not written.

Hopper has a unit for such copies, the tensor memory accelerator (TMA). Despina adds *producer*
warps that keep it filling a ring of buffers, while the kernel's own warps only multiply. It does
the same for ordinary pointers where it can prove that they form a block, as in the matmul tutorial.
A descriptor leaves nothing to prove. On older GPUs and on the CPU it becomes ordinary loads.
"""

import os
from unittest import mock

import torch

import despina
import despina.language as tl
from common import DEVICE, FAST_FLOAT, FLOP_PER_SECOND, ON_GPU, benchmark
from despina.tools.tensor_descriptor import TensorDescriptor

BM, BN, BK = 128, 256, 64
OPTIONS = {"num_warps": 8, "num_stages": 3}


@despina.jit
def linear_kernel(x, weight, out, K):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    accumulator = tl.zeros((BM, BN), tl.float32)
    # `warp_specialize` is a hint, and changes no result. Without it, the compiler decides.
    for k in tl.range(0, K, BK, warp_specialize=True):
        accumulator = tl.dot(x.load([m, k]), weight.load([n, k]).T, accumulator)
    out.store([m, n], accumulator.to(out.dtype))


def linear(x, weight):
    """Return `x @ weight.T`. Each row must be contiguous, and start at a multiple of 16 bytes."""
    (M, K), N = x.shape, len(weight)
    out = x.new_empty(M, N)
    # A kernel can also make these for itself, with `tl.make_tensor_descriptor`.
    linear_kernel[(despina.cdiv(M, BM), despina.cdiv(N, BN))](
        TensorDescriptor.from_tensor(x, [BM, BK]),
        TensorDescriptor.from_tensor(weight, [BN, BK]),
        TensorDescriptor.from_tensor(out, [BM, BN]),
        K,
        **OPTIONS,
    )
    return out


def compile_for_hopper():
    """Compile the kernel from the types of its arguments, which needs no GPU."""
    signature = {
        "x": f"tensordesc<fp16[{BM},{BK}]>",
        "weight": f"tensordesc<fp16[{BN},{BK}]>",
        "out": f"tensordesc<fp16[{BM},{BN}]>",
        "K": "i32",
    }
    source = despina.compiler.ASTSource(linear_kernel, signature)
    return despina.compile(source, target="sm_90", options=OPTIONS)


def contenders(side):
    x, weight = torch.randn(2, side, side, device=DEVICE, dtype=FAST_FLOAT)
    yield "Despina", lambda: linear(x, weight)
    yield "PyTorch", lambda: x @ weight.T
    if ON_GPU:
        # Every fast path has a switch, so you can measure what it is worth.
        with mock.patch.dict(os.environ, DESPINA_DISABLE="tma"):
            yield "Despina without TMA", lambda: linear(x, weight)


if __name__ == "__main__":
    x, weight = (
        torch.randn(200, 328, device=DEVICE).half(),
        torch.randn(264, 328, device=DEVICE).half(),
    )
    expected = x.double() @ weight.double().T
    torch.testing.assert_close(linear(x, weight).double(), expected, rtol=1e-3, atol=1e-3)
    print(f"The matmul matches PyTorch's on {DEVICE}.\n")

    compiled = compile_for_hopper()
    print(compiled.explain())
    # The bulk copy, the tensor cores' matmul, and the producer giving its registers away.
    for instruction in ("cp.async.bulk.tensor", "wgmma.mma_async", "setmaxnreg.dec"):
        assert instruction in compiled.asm["ptx"]

    benchmark(
        "descriptors",
        contenders,
        axis="M = N = K",
        sizes=[1024, 2048, 4096, 8192] if ON_GPU else [256, 512, 768],
        work=lambda side: 2 * side**3,
        unit=FLOP_PER_SECOND,
    )
