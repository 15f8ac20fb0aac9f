"""Layouts mean what Gluon says they mean, and a mistake with one is explained."""

import inspect

import pytest
import torch

from despina import CompilationError
from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language import amd
from despina.experimental.gluon.language.nvidia import blackwell, hopper

ON_GPUS = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")
ONE_EACH, PAIRS = (gl.BlockedLayout([size], [32], [4], [0]) for size in (1, 2))
ROWS = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
PLAIN = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])


@gluon.jit
def holders_kernel(out, LAYOUT: gl.constexpr):
    places = gl.set_auto_layout(gl.arange(0, 64 * 32).reshape(64, 32), LAYOUT)
    thread = gl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r,r", [places], gl.int32, False, 1)
    gl.store(out + places, thread)


@ON_GPUS
@pytest.mark.parametrize(
    "layout, holder",
    [
        (ROWS, lambda i, j: i % 16 * 8 + j // 4),
        (
            gl.BlockedLayout([2, 1], [8, 4], [2, 2], [0, 1]),
            lambda i, j: i // 2 % 8 + j % 4 * 8 + i // 16 % 2 * 32 + j // 4 % 2 * 64,
        ),
        # PTX ISA, "Matrix fragments for mma.m16n8k16" and "Register fragment for wgmma".
        (
            gl.NVMMADistributedLayout([2, 0], [2, 2], [16, 8]),
            lambda i, j: i % 8 * 4 + j % 8 // 2 + j // 8 % 2 * 32 + i // 16 % 2 * 64,
        ),
        (
            gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 32, 16]),
            lambda i, j: i % 8 * 4 + j % 8 // 2 + i // 16 * 32,
        ),
    ],
)
def test_each_element_is_in_the_thread_that_its_layout_names(device, layout, holder):
    out = torch.empty(64, 32, dtype=torch.int32, device=device)
    holders_kernel[(1,)](out, layout)
    assert out.tolist() == [[holder(i, j) for j in range(32)] for i in range(64)]
    drawn = [line.split() for line in layout.format_tensor_view([64, 32]).splitlines()]
    assert out.tolist() == [[int(cell[1:].partition(":")[0]) for cell in row] for row in drawn]


@gluon.jit
def bytes_kernel(out, LAYOUT: gl.constexpr):
    buffer = gl.allocate_shared_memory(gl.int32, [32, 32], LAYOUT)
    places = gl.set_auto_layout(gl.arange(0, 1024).reshape(32, 32), ROWS)
    buffer.store(places)
    gl.store(out + places, buffer.reinterpret(gl.int32, [32, 32], PLAIN).load(ROWS))


@ON_GPUS
@pytest.mark.parametrize(
    "layout, offset",
    [
        (gl.SwizzledSharedLayout(1, 1, 1, [0, 1]), lambda i, j: 32 * j + i),
        (gl.SwizzledSharedLayout(2, 4, 4, [1, 0]), lambda i, j: 32 * i + (j ^ i // 4 % 4 * 2)),
        # PTX ISA, "Swizzling modes".
        (gl.NVMMASharedLayout(128, 32), lambda i, j: 32 * i + (j ^ i % 8 * 4)),
        (
            gl.NVMMASharedLayout(64, 32),
            lambda i, j: j // 16 * 512 + 16 * i + (j % 16 ^ i // 2 % 4 * 4),
        ),
    ],
)
def test_each_element_is_at_the_offset_that_its_layout_names(device, layout, offset):
    out = torch.empty(1024, dtype=torch.int32, device=device)
    bytes_kernel[(1,)](out, layout)
    stored = out.tolist()
    assert [stored[offset(i, j)] for i in range(32) for j in range(32)] == [*range(1024)]


@pytest.mark.parametrize(
    "layout, extra",
    [
        (PLAIN, 31),
        (gl.SwizzledSharedLayout(1, 1, 8, [1, 0]), 3),
        (gl.SwizzledSharedLayout(1, 1, 32, [1, 0]), 0),
        (gl.PaddedSharedLayout.with_identity_for([[32, 1]], [32, 4 * 8], [1, 0]), 0),
    ],
)
def test_bank_conflicts_of_reading_columns(layout, extra):
    columns = gl.BlockedLayout([1, 1], [32, 1], [1, 32], [0, 1])
    tile = gl.distributed_type(gl.float32, [32, 32], columns)
    assert (
        gl.bank_conflicts(tile, gl.shared_memory_descriptor_type(gl.float32, [32, 32], layout))
        == extra
    )


def two_layouts():
    x = gl.arange(0, 256, ONE_EACH)
    y = gl.arange(0, 256, PAIRS)
    x += y


def no_slice():
    x = gl.zeros([32, 32], gl.int32, ROWS)
    x += gl.arange(0, 32, ONE_EACH)[:, None]


def wrong_rank():
    gl.arange(0, 32, ROWS)


def wrong_warps():
    gl.arange(0, 32, gl.BlockedLayout([1], [32], [8], [0]))


def wrong_accumulator():
    tile = gl.allocate_shared_memory(gl.float16, [64, 64], gl.NVMMASharedLayout(128, 16))
    hopper.warpgroup_mma(tile, tile, gl.zeros([64, 64], gl.float32, ROWS))


def wrong_operand():
    tile = gl.allocate_shared_memory(gl.float16, [64, 64], PLAIN)
    hopper.warpgroup_mma(tile, tile, gl.zeros([64, 64], gl.float32))


def in_flight():
    tile = gl.allocate_shared_memory(gl.float16, [64, 64], gl.NVMMASharedLayout(128, 16))
    total = hopper.warpgroup_mma(tile, tile, gl.zeros([64, 64], gl.float32), is_async=True)
    tile.store(total.to(gl.float16))


def too_narrow_to_swizzle():
    gl.allocate_shared_memory(gl.float16, [64, 16], gl.NVMMASharedLayout(128, 16))


def for_amd():
    gl.zeros([32, 32], gl.float32, amd.AMDMFMALayout(3, [32, 32, 8], True, [4, 1]))


def for_blackwell():
    blackwell.allocate_tensor_memory(gl.float32, [128, 128], None)


MISTAKES = {
    two_layouts: ["size_per_thread=[1]", "size_per_thread=[2]", ":{first}", "gl.convert_layout"],
    no_slice: ["gl.SliceLayout(1, x.type.layout)", ":{first}"],
    wrong_rank: ["has rank 2", "gl.SliceLayout"],
    wrong_warps: ["is for 8 warps", "launched with 4"],
    wrong_accumulator: ["cannot accumulate in BlockedLayout", "NVMMADistributedLayout(version=[3"],
    wrong_operand: ["cannot read", "get_default_for([64, 64], gl.float16)"],
    in_flight: ["may still be running", "warpgroup_mma_wait"],
    too_narrow_to_swizzle: ["needs 64 elements along axis 1", "get_default_for"],
    for_amd: ["AMD"],
    for_blackwell: ["tensor memory"],
}


@pytest.mark.parametrize("kernel", MISTAKES)
def test_a_mistake_is_told_at_its_line_with_what_would_fit(kernel):
    lines, start = inspect.getsourcelines(kernel)
    with pytest.raises(CompilationError) as error:
        gluon.jit(kernel)[(1,)]()
    assert f"test_layouts.py:{start + len(lines) - 1}:" in str(error.value)
    for words in MISTAKES[kernel]:
        assert words.format(first=start + 1) in str(error.value)
