"""Launches that a comparison could get wrong, or could spoil for the program."""

import torch
import triton
import triton.language as tl
from triton.language import maximum
from triton.tools.tensor_descriptor import TensorDescriptor

import despina


@triton.jit
def through_alias(first, second, out):
    index = tl.arange(0, 16)
    tl.store(first + index, index + 100)
    tl.debug_barrier()
    tl.store(out + index, tl.load(second + index))


@triton.autotune(
    [triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=[], reset_to_zero=["total"]
)
@triton.jit
def accumulate(x, total, BLOCK: tl.constexpr):
    tl.atomic_add(total, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


@triton.constexpr_function
def which_compiler():
    return 1 if tl is despina.language else 0


@triton.jit
def disagrees(out):
    index = tl.arange(0, 16)
    tl.store(out + index, index * 1.0 + tl.where(index == 3, which_compiler(), 0))


@triton.jit
def rejected(out):
    tl.static_assert(which_compiler() == 0, "not here")
    tl.store(out, 1.0)


@triton.jit
def indirect(table):
    target = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(target, tl.load(target) + 1)


def set_block(arguments):
    if isinstance(arguments["source"], TensorDescriptor):
        arguments["source"].block_shape = [arguments["ROWS"], 16]


@triton.autotune([triton.Config({"ROWS": n}, pre_hook=set_block) for n in (8, 16)], key=[])
@triton.jit
def described(source, out, ROWS: tl.constexpr):
    top = tl.program_id(0) * ROWS
    index = (top + tl.arange(0, ROWS))[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + index, source.load([top, 0]))


@triton.jit
def activate(x):
    """Triton's interpreter fails on a function that was imported by name, here after a store."""
    tl.store(x, tl.load(x) + 1)
    tl.store(x + 1, maximum(tl.load(x + 1), 3.0))


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(*shape, device="cuda", dtype=dtype)


whole, out = zeros(32, dtype=torch.int32), zeros(16, dtype=torch.int32)
through_alias[(1,)](whole[3:], whole[7:], out)
assert out.tolist() == [*range(104, 116), 0, 0, 0, 0]

total = zeros(1) + 5
accumulate[lambda meta: (128 // meta["BLOCK"],)](zeros(128) + 1, total)
assert total.item() == 128

out = zeros(16) - 1
disagrees[(1,)](out)
assert out.tolist() == list(range(16))

rejected[(1,)](out)

counter = zeros(1)
indirect[(1,)](torch.tensor([counter.data_ptr()], device="cuda"))
assert counter.item() == 1

source, out = torch.randn(32, 16, device="cuda"), zeros(32, 16)
described[lambda meta: (32 // meta["ROWS"],)](TensorDescriptor.from_tensor(source, [1, 4]), out)
assert torch.equal(source, out)

out = zeros(2)
activate[(1,)](out)
assert out.tolist() == [1, 3]
print("checked")
