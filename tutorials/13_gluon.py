"""Gluon: from a plain copy to a warp-specialised matmul, with every choice made by hand.

In the other tutorials the compiler chooses which thread holds which element, what goes through
shared memory, and who waits for whom. In Gluon you do. That is how to build a schedule that the
compiler does not know, and it is also how to write a race.

These kernels are for Hopper. Without one they run in the simulator, which checks each access
against the barriers that order it, so the tutorial needs no GPU.
"""

import torch

import despina
from common import FLOP_PER_SECOND, ON_GPU, benchmark, report
from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia import hopper
from despina.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from despina.experimental.gluon.nvidia.hopper import TensorDescriptor
from despina.runtime.errors import ExecutionError

ON_HOPPER = ON_GPU and torch.cuda.get_device_capability()[0] == 9
DEVICE = "cuda" if ON_HOPPER else "cpu"

# 1. Layouts. Each thread holds 4 neighbours, so it reads 16 bytes at a time. A warp's 32 lanes
# cover 4 rows of 8 such runs, and the 4 warps lie one below the other.
ROWS = gl.BlockedLayout(
    size_per_thread=[1, 4], threads_per_warp=[4, 8], warps_per_cta=[4, 1], order=[1, 0]
)


@gluon.jit
def copy_kernel(source, target, stride, BLOCK: gl.constexpr):
    # A vector that is to gain an axis has the layout of the matrix, less that axis.
    rows = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, gl.SliceLayout(1, ROWS))
    columns = gl.program_id(1) * BLOCK + gl.arange(0, BLOCK, gl.SliceLayout(0, ROWS))
    offsets = rows[:, None] * stride + columns[None, :]
    gl.store(target + offsets, gl.load(source + offsets))


def bank_conflicts(max_phase):
    """Shared memory has 32 banks. A swizzle moves each row, so that a column spreads over them."""
    columns = gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1])
    swizzled = gl.SwizzledSharedLayout(vec=1, per_phase=1, max_phase=max_phase, order=[1, 0])
    return gl.bank_conflicts(
        gl.distributed_type(gl.float32, [32, 32], columns),
        gl.shared_memory_descriptor_type(gl.float32, [32, 32], swizzled),
    )


# 2. TMA. One thread starts a copy, and an mbarrier counts its bytes as they arrive.
@gluon.jit
def tma_copy_kernel(source, target, WAITS: gl.constexpr = True):
    corner = [gl.program_id(0) * source.block_shape[0], gl.program_id(1) * source.block_shape[1]]
    tile = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    arrived = mbarrier.allocate_mbarrier()
    mbarrier.init(arrived, count=1)

    mbarrier.expect(arrived, source.block_type.nbytes)
    tma.async_load(source, corner, arrived, tile)
    if WAITS:
        mbarrier.wait(arrived, phase=0)
    tma.async_store(target, corner, tile)
    tma.store_wait(0)


def describe(tensor, block):
    element = {torch.float16: gl.float16, torch.float32: gl.float32}[tensor.dtype]
    layout = gl.NVMMASharedLayout.get_default_for(block, element)
    return TensorDescriptor.from_tensor(tensor, block, layout)


# 3. A matmul in stages. While the tensor cores read one stage of a ring, TMA fills the others.
# Each program stays on its SM and takes every n-th tile, so the ring never runs dry between tiles.
BM, BN, BK = gl.constexpr(128), gl.constexpr(256), gl.constexpr(64)
STAGES = gl.constexpr(4)
STRIP = gl.constexpr(64)  # the columns of the result that leave at a time
GROUP = gl.constexpr(16)  # the rows of tiles that are walked together, to share operands in L2


@gluon.jit
def corner_of(tile, c):
    rows, columns = gl.cdiv(c.shape[0], BM), gl.cdiv(c.shape[1], BN)
    first, within = tile // (GROUP * columns) * GROUP, tile % (GROUP * columns)
    height = min(rows - first, GROUP)
    return (first + within % height) * BM, within // height * BN


@gluon.jit
def count_tiles(c):
    return gl.cdiv(c.shape[0], BM) * gl.cdiv(c.shape[1], BN)


@gluon.jit
def make_mbarriers(count: gl.constexpr):
    ring = mbarrier.allocate_mbarrier(STAGES)
    for stage in gl.static_range(STAGES):
        mbarrier.init(ring.index(stage), count)
    return ring


