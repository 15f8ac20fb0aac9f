"""Triton's PTX for Blackwell, which real cards have tested, pins down the simulator's model."""

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier
from triton.tools.tensor_descriptor import TensorDescriptor

from triton_ptx import simulating

slow = pytest.mark.slow
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
FP8 = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scaled_operand(rows, depth, kind, block):
    """Return a multiplicand's bytes, its scales, and its values, all of them exact in a sum."""
    if kind == "e2m1":
        codes = torch.randint(16, (rows, depth), dtype=torch.uint8)
        data, values = codes[:, ::2] | codes[:, 1::2] << 4, E2M1[codes.long()]
    else:
        values = torch.randint(-7, 8, (rows, depth)).float()
        data = values.to(FP8[kind]).view(torch.uint8)
    if block == 16:
        factors = torch.randint(1, 7, (rows, depth // block)) / 2
        scales = factors.to(torch.float8_e4m3fn)
    else:
        scales = torch.randint(125, 130, (rows, depth // block), dtype=torch.uint8)
        factors = 2.0 ** (scales.int() - 127)
    return data, scales, values.double() * factors.repeat_interleave(block, 1)


@triton.jit
def load_tile(x, step, ROWS: tl.constexpr, WIDTH: tl.constexpr, steps):
    columns = step * WIDTH + tl.arange(0, WIDTH)
    return tl.load(x + tl.arange(0, ROWS)[:, None] * WIDTH * steps + columns)


@triton.jit
def load_blocked_scales(x, step, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    """Scales that lie in blocks of 128 rows by 4, as tcgen05.cp takes them."""
    blocks = x.load([0, 0, step * (WIDTH // 4), 0, 0]).reshape(ROWS // 128, WIDTH // 4, 32, 4, 4)
    return blocks.trans(0, 3, 2, 1, 4).reshape(ROWS, WIDTH)


@triton.jit
def multiply_scaled(
    a,
    a_scales,
    b,
    b_scales,
    out,
    steps,
    N: tl.constexpr,
    K: tl.constexpr,
    A: tl.constexpr,
    B: tl.constexpr,
    BLOCK: tl.constexpr,
    TMA: tl.constexpr,
):
    A_BYTES: tl.constexpr = K // 2 if A == "e2m1" else K
    B_BYTES: tl.constexpr = K // 2 if B == "e2m1" else K
    total = tl.zeros((128, N), tl.float32)
    for step in range(steps):
        if TMA:
            x, y = a.load([0, step * A_BYTES]), b.load([0, step * B_BYTES])
            x_scales = load_blocked_scales(a_scales, step, 128, K // BLOCK)
            y_scales = load_blocked_scales(b_scales, step, N, K // BLOCK)
        else:
            x, y = load_tile(a, step, 128, A_BYTES, steps), load_tile(b, step, N, B_BYTES, steps)
            x_scales = load_tile(a_scales, step, 128, K // BLOCK, steps)
            y_scales = load_tile(b_scales, step, N, K // BLOCK, steps)
        total = tl.dot_scaled(x, x_scales, A, y.T, y_scales, B, total)
    tl.store(out + tl.arange(0, 128)[:, None] * N + tl.arange(0, N), total)


def descriptors(data, scales, steps):
    rows, count = scales.shape
    blocks = scales.view(rows // 128, 4, 32, count // 4, 4).permute(0, 3, 2, 1, 4)
    blocks = blocks.reshape(1, rows // 128, count // 4, 2, 256)
    yield TensorDescriptor.from_tensor(data, [rows, data.shape[1] // steps])
    yield TensorDescriptor.from_tensor(blocks, [1, rows // 128, count // 4 // steps, 2, 256])


@pytest.mark.parametrize(
    ("arch", "a", "b", "block", "columns", "tma", "instruction"),
    [
        (100, "e4m3", "e5m2", 32, 128, False, "kind::mxf8f6f4"),
        (100, "e2m1", "e2m1", 16, 256, True, "tcgen05.cp"),
        (120, "e4m3", "e4m3", 32, 32, False, "kind::mxf8f6f4"),
        *(
            pytest.param(100, a, b, block, columns, tma, f"kind::{kind}.", marks=slow)
            for a, b, block, kind in [
                ("e5m2", "e4m3", 32, "mxf8f6f4"),
                ("e4m3", "e2m1", 32, "mxf8f6f4"),
                ("e2m1", "e5m2", 32, "mxf8f6f4"),
                ("e2m1", "e2m1", 32, "mxf4"),
                ("e2m1", "e2m1", 16, "mxf4nvf4"),
            ]
            for columns, tma in [(64, False), (256, False), (128, True)]
        ),
        pytest.param(103, "e2m1", "e2m1", 32, 256, True, "kind::mxf4.", marks=slow),
        pytest.param(120, "e5m2", "e5m2", 32, 128, True, "kind::mxf8f6f4", marks=slow),
        pytest.param(120, "e4m3", "e2m1", 32, 64, False, "mma.sync", marks=slow),
        pytest.param(120, "e2m1", "e2m1", 32, 64, False, "scale_vec::2X", marks=slow),
        pytest.param(120, "e2m1", "e2m1", 16, 64, False, "scale_vec::4X", marks=slow),
    ],
)
def test_dot_scaled(arch, a, b, block, columns, tma, instruction):
    steps, depth = 3, 128
    *left, x = scaled_operand(128, steps * depth, a, block)
    *right, y = scaled_operand(columns, steps * depth, b, block)
    if tma:
        left, right = descriptors(*left, steps), descriptors(*right, steps)
    out = torch.zeros(128, columns)
    with simulating(arch, instruction):
        multiply_scaled[(1,)](*left, *right, out, steps, columns, depth, a, b, block, tma)
    assert torch.equal(out.double(), x @ y.T)


@triton.jit
def multiply(a, b, out, steps, N: tl.constexpr, TRANSPOSED: tl.constexpr, ROLES: tl.constexpr):
    M: tl.constexpr = out.block_shape[0]
    for tile in tl.static_range(2):
        total = tl.zeros((M, N), out.dtype)
        for step in tl.range(steps, warp_specialize=ROLES and tile == 0):
            x = a.load([64 * step, tile * M]).T if TRANSPOSED else a.load([tile * M, 64 * step])
            y = b.load([64 * step, 0]) if TRANSPOSED else b.load([0, 64 * step]).T
            total = tl.dot(x, y, total, out_dtype=out.dtype)
        out.store([tile * M, 0], total)


@pytest.mark.parametrize(
    ("dtype", "result", "rows", "columns", "transposed", "roles", "instruction"),
    [
        (torch.bfloat16, torch.float32, 128, 64, True, True, "setmaxnreg"),
        (torch.float16, torch.float16, 64, 32, False, False, "pack::16b"),
        *(
            pytest.param(dtype, result, rows, columns, transposed, False, kind, marks=slow)
            for dtype, result, kind in [
                (torch.float16, torch.float32, "kind::f16"),
                (torch.float8_e5m2, torch.float32, "kind::f8f6f4"),
                (torch.float32, torch.float32, "kind::tf32"),
            ]
            for rows, columns, transposed in [(64, 256, True), (128, 16, False), (256, 32, True)]
            if dtype.itemsize < 4 or not transposed
        ),
    ],
)
def test_dot(dtype, result, rows, columns, transposed, roles, instruction):
    a, b = torch.randint(-3, 4, (2 * rows, 192)), torch.randint(-3, 4, (columns, 192))
    out = torch.zeros(2 * rows, columns, dtype=result)

    def describe(x, height):
        if transposed:
            return TensorDescriptor.from_tensor(x.T.contiguous().to(dtype), [64, height])
        return TensorDescriptor.from_tensor(x.to(dtype), [height, 64])

    arguments = describe(a, rows), describe(b, columns)
    with simulating(100, instruction):
        target = TensorDescriptor.from_tensor(out, [rows, columns])
        multiply[(1,)](*arguments, target, 3, columns, transposed, roles, num_stages=2)
    assert torch.equal(out.long(), a @ b.T)


@triton.jit
def permute_rows(x, out, order):
    rows = tl.arange(0, 32)
    out.scatter(x.gather(tl.load(order + rows), 0), 31 - rows, 0)


def test_gather_and_scatter():
    x, out, order = torch.randn(32, 64), torch.zeros(32, 64), torch.randperm(32).int()
    with simulating(100, "gather4", "scatter4"):
        permute_rows[(1,)](*(TensorDescriptor.from_tensor(t, [1, 64]) for t in (x, out)), order)
    assert torch.equal(out, x[order].flip(0))


@gluon.jit
def offsets_of(layout: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    return rows[:, None] * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def through_tensor_memory(x, out, M: gl.constexpr, SHAPE: gl.constexpr, STRIDE: gl.constexpr):
    """Tensor memory is filled by rows, or by a copy, and read in another shape."""
    dtype: gl.constexpr = x.dtype.element_ty
    place: gl.constexpr = blackwell.TensorMemoryLayout((M, 64), col_stride=STRIDE)
    rows: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (M, 64), place, 4)
    memory = blackwell.allocate_tensor_memory(dtype, [M, 64], place)
    tile = gl.load(x + offsets_of(rows, M, 64))
    if SHAPE == "copy":
        source = gl.allocate_shared_memory(dtype, [M, 64], gl.NVMMASharedLayout(128, 32), tile)
        done = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
        mbarrier.init(done, count=1)
        fence_async_shared()
        blackwell.tcgen05_copy(source, memory)
        blackwell.tcgen05_commit(done)
        mbarrier.wait(done, 0, deps=[source])
        other: gl.constexpr = rows
    else:
        memory.store(tile)
        other: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (M, 64), place, 4, SHAPE)
    gl.store(out + offsets_of(other, M, 64), memory.load(other))


@pytest.mark.parametrize(
    ("dtype", "rows", "shape", "stride"),
    [
        (torch.float32, 128, "16x64b", 1),
        (torch.float32, 64, "16x128b", 1),
        (torch.float32, 128, "16x256b", 1),
        (torch.float16, 128, "16x256b", 2),
        (torch.float32, 128, "copy", 1),
    ],
)
def test_shapes_of_tensor_memory(dtype, rows, shape, stride):
    x, out = torch.randn(rows, 64, dtype=dtype), torch.zeros(rows, 64, dtype=dtype)
    with simulating(100, "cp.cta_group::1.128x256b" if shape == "copy" else shape):
        through_tensor_memory[(1,)](x, out, rows, shape, stride)
    assert torch.equal(out, x)


@gluon.jit
def load_to_shared(x, ROWS: gl.constexpr, COLUMNS: gl.constexpr, BLOCKS: gl.constexpr):
    spread: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], cga_layout=BLOCKS)
    bits: gl.constexpr = x.dtype.element_ty.primitive_bitwidth
    layout: gl.constexpr = gl.NVMMASharedLayout(32, bits, cga_layout=BLOCKS)
    tile = gl.load(x + offsets_of(spread, ROWS, COLUMNS))
    return gl.allocate_shared_memory(x.dtype.element_ty, [ROWS, COLUMNS], layout, tile)


@gluon.jit
def one_product(a, b, out, M: gl.constexpr, PAIR: gl.constexpr, A_IN_TENSOR_MEMORY: gl.constexpr):
    if A_IN_TENSOR_MEMORY:
        packed: gl.constexpr = blackwell.TensorMemoryLayout((M, 64), col_stride=1)
        held: gl.constexpr = blackwell.get_tmem_reg_layout(a.dtype.element_ty, (M, 64), packed, 4)
        tile = gl.load(a + offsets_of(held, M, 64))
        left = blackwell.allocate_tensor_memory(tile.dtype, [M, 64], packed, tile)
    else:
        left = load_to_shared(a, M, 64, [[1, 0]] if PAIR else [])
    right = load_to_shared(b, 64, 64, [[0, 1]] if PAIR else [])
    fence_async_shared(cluster=PAIR)
    counter: gl.constexpr = mbarrier.MBarrierLayout(cga_layout=[[0]] if PAIR else [])
    done = gl.allocate_shared_memory(gl.int64, [1], counter)
    mbarrier.init(done, count=1)
    place: gl.constexpr = blackwell.TensorMemoryLayout(
        (M // 2 if PAIR else M, 64), 1, (2, 1) if PAIR else None, PAIR
    )
    total = blackwell.allocate_tensor_memory(out.dtype.element_ty, [M, 64], place)
    blackwell.tcgen05_mma(left, right, total, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, 0)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(
        total.dtype, (M, 64), place, 4, cga_layout=[[1, 0]] if PAIR else []
    )
    gl.store(out + offsets_of(layout, M, 64), total.load(layout))


@pytest.mark.parametrize(
    ("dtype", "rows", "pair", "a_in_tensor_memory", "instruction"),
    [
        (torch.float16, 256, True, False, "cta_group::2"),
        (torch.float16, 128, True, False, "cta_group::2"),
        (torch.float8_e4m3fn, 128, False, True, "kind::f8f6f4"),
        (torch.bfloat16, 64, False, True, "kind::f16"),
    ],
)
def test_one_product(dtype, rows, pair, a_in_tensor_memory, instruction):
    a, b = torch.randint(-7, 8, (rows, 64)), torch.randint(-7, 8, (64, 64))
    out = torch.zeros(rows, 64)
    with simulating(100, instruction):
        options = rows, pair, a_in_tensor_memory
        one_product[(1,)](a.to(dtype), b.to(dtype), out, *options, num_ctas=1 + pair)
    assert torch.equal(out.long(), a @ b)


@gluon.jit
def transpose_bytes(x, out):
    """The accumulator's layout is stored, and an operand's loaded, across the rows of a buffer."""
    product: gl.constexpr = gl.NVMMADistributedLayout([2, 0], [4, 1], [16, 8])
    operand: gl.constexpr = gl.DotOperandLayout(0, product, 4)
    by_columns: gl.constexpr = gl.NVMMASharedLayout(64, 8, transposed=True)
    tile = gl.load(x + offsets_of(product, 64, 64))
    buffer = gl.allocate_shared_memory(gl.int8, [64, 64], by_columns, tile)
    gl.store(out + offsets_of(operand, 64, 64), buffer.load(operand))


def test_matrices_of_bytes():
    x, out = torch.randint(-99, 99, (2, 64, 64), dtype=torch.int8)
    with simulating(100, "ldmatrix.sync.aligned.m16n16", "stmatrix.sync.aligned.m16n8"):
        transpose_bytes[(1,)](x, out)
    assert torch.equal(out, x)
