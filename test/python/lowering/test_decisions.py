"""What the host lowering decides, as its remarks and its scratch area show."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("native")


def messages(compiled, fast_path):
    return [message for *_, path, message in compiled.remarks if path == fast_path]


@despina.jit
def scale_kernel(x_ptr, index_ptr, out_ptr, n, BLOCK: tl.constexpr):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    index = tl.load(index_ptr + place % n, mask=place < n)
    tl.store(out_ptr + place, 2 * tl.load(x_ptr + index, mask=place < n), mask=place < n)


def test_an_elementwise_kernel_is_one_loop_that_holds_no_tile(device):
    x, index, out = torch.randn(100), torch.randperm(100), torch.empty(100)
    compiled = scale_kernel[(1,)](x, index, out, 100, BLOCK=2**16)
    assert torch.equal(out, 2 * x[index])
    assert compiled.recipe["scratch_bytes"] < 1024
    assert len(messages(compiled, "fusion")) == 1
    kinds = [message.split()[0] for message in messages(compiled, "full-vectors")]
    assert kinds == ["contiguous", "gathered:", "contiguous"]


@despina.jit
def decay_kernel(x_ptr, trips):
    index = tl.arange(0, 4096)
    x = tl.load(x_ptr + index)
    for trip in range(trips):
        if trip % 2 == 0:
            x = x * 0.5
        x -= tl.max(x)
    tl.store(x_ptr + index, x)


def test_a_carried_tile_is_updated_in_place(device):
    x = torch.arange(4096.0)
    compiled = decay_kernel[(1,)](x, 3)
    assert torch.equal(x, (torch.arange(4096.0) - 4095) / 4)
    assert x.nbytes <= compiled.recipe["scratch_bytes"] < 2 * x.nbytes
