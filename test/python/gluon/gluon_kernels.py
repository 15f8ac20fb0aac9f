"""Correct Gluon kernels with their own synchronisation, and a launch that checks each.

A comment in braces names its line, for the tests that plant a fault and expect a report.
"""

import torch

from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia import hopper
from despina.experimental.gluon.language.nvidia.ampere import async_copy
from despina.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from despina.experimental.gluon.nvidia.hopper import TensorDescriptor

SIDE, STAGES, STEPS = 64, 2, 5


def describe(tensor, block=(SIDE, SIDE), **options):
    layout = gl.NVMMASharedLayout.get_default_for(block, gl.float16, **options)
    return TensorDescriptor.from_tensor(tensor, block, layout)


def whole_numbers(*shape, device):
    return torch.randint(-3, 4, shape).to(device, torch.float16)


@gluon.jit
def make_mbarriers(count: gl.constexpr):
    ring = mbarrier.allocate_mbarrier(STAGES)
    for stage in gl.static_range(STAGES):
        mbarrier.init(ring.index(stage), count)  # {init}
    return ring


@gluon.jit
def summing_kernel(source, target, steps):
    offsets = gl.arange(0, 512, gl.BlockedLayout([4], [32], [4], [0]))
    ring = gl.allocate_shared_memory(gl.float32, [2, 512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    total = gl.zeros([512], gl.float32, layout)
    async_copy.async_load(ring.index(0), source + offsets)  # {first copy}
    async_copy.commit_group()  # {first commit}
    for step in range(1, steps + 1):
        async_copy.async_load(ring.index(step % 2), source + step * 512 + offsets, step < steps)
        async_copy.commit_group()
        async_copy.wait_group(1)  # {copy wait}
        total += ring.index((step - 1) % 2).load(layout)  # {read copy}
    async_copy.wait_group(0)
    gl.store(target + gl.arange(0, 512, layout), total)


def summing(device):
    x, total = whole_numbers(STEPS, 512, device=device).float(), torch.empty(512, device=device)
    summing_kernel[(1,)](x, total, STEPS)
    assert torch.equal(total, x.sum(0))


@gluon.jit
def load_operands(a, b, left, right, full, empty, steps):
    for step in range(steps):
        stage = step % STAGES
        mbarrier.wait(empty.index(stage), step // STAGES & 1 ^ 1)  # {wait empty}
        mbarrier.expect(full.index(stage), 2 * a.block_type.nbytes)  # {expect}
        tma.async_load(a, [0, step * SIDE], full.index(stage), left.index(stage))  # {load left}
        tma.async_load(b, [step * SIDE, 0], full.index(stage), right.index(stage))  # {load right}


@gluon.jit
def multiply(c, left, right, full, empty, steps):
    total = gl.zeros(
        [SIDE, SIDE], gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    )
    for step in range(steps):
        stage = step % STAGES
        mbarrier.wait(full.index(stage), step // STAGES & 1)  # {wait full}
        operands = left.index(stage), right.index(stage)
        total = hopper.warpgroup_mma(*operands, total, is_async=True)  # {product}
        total = hopper.warpgroup_mma_wait(1, [total])  # {product wait}
        mbarrier.arrive(empty.index((step + 1) % STAGES), pred=step > 0)  # {release}
    total = hopper.warpgroup_mma_wait(0, [total])  # {last wait}
    result = gl.allocate_shared_memory(c.dtype, c.block_shape, c.layout)
    for copy in range(2):
        tma.store_wait(0)  # {reuse wait}
        result.store((total + copy).to(c.dtype))  # {write result}
        hopper.fence_async_shared()  # {fence}
        tma.async_store(c, [copy * SIDE, 0], result)  # {store}
    tma.store_wait(0)  # {exit wait}


@gluon.jit
def matmul_kernel(a, b, c, steps):
    left = gl.allocate_shared_memory(a.dtype, [STAGES, SIDE, SIDE], a.layout)
    right = gl.allocate_shared_memory(b.dtype, [STAGES, SIDE, SIDE], b.layout)
    full = make_mbarriers(1)  # {make full}
    empty = make_mbarriers(1)  # {make empty}
    shared = left, right, full, empty, steps
    gl.warp_specialize([(multiply, (c, *shared)), (load_operands, (a, b, *shared))], [1], [24])


def matmul(device, **options):
    a = whole_numbers(SIDE, STEPS * SIDE, device=device)
    b, c = whole_numbers(STEPS * SIDE, SIDE, device=device), a.new_empty(2 * SIDE, SIDE)
    compiled = matmul_kernel[(1,)](describe(a), describe(b), describe(c), STEPS, **options)
    assert torch.equal(c.float(), torch.cat([a.float() @ b.float() + copy for copy in (0, 1)]))
    return compiled


@gluon.jit
def squaring_kernel(source, target):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    offsets = gl.set_auto_layout(gl.arange(0, SIDE * SIDE).reshape(SIDE, SIDE), layout)
    tile = gl.allocate_shared_memory(gl.float16, [SIDE, SIDE], gl.NVMMASharedLayout(128, 16))
    total = gl.zeros([SIDE, SIDE], gl.float32, layout)
    for step in range(2):
        tile.store(gl.load(source + step * SIDE * SIDE + offsets))  # {write operand}
        hopper.fence_async_shared()  # {operand fence}
        total = hopper.warpgroup_mma(tile, tile, total, is_async=True)  # {square}
        total = hopper.warpgroup_mma_wait(0, [total])  # {square wait}
    gl.store(target + offsets, hopper.warpgroup_mma_wait(0, [total, tile])[0])


def squaring(device):
    x, total = whole_numbers(2, SIDE, SIDE, device=device), torch.empty(SIDE, SIDE, device=device)
    squaring_kernel[(1,)](x, total)
    assert torch.equal(total, (x.float() @ x.float()).sum(0))


@gluon.jit
def multicast_kernel(source, target, steps):
    """Both blocks receive each tile, and each adds up half of its rows."""
    copies: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], [[0, 0]])
    halves: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], [[1, 0]])
    tile = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    arrived = mbarrier.allocate_mbarrier()
    mbarrier.init(arrived, 1)
    total = gl.zeros([SIDE, SIDE], gl.float16, copies)
    for step in range(steps):
        mbarrier.expect(arrived, source.nbytes_per_cta)  # {cluster expect}
        tma.async_load(source, [step * SIDE, 0], arrived, tile, multicast=True)  # {multicast}
        mbarrier.wait(arrived, step & 1)  # {cluster wait}
        total += tile.load(copies)  # {cluster read}
        hopper.fence_async_shared()
        gl.barrier(cluster=True)  # {cluster barrier}
    offsets = gl.set_auto_layout(gl.arange(0, SIDE * SIDE).reshape(SIDE, SIDE), halves)
    gl.store(target + offsets, gl.convert_layout(total, halves))


def multicast(device):
    x = whole_numbers(STEPS * SIDE, SIDE, device=device)
    total = x.new_empty(SIDE, SIDE)
    multicast_kernel[(1,)](describe(x, cga_layout=[[0, 0]]), total, STEPS, num_ctas=2)
    assert torch.equal(total, x.view(STEPS, SIDE, SIDE).sum(0))
