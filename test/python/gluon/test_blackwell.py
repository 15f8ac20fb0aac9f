"""Gluon's tensor memory and its products, on exact data."""

import inspect

import pytest
import torch

import despina
from despina.compiler.errors import CompilationError
from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia import blackwell
from despina.experimental.gluon.language.nvidia.blackwell import (
    TensorMemoryLayout,
    allocate_tensor_memory,
    mbarrier,
    tcgen05_mma,
    tma,
)
from despina.runtime.errors import ExecutionError, OutOfResources
from gluon_kernels import STAGES, describe, make_mbarriers, whole_numbers

pytestmark = pytest.mark.backends("sim:sm_100")
SWIZZLED = gl.NVMMASharedLayout(128, 16)


@gluon.jit
def places(rows: gl.constexpr, columns: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [gl.num_warps(), 1], [1, 0])
    return gl.set_auto_layout(gl.arange(0, rows * columns).reshape(rows, columns), layout)


@gluon.jit
def read(source, rows: gl.constexpr, columns: gl.constexpr):
    return gl.load(source + places(rows, columns))


@gluon.jit
def write(target, buffer):
    offsets = places(buffer.shape[0], buffer.shape[1])
    gl.store(target + offsets, buffer.load(offsets.type.layout))


@gluon.jit
def shared(tile):
    layout: gl.constexpr = gl.NVMMASharedLayout.get_default_for(tile.shape, tile.dtype)
    buffer = gl.allocate_shared_memory(tile.dtype, tile.shape, layout, tile)
    blackwell.fence_async_shared()
    return buffer


@gluon.jit
def finish_products():
    done = mbarrier.allocate_mbarrier()
    mbarrier.init(done, 1)
    blackwell.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    mbarrier.invalidate(done)


@gluon.jit
def swap_halves(source, target, M: gl.constexpr, LAYOUT: gl.constexpr):
    buffer = allocate_tensor_memory(source.dtype.element_ty, [M, 64], LAYOUT, read(source, M, 64))
    left, right = buffer.slice(0, 32), buffer.slice(32, 32)
    first, second = left.load(left.get_reg_layout()), right.load(right.get_reg_layout())
    left.store(second)
    right.store(first)
    write(target, buffer)


@pytest.mark.parametrize(
    ("dtype", "rows", "block", "stride", "warps"),
    [
        (torch.float32, 128, (128, 64), 1, 4),
        (torch.float32, 256, (128, 32), 1, 8),
        (torch.float32, 64, (64, 32), 1, 4),
        (torch.float16, 64, (64, 64), 1, 8),
        (torch.float16, 128, (64, 16), 2, 4),
        (torch.int8, 128, (128, 64), 1, 8),
    ],
)
def test_slices_are_the_columns_that_they_name(device, dtype, rows, block, stride, warps):
    x = torch.randint(-100, 100, (rows, 64)).to(dtype)
    y = torch.empty_like(x)
    swap_halves[(1,)](x, y, rows, TensorMemoryLayout(block, stride), num_warps=warps)
    assert torch.equal(y, x.roll(32, 1))


@gluon.jit
def product(
    a, b, c, M: gl.constexpr, LAYOUT: gl.constexpr, LEFT: gl.constexpr, WAITS: gl.constexpr
):
    if LEFT is None:
        left = shared(read(a, M, 32))
    else:
        left = allocate_tensor_memory(a.dtype.element_ty, [M, 32], LEFT, read(a, M, 32))
    total = allocate_tensor_memory(c.dtype.element_ty, [M, 64], LAYOUT, read(c, M, 64))
    right = shared(read(b, 64, 32))
    tcgen05_mma(left, right.permute([1, 0]), total)
    tcgen05_mma(left, right.permute([1, 0]), total, use_acc=False, pred=gl.program_id(0) > 0)
    if WAITS:
        finish_products()
    write(c, total)
    left = left._keep_alive() if LEFT is None else None
    right._keep_alive()


