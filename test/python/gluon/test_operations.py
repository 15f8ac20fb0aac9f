"""What the fuzzer's kernels leave out: descriptors made on the GPU, reductions, limits, forms."""

import pytest
import torch

import despina
import despina.language as tl
from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia import ampere, hopper
from despina.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from despina.experimental.gluon.nvidia.hopper import TensorDescriptor
from gluon_kernels import describe, whole_numbers

ON_HOPPER = pytest.mark.backends("sim:sm_90", "cuda")
ON_GPUS = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")
ROWS = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
VECTOR = gl.BlockedLayout([1], [32], [4], [0])
SUMS = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])


@gluon.jit
def places(LAYOUT: gl.constexpr):
    return gl.set_auto_layout(gl.arange(0, 64 * 64).reshape(64, 64), LAYOUT)


@gluon.jit
def fetched(descriptor, row):
    tile = gl.allocate_shared_memory(descriptor.dtype, descriptor.block_shape, descriptor.layout)
    arrived = mbarrier.allocate_mbarrier()
    mbarrier.init(arrived, 1)
    mbarrier.expect(arrived, descriptor.block_type.nbytes)
    tma.async_load(descriptor, [row, 0], arrived, tile)
    mbarrier.wait(arrived, 0)
    mbarrier.invalidate(arrived)
    return tile


@gluon.jit
def ragged_kernel(source, lengths, out, PADDING: gl.constexpr):
    group = gl.program_id(0)
    shape, layout = [gl.load(lengths + group), 64], gl.NVMMASharedLayout(128, 16)
    rows = tma.make_tensor_descriptor(
        source + group * 4096, shape, [64, 1], [64, 64], layout, PADDING
    )
    gl.store(out + group * 4096 + places(ROWS), fetched(rows, 0).load(ROWS))


@ON_HOPPER
@pytest.mark.parametrize("padding, filler", [("zero", 0.0), ("nan", float("nan"))])
def test_a_descriptor_may_depend_on_memory(device, padding, filler):
    groups = 20000 if device == "cuda" else 5  # more than the table of maps has rows
    x, lengths = (
        whole_numbers(groups, 64, 64, device=device),
        torch.randint(1, 65, [groups]).to(device),
    )
    out = torch.empty_like(x)
    for _ in range(2):
        ragged_kernel[(groups,)](x, lengths, out, padding)
        inside = torch.arange(64, device=device)[:, None] < lengths[:, None, None]
        torch.testing.assert_close(out, x.where(inside, filler), rtol=0, atol=0, equal_nan=True)
        lengths = lengths.flip(0)


@gluon.jit
def reducing_kernel(source, target, REDUCE: gl.constexpr):
    REDUCE(target, [0, 0], fetched(source, gl.program_id(0) * 8))
    tma.store_wait(0)


@ON_HOPPER
@pytest.mark.parametrize(
    "name, dtype, combine",
    [
        ("add", "float32", torch.add),
        ("add", "bfloat16", torch.add),
        ("min", "int32", torch.minimum),
        ("max", "float16", torch.maximum),
        ("and", "int32", torch.bitwise_and),
        ("or", "int32", torch.bitwise_or),
        ("max", "int64", torch.maximum),
        ("xor", "int32", torch.bitwise_xor),
    ],
)
def test_tma_reduces_into_memory(device, name, dtype, combine):
    x = whole_numbers(24, 64, device=device).to(getattr(torch, dtype))
    total, layout = (
        x[16:].clone(),
        gl.NVMMASharedLayout.get_default_for([8, 64], getattr(gl, dtype)),
    )
    descriptors = (TensorDescriptor.from_tensor(each, [8, 64], layout) for each in (x, total))
    reducing_kernel[(2,)](*descriptors, getattr(tma, f"async_atomic_{name}"))
    assert torch.equal(total, combine(combine(x[16:], x[:8]), x[8:16]))