@gluon.aggregate
class Ring:
    """Step `n` along K, counted over all of a program's tiles, uses stage `n % STAGES`."""

    left: gl.shared_memory_descriptor
    right: gl.shared_memory_descriptor
    full: gl.shared_memory_descriptor

    @gluon.jit
    def make(a, b):
        tma.prefetch_descriptor(a)
        tma.prefetch_descriptor(b)
        left = gl.allocate_shared_memory(a.dtype, [STAGES, BM, BK], a.layout)
        right = gl.allocate_shared_memory(b.dtype, [STAGES, BK, BN], b.layout)
        return Ring(left, right, make_mbarriers(1))

    @gluon.jit
    def fill(self, step, a, b, m, n, k):
        stage = step % STAGES
        full = self.full.index(stage)
        mbarrier.expect(full, a.block_type.nbytes + b.block_type.nbytes)
        tma.async_load(a, [m, k], full, self.left.index(stage))
        tma.async_load(b, [k, n], full, self.right.index(stage))

    @gluon.jit
    def multiply(self, step, total, accumulates, FIRST_ROW: gl.constexpr = 0):
        """Starts this step's product, and waits for the one before, whose stage is then free."""
        stage = step % STAGES
        # An mbarrier goes through phases, and a wait names its phase by the lowest bit.
        mbarrier.wait(self.full.index(stage), step // STAGES % 2)
        left = self.left.index(stage).slice(FIRST_ROW, total.shape[0])
        total = hopper.warpgroup_mma(
            left, self.right.index(stage), total, accumulates, is_async=True
        )
        return hopper.warpgroup_mma_wait(1, [total])


@gluon.jit
def make_accumulator(ROWS: gl.constexpr):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [gl.num_warps(), 1], [16, BN, 16])
    return gl.zeros([ROWS, BN], gl.float32, layout)


