"""Gluon kernels inside torch.compile, each in one graph."""

import pytest
import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

pytestmark = pytest.mark.backends("native", "cuda")
ROWS = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], [])
@gluon.jit
def add(x, y, out, n, LAYOUT: gl.constexpr, BLOCK: gl.constexpr):
    at = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, LAYOUT)
    gl.store(out + at, gl.load(x + at, at < n) + gl.load(y + at, at < n), at < n)


def test_a_tuned_kernel_with_a_layout_and_dynamic_sizes(device):
    @torch.compile(fullgraph=True, dynamic=True)
    def added(x, y):
        out, n = torch.empty_like(x), x.numel()
        layout = gl.SliceLayout(0, ROWS)
        add[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x * 2, y, out, n, layout)
        return out + 1

    for size in (100, 300):
        x, y = torch.randint(9, (2, size)).float().to(device)
        assert torch.equal(added(x, y), 2 * x + y + 1)


@gluon.jit
def accumulate(source, target):
    corner = [gl.program_id(0) * source.block_shape[0], 0]
    tile = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    arrived = hopper.mbarrier.allocate_mbarrier()
    hopper.mbarrier.init(arrived, 1)
    hopper.mbarrier.expect(arrived, source.block_type.nbytes)
    hopper.tma.async_load(source, corner, arrived, tile)
    hopper.mbarrier.wait(arrived, 0)
    hopper.tma.async_atomic_add(target, corner, tile)
    hopper.tma.store_wait(0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_descriptors_and_their_layouts_are_made_in_the_graph(device, dynamic):
    @torch.compile(fullgraph=True, dynamic=dynamic)
    def tripled(x):
        total, layout = x * 2, gl.NVMMASharedLayout.get_default_for([16, 32], gl.float32)
        descriptors = [TensorDescriptor.from_tensor(each, [16, 32], layout) for each in (x, total)]
        accumulate[(triton.cdiv(len(x), 16),)](*descriptors)
        return total + 1

    for rows in (40, 24):
        x = torch.randint(9, (rows, 32)).float().to(device)
        assert torch.equal(tripled(x), 3 * x + 1)