@ON_HOPPER
def test_bitwise_reductions_of_64_bits_need_an_unsigned_type(device):
    x = whole_numbers(16, 64, device=device).long()
    total, layout = x[8:].clone(), gl.NVMMASharedLayout(128, 64)

    def reduce_as(dtype):
        views = (
            TensorDescriptor.from_tensor(each.view(dtype), [8, 64], layout) for each in (x, total)
        )
        reducing_kernel[(1,)](*views, tma.async_atomic_or)

    reduce_as(torch.uint64)
    assert torch.equal(total, x[:8] | x[8:])
    with pytest.raises(despina.CompilationError, match="for int32, uint32, uint64, got int64"):
        reduce_as(torch.int64)


@gluon.jit
def invariant_kernel(a, b, out, steps):
    left = gl.convert_layout(gl.load(a + places(ROWS)), gl.DotOperandLayout(0, SUMS, 2))
    total = gl.zeros([64, 64], gl.float32, SUMS)
    for step in range(steps):
        product = hopper.warpgroup_mma(left, fetched(b, 64 * step), gl.zeros_like(total))
        total = gl.maximum(total, product) + gl.max(product, 1)[:, None]
    gl.store(out + places(SUMS), total)


@ON_HOPPER
def test_an_operand_in_registers_lasts_through_a_loop(device):
    a, b = whole_numbers(64, 64, device=device), whole_numbers(4, 64, 64, device=device)
    out = torch.empty(64, 64, device=device)
    invariant_kernel[(1,)](a, describe(b.view(-1, 64)), out, 4)
    expected = torch.zeros_like(out)
    for product in a.float() @ b.float():
        expected = expected.maximum(product) + product.amax(1, keepdim=True)
    assert torch.equal(out, expected)


@despina.jit
def doubled(x):
    return tl.where(x > 0, 2 * x, x)


@gluon.aggregate
class Counter:
    total: gl.tensor
    STEP: gl.constexpr

    @gluon.jit
    def advanced(self):
        return Counter(self.total + self.STEP, self.STEP)


@gluon.jit
def calling_kernel(x, steps):
    at = x + gl.arange(0, 128, VECTOR)
    counter = Counter(gl.load(at), 3)
    for _ in range(steps):
        counter = counter.advanced()
    gl.store(at, doubled(counter.total))


@ON_GPUS
def test_aggregates_and_calls_to_ordinary_functions(device):
    x = torch.arange(-64, 64, device=device)
    expected = (x + 12).where(x + 12 <= 0, 2 * (x + 12))
    calling_kernel[(1,)](x, 4)
    assert torch.equal(x, expected)


@gluon.jit
def counting_kernel(indices, out, tickets, COUNT: gl.constexpr):
    at = gl.arange(0, COUNT, VECTOR)
    zeros = gl.zeros([128], gl.int32, VECTOR)
    counts = gl.allocate_shared_memory(
        gl.int32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]), zeros
    )
    before = counts.atomic_scatter_add(gl.full_like(at, 1), gl.load(indices + at), 0, at < 100)
    gl.store(tickets + at, before, at < 100)
    gl.store(out + gl.arange(0, 128, VECTOR), counts.load(VECTOR))


@ON_GPUS
@pytest.mark.parametrize("count", [16, 128])
def test_atomics_in_shared_memory_count_each_element_once(device, count):
    indices, (out, tickets) = torch.randint(5, [count]).to(device), torch.zeros(2, 128).to(device)
    counting_kernel[(1,)](indices, out, tickets, count)
    indices = indices[:100]
    assert out.tolist() == indices.bincount(minlength=128).tolist()
    for index in range(5):
        assert sorted(tickets[: len(indices)][indices == index].tolist()) == [
            *range(int(out[index]))
        ]


@gluon.jit
def unfenced_kernel(x, out):
    tile = gl.allocate_shared_memory(out.dtype, [64, 64], out.layout, gl.load(x + places(ROWS)))
    tile.store(hopper.warpgroup_mma(tile, tile, gl.zeros([64, 64], gl.float32, SUMS)).to(out.dtype))
    tma.async_store(out, [0, 0], tile)
    tma.store_wait(0)