@gluon.jit
def write_result(c, m, n, total, strips):
    """Two buffers take turns, so one is written while TMA reads the other."""
    values = total.to(c.dtype)
    for part in gl.static_range(BN // STRIP):
        tma.store_wait(1)
        strips.index(part % 2).store(values[:, part * STRIP : (part + 1) * STRIP])
        hopper.fence_async_shared()  # TMA sees ordinary stores only after this
        tma.async_store(c, [m, n + part * STRIP], strips.index(part % 2))


@gluon.jit
def staged_kernel(a, b, c):
    ring = Ring.make(a, b)
    strips = gl.allocate_shared_memory(c.dtype, [2, BM, STRIP], c.layout)
    depth = gl.cdiv(a.shape[1], BK)

    # `ahead` is where the loads have got to: a step, a tile, its corner, and a step within it.
    ahead = (0, gl.program_id(0), *corner_of(gl.program_id(0), c), 0)
    for _ in gl.static_range(STAGES - 1):
        ahead = load_ahead(ring, a, b, c, *ahead)

    step, total = 0, make_accumulator(BM)
    for tile in range(gl.program_id(0), count_tiles(c), gl.num_programs(0)):
        for k in range(depth):
            total = ring.multiply(step, total, k > 0)
            ahead = load_ahead(ring, a, b, c, *ahead)
            step += 1
        total = hopper.warpgroup_mma_wait(0, [total])
        write_result(c, *corner_of(tile, c), total, strips)
    tma.store_wait(0)


@gluon.jit
def load_ahead(ring, a, b, c, step, tile, m, n, k):
    if tile < count_tiles(c):
        ring.fill(step, a, b, m, n, k * BK)
    k += 1
    if k * BK >= a.shape[1]:
        tile, k = tile + gl.num_programs(0), 0
        m, n = corner_of(min(tile, count_tiles(c) - 1), c)
    return step + 1, tile, m, n, k


# 4. Warp specialisation. One warp does nothing but load, and two warpgroups multiply half of the
# rows each. No role waits for another except through the ring, whose stages are `full` or `empty`.
@gluon.jit
def producer(ring, empty, a, b, c):
    step = 0
    for tile in range(gl.program_id(0), count_tiles(c), gl.num_programs(0)):
        m, n = corner_of(tile, c)
        for k in range(0, a.shape[1], BK):
            # On a new mbarrier, a wait for phase 1 passes: every stage starts empty.
            mbarrier.wait(empty.index(step % STAGES), step // STAGES % 2 ^ 1)
            ring.fill(step, a, b, m, n, k)
            step += 1


@gluon.jit
def consumer(ring, empty, c, K, FIRST_ROW: gl.constexpr):
    strips = gl.allocate_shared_memory(c.dtype, [2, BM // 2, STRIP], c.layout)
    step, total = 0, make_accumulator(BM // 2)
    for tile in range(gl.program_id(0), count_tiles(c), gl.num_programs(0)):
        for k in range(0, K, BK):
            total = ring.multiply(step, total, k > 0, FIRST_ROW)
            mbarrier.arrive(empty.index((step + STAGES - 1) % STAGES), pred=k > 0)
            step += 1
        total = hopper.warpgroup_mma_wait(0, [total])
        mbarrier.arrive(empty.index((step - 1) % STAGES))
        m, n = corner_of(tile, c)
        write_result(c, m + FIRST_ROW, n, total, strips)
    tma.store_wait(0)


@gluon.jit
def specialized_kernel(a, b, c):
    ring, empty = Ring.make(a, b), make_mbarriers(2)
    gl.warp_specialize(
        [
            (consumer, (ring, empty, c, a.shape[1], 0)),
            (consumer, (ring, empty, c, a.shape[1], BM // 2)),
            (producer, (ring, empty, a, b, c)),
        ],
        worker_num_warps=[4, 1],
        worker_num_regs=[232, 40],
    )


def matmul(kernel, a, b):
    """Return `a @ b`, and the compiled kernel."""
    c = a.new_empty(len(a), b.shape[1])
    rows, warps = (BM.value, 8) if kernel is staged_kernel else (BM.value // 2, 4)
    tiles = despina.cdiv(len(c), BM.value) * despina.cdiv(c.shape[1], BN.value)
    resident = torch.cuda.get_device_properties().multi_processor_count if ON_HOPPER else 2
    descriptors = describe(a, [BM, BK]), describe(b, [BK, BN]), describe(c, [rows, STRIP])
    return c, kernel[(min(tiles, resident),)](*descriptors, num_warps=warps)


def contenders(size):
    a, b = (torch.randn(size, size, device=DEVICE, dtype=torch.float16) for _ in range(2))
    yield "in stages", lambda: matmul(staged_kernel, a, b)
    yield "warp-specialised", lambda: matmul(specialized_kernel, a, b)
    yield "torch.matmul", lambda: a @ b


if __name__ == "__main__":
    torch.manual_seed(0)
    print("The thread and register that hold each element, in the corner of a tile:")
    print("\n".join(line[:96] for line in ROWS.format_tensor_view([16, 32]).splitlines()[:6]))

    x = torch.randn(64, 96, device=DEVICE)
    y, z = torch.zeros_like(x), torch.zeros_like(x)
    copy_kernel[(2, 3)](x, y, x.stride(0), BLOCK=32)
    tma_copy_kernel[(2, 3)](describe(x, [32, 32]), describe(z, [32, 32]))
    assert torch.equal(x, y) and torch.equal(x, z)

    # Without the wait, a card copies whatever the buffer held, or is lucky. The simulator tells.
    try:
        x, z = x.cpu(), z.cpu()
        tma_copy_kernel[(2, 3)](describe(x, [32, 32]), describe(z, [32, 32]), WAITS=False)
    except ExecutionError as error:
        print(f"\nWithout its wait, the copy is refused:\n{error}\n")
    else:
        raise AssertionError("the race went unnoticed")

    a = torch.randn(300, 200, device=DEVICE, dtype=torch.float16)
    b = torch.randn(200, 264, device=DEVICE, dtype=torch.float16)
    for kernel in (staged_kernel, specialized_kernel):
        c, compiled = matmul(kernel, a, b)
        torch.testing.assert_close(c, (a.float() @ b.float()).half(), rtol=2e-3, atol=2e-3)
        assert "prefetch.tensormap" in compiled.asm["ptx"]
    print(f"The result of each matmul matches PyTorch's on {DEVICE}.")

    if ON_HOPPER:
        benchmark(
            "gluon",
            contenders,
            axis="M = N = K",
            sizes=[2048, 4096, 8192],
            work=lambda size: 2 * size**3,
            unit=FLOP_PER_SECOND,
        )
    else:
        phases = [1, 2, 4, 8, 16, 32]
        conflicts = {"reading columns": [*map(bank_conflicts, phases)]}
        report("gluon", "extra cycles of each access", "max_phase", phases, conflicts)