@pytest.mark.parametrize(
    ("dtype", "sums", "rows", "block", "left"),
    [
        (torch.float16, torch.float32, 128, (128, 64), None),
        (torch.bfloat16, torch.float32, 256, (128, 32), TensorMemoryLayout((128, 16), 1)),
        (torch.float16, torch.float16, 64, (64, 32), None),
        (torch.float16, torch.float32, 128, (64, 64), TensorMemoryLayout((64, 32), 1)),
        (torch.float32, torch.float32, 128, (128, 64), None),
        (torch.float8_e4m3fn, torch.float32, 64, (64, 64), None),
        (torch.int8, torch.int32, 128, (128, 16), None),
    ],
)
def test_a_product_adds_to_its_accumulator(device, dtype, sums, rows, block, left):
    a, b, c = (whole_numbers(*shape, device=device) for shape in ((rows, 32), (64, 32), (rows, 64)))
    expected, c = c.float() + a.float() @ b.float().T, c.to(sums)
    layout = TensorMemoryLayout(block, 4 // sums.itemsize)
    product[(1,)](a.to(dtype), b.to(dtype), c, rows, layout, left, True)
    assert torch.equal(c.float(), expected)


def test_reading_a_product_too_early_is_reported(device):
    a, c = torch.ones(128, 32).half(), torch.ones(128, 64)
    with pytest.raises(ExecutionError, match=r"test_blackwell\.py.*tcgen05-hazard"):
        product[(1,)](a, a, c, 128, TensorMemoryLayout((128, 64), 1), None, False)


@gluon.jit
def scaled_product(a, b, a_scales, b_scales, c, FORMAT: gl.constexpr, GROUPS: gl.constexpr):
    layout: gl.constexpr = blackwell.TensorMemoryScalesLayout()
    kind: gl.constexpr = a_scales.dtype.element_ty
    left_scales = allocate_tensor_memory(kind, [128, GROUPS], layout, read(a_scales, 128, GROUPS))
    right_scales = allocate_tensor_memory(kind, [64, GROUPS], layout, read(b_scales, 64, GROUPS))
    left, right = shared(read(a, 128, 128)), shared(read(b, 64, 128)).permute([1, 0])
    total = allocate_tensor_memory(gl.float32, [128, 64], TensorMemoryLayout((128, 64), 1))
    blackwell.tcgen05_mma_scaled(
        left, right, total, left_scales, right_scales, FORMAT, FORMAT, use_acc=False
    )
    finish_products()
    write(c, total)


def scaled_operand(rows, format, groups):
    """The bytes, the scales, and the numbers that they stand for."""
    exponents = torch.randint(-1, 2, (rows, groups))
    scales = (2.0**exponents).to(torch.float8_e4m3fn) if groups == 16 else (exponents + 127).byte()
    if format == "e2m1":
        codes = torch.randint(0, 8, (rows, 256))
        values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes]
        raw = (codes[:, ::2] | codes[:, 1::2] << 4).byte()
    else:
        values = torch.randint(-3, 4, (rows, 128)).float()
        raw = values.to(torch.float8_e4m3fn)
    return raw, scales, values * (2.0**exponents).repeat_interleave(values.shape[1] // groups, 1)


@pytest.mark.parametrize(("format", "groups"), [("e4m3", 4), ("e2m1", 8), ("e2m1", 16)])
def test_microscaling_formats(device, format, groups):
    a, a_scales, left = scaled_operand(128, format, groups)
    b, b_scales, right = scaled_operand(64, format, groups)
    c = torch.empty(128, 64)
    scaled_product[(1,)](a, b, a_scales, b_scales, c, format, groups)
    assert torch.equal(c, left @ right.T)


@gluon.jit
def load_tiles(a, b, left, right, full, empty, steps):
    for step in range(steps):
        stage = step % STAGES
        mbarrier.wait(empty.index(stage), step // STAGES & 1 ^ 1)
        mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        tma.async_load(a, [step * 128, 0], full.index(stage), left.index(stage))
        tma.async_load(b, [0, 0], full.index(stage), right.index(stage))


@gluon.jit
def issue(left, right, full, empty, totals, ready, free, steps):
    for step in range(steps):
        stage, phase = step % STAGES, step // STAGES & 1
        mbarrier.wait(free.index(stage), phase ^ 1)
        mbarrier.wait(full.index(stage), phase)
        operands = left.index(stage), right.index(stage), totals.index(stage)
        tcgen05_mma(*operands, use_acc=False, mbarriers=[empty.index(stage), ready.index(stage)])


@gluon.jit
def store_results(c, totals, ready, free, steps):
    """Each half of the descriptor's block leaves by itself."""
    half = gl.allocate_shared_memory(c.dtype, [128, 64], c.layout)
    for step in range(steps):
        mbarrier.wait(ready.index(step % STAGES), step // STAGES & 1)
        for start in gl.static_range(0, 128, 64):
            part = totals.index(step % STAGES).slice(start, 64)
            half.store(part.load(part.get_reg_layout()).to(c.dtype))
            blackwell.fence_async_shared()
            tma.async_store(c, [step * 128, start], half)
            tma.store_wait(0)
        mbarrier.arrive(free.index(step % STAGES))


@gluon.jit
def three_roles(a, b, c, steps):
    left = gl.allocate_shared_memory(a.dtype, [STAGES, 128, 64], a.layout)
    right = gl.allocate_shared_memory(b.dtype, [STAGES, 64, 128], b.layout)
    operands = left, right, make_mbarriers(1), make_mbarriers(1)
    layout: gl.constexpr = TensorMemoryLayout((128, 128), 1)
    totals = allocate_tensor_memory(gl.float32, [STAGES, 128, 128], layout)
    results = totals, make_mbarriers(1), make_mbarriers(1), steps
    workers = [(load_tiles, (a, b, *operands, steps)), (issue, (*operands, *results))]
    gl.warp_specialize([(store_results, (c, *results)), *workers], [1, 1], [24, 24])


def test_three_roles_share_two_accumulators(device, monkeypatch):
    a, b = whole_numbers(640, 64, device=device), whole_numbers(64, 128, device=device)
    for seed in range(3):
        monkeypatch.setenv("DESPINA_SIM_SEED", str(seed))
        c = a.new_zeros(640, 128)
        descriptors = describe(a, (128, 64)), describe(b, (64, 128)), describe(c, (128, 128))
        compiled = three_roles[(1,)](*descriptors, 5)
        assert torch.equal(c.float(), a.float() @ b.float())
    assert despina.compile(compiled.src, "sm_100").asm["cubin"]


@gluon.jit
def sums(columns: gl.constexpr = 64):
    return allocate_tensor_memory(gl.float32, [128, columns], TensorMemoryLayout((128, 64), 1))


@gluon.jit
def halves(rows: gl.constexpr, layout: gl.constexpr = SWIZZLED):
    return gl.allocate_shared_memory(gl.float16, [rows, 64], layout)


def wrong_block():
    allocate_tensor_memory(gl.float32, [32, 64], TensorMemoryLayout((32, 64), 1))


def wrong_type():
    sums().store(gl.zeros([128, 64], gl.float16))


def wrong_slice():
    sums(128).slice(48, 32)


def too_large_a_view():
    sums().reinterpret(shape=[128, 128])


def wrong_shapes():
    tcgen05_mma(halves(64), halves(64), sums())


def packed_accumulator():
    tcgen05_mma(halves(128), halves(64), sums().reinterpret(gl.float16))


def unreadable_operand():
    tcgen05_mma(halves(128, gl.SwizzledSharedLayout(1, 1, 8, [1, 0])), halves(64), sums())


def pair_of_blocks():
    allocate_tensor_memory(gl.float32, [128, 64], TensorMemoryLayout((128, 64), 1, two_ctas=True))


def copy_from_shared():
    blackwell.tcgen05_copy(halves(128), sums())


MISTAKES = {
    wrong_block: "64 or 128 rows",
    wrong_type: "its type with .to()",
    wrong_slice: "no slice of 32 columns from 48",
    too_large_a_view: "no room",
    wrong_shapes: "M by K, K by N and M by N",
    packed_accumulator: "col_stride=2",
    unreadable_operand: "cannot read its left operand",
    pair_of_blocks: "programs of one block",
    copy_from_shared: "only from registers",
}


@pytest.mark.parametrize("kernel", MISTAKES)
def test_a_mistake_is_told_at_its_line(device, kernel):
    lines, start = inspect.getsourcelines(kernel)
    with pytest.raises(CompilationError) as error:
        gluon.jit(kernel)[(1,)]()
    assert f"test_blackwell.py:{start + len(lines) - 1}:" in str(error.value)
    assert MISTAKES[kernel] in str(error.value)


def test_the_limits_of_a_block(device):
    @gluon.jit
    def kernel(target, COLUMNS: gl.constexpr):
        write(target, sums(COLUMNS).slice(0, 64))

    with pytest.raises(OutOfResources, match="tensor memory"):
        kernel[(1,)](torch.empty(128, 64), 1024)
    with pytest.raises(CompilationError, match="4, 8 or more warps"):
        kernel[(1,)](torch.empty(128, 64), 64, num_warps=2)