def test_a_gpu_gets_the_fences_that_a_role_leaves_out():
    arguments = torch.zeros(64, 64).half(), describe(torch.zeros(64, 64).half())
    simulated = unfenced_kernel.warmup(*arguments, grid=(1,))
    for_card = despina.compile(simulated.src, "sm_90")
    assert [each.asm["ptx"].count("fence.proxy.async") for each in (simulated, for_card)] == [0, 2]


@gluon.jit
def switching_kernel(x, lengths, out, KEEPS_OLD: gl.constexpr):
    layout: gl.constexpr = gl.NVMMASharedLayout(128, 16)
    rows = tma.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64], layout)
    total = gl.zeros([64, 64], gl.float16, ROWS)
    for step in range(4):
        old = rows
        if step % 2:
            shape = [gl.load(lengths + step), 64]
            rows = tma.make_tensor_descriptor(x, shape, [64, 1], [64, 64], layout)
        total += fetched(old if KEEPS_OLD else rows, 0).load(ROWS)
    gl.store(out + places(ROWS), total)


@ON_HOPPER
def test_a_descriptor_may_be_carried_until_its_line_makes_the_next(device):
    x, out = torch.ones(2, 64, 64, dtype=torch.float16, device=device)
    lengths = torch.tensor([0, 10, 0, 30], device=device)
    switching_kernel[(1,)](x, lengths, out, False)
    assert out[:, 0].tolist() == [4] * 10 + [2] * 20 + [1] * 34
    with pytest.raises(
        despina.CompilationError, match="takes the place of the one from an earlier"
    ):
        switching_kernel[(1,)](x, lengths, out, True)


@gluon.jit
def older_kernel(source, target):
    buffer = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    done = gl.allocate_shared_memory(gl.int64, [1], ampere.mbarrier.MBarrierLayout())
    ampere.mbarrier.init(done, count=1)
    ampere.async_copy.async_copy_global_to_shared(buffer, source + gl.arange(0, 128, VECTOR))
    ampere.async_copy.mbarrier_arrive(done)
    ampere.mbarrier.arrive(done)
    ampere.mbarrier.wait(done, 0)
    gl.thread_barrier()
    words = buffer._reinterpret(gl.int32, [128], buffer.layout)
    gl.store(target + gl.arange(0, 128, VECTOR), words.load(VECTOR))


@ON_GPUS
def test_the_older_spellings_and_a_copy_that_arrives(device):
    x, bits = torch.randn(128).to(device), torch.empty(128, dtype=torch.int32, device=device)
    older_kernel[(1,)](x, bits)
    assert torch.equal(bits, x.view(torch.int32))


@gluon.jit
def stuck_kernel():
    never = mbarrier.allocate_mbarrier()
    mbarrier.init(never, 1)
    mbarrier.wait(never, 0)


def test_a_time_limit_is_compiled_only_for_debugging():
    plain, limited = (stuck_kernel.warmup(grid=(1,), debug=debug) for debug in (False, True))
    assert "globaltimer" in limited.asm["ptx"] and "globaltimer" not in plain.asm["ptx"]


@gluon.jit
def copying_kernel(source, out):
    tma.prefetch_descriptor(source)
    gl.store(out + places(ROWS), fetched(source, 0).load(ROWS))


@ON_HOPPER
@pytest.mark.parametrize("promotion", [0, 64, 256])
def test_a_descriptor_is_prefetched_and_has_its_own_promotion(device, promotion):
    x, layout = whole_numbers(64, 64, device=device), gl.NVMMASharedLayout(128, 16)
    out = torch.empty_like(x)
    source = TensorDescriptor.from_tensor(x, [64, 64], layout, l2_promotion=promotion)
    compiled = copying_kernel[(1,)](source, out)
    assert torch.equal(out, x) and "prefetch.tensormap" in compiled.asm["ptx"]
    assert f"promotion {promotion}>" in compiled._listings["gpu"]
