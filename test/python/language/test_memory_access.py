"""Loads and stores through pointers, block pointers and tensor descriptors."""

import pytest
import torch

from despina.tools.tensor_descriptor import TensorDescriptor
from kernels import kernel_of, whole


def launch(device, body, **tensors):
    """Runs `body` as one program, and gives the tensors as it left them."""
    moved = [tensor.to(device, copy=True) for tensor in tensors.values()]
    kernel_of(", ".join(tensors), body)[(1,)](*moved)
    return [tensor.cpu() for tensor in moved]


def test_masked_lanes_read_as_other_or_zero(device):
    body = """
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i, mask=i < 3, eviction_policy="evict_last"))
    tl.store(out + 8 + i, tl.load(x + i, i < 3, -i, cache_modifier=".cg"), mask=i < 6)
    (out + 15).store(tl.load(x + 100, mask=False, other=-0.5, volatile=True), cache_modifier=".wt")
    """
    _, out = launch(device, body, x=torch.ones(3, dtype=torch.float16), out=torch.full((16,), 9.0))
    assert out.tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, -3, -4, -5, 9, -0.5]


def test_offsets_keep_their_value(device):
    body = """
    middle = x + 256
    small = tl.load(n).to(tl.uint8)
    tl.store(out + 0, tl.load(middle + small))
    tl.store(out + 1, tl.load(middle - small))
    tl.store(out + 2, tl.load(small.to(tl.int8) + middle))
    tl.store(out + 3, tl.load(middle - small.to(tl.uint32)))
    tl.store(out + 4, tl.load(middle + (small > 0)))
    """
    x, out = torch.arange(-256, 256), torch.zeros(5, dtype=torch.int64)
    assert launch(device, body, x=x, n=torch.tensor(200), out=out)[2].tolist() == [
        200,
        -200,
        -56,
        -200,
        1,
    ]


def test_booleans_are_bytes_that_compare_with_zero(device):
    body = """
    i = tl.arange(0, 4)
    tl.store(flags + i, tl.load(x + i))
    tl.store(x + i, tl.load(raw.to(tl.pointer_type(tl.int1)) + i))
    """
    x, raw = torch.tensor([0.0, 0.5, 256.0, -1.0]), torch.tensor([2, 0, 1, 128], dtype=torch.uint8)
    x, flags, _ = launch(device, body, x=x, flags=torch.zeros(4, dtype=torch.bool), raw=raw)
    assert flags.view(torch.uint8).tolist() == [0, 1, 1, 1]
    assert x.tolist() == [1, 0, 1, 1]


def test_pointers_can_be_stored_loaded_and_chosen(device):
    body = """
    slot = table.to(tl.pointer_type(x.dtype))
    tl.store(slot, x + 1)
    i = tl.arange(0, 2)
    through_integer = (tl.load(table) + 4).to(tl.pointer_type(tl.float32))
    tl.store(tl.where(i == 0, tl.load(slot), through_integer), i + 5)
    """
    _, x = launch(device, body, table=torch.zeros(1, dtype=torch.int64), x=torch.zeros(4))
    assert x.tolist() == [0, 5, 6, 0]


def test_promises_change_no_result(device):
    body = """
    start = tl.load(n)
    tl.multiple_of(start, 16)
    tl.assume(start > 0)
    i = tl.max_contiguous(tl.multiple_of(start + tl.arange(0, 64), 16), 64)
    row = tl.max_constancy(i // 16, 16)
    value = tl.expect_zero(tl.load(x + i, mask=row < 4), row >= 4)
    tl.debug_barrier()
    tl.store(x + i, value + row)
    """
    x = torch.arange(80)
    want = torch.cat([x[:16], (x * (x < 64) + x // 16)[16:]])
    assert launch(device, body, x=x, n=torch.tensor(16, dtype=torch.int32))[0].equal(want)


@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_a_block_pointer_walks_off_the_edges(device, padding):
    body = f"""
    source = tl.make_block_ptr(x, (5, 20), (20, 1), (-1, 0), (8, 8), order=(1, 0))
    target = tl.make_block_ptr(out, (7, 24), (1, 7), (0, 0), (8, 8), order=(0, 1))
    for _ in range(3):
        block = tl.load(source, boundary_check=(0, 1), padding_option="{padding}")
        tl.store(target, block.to(target.dtype.element_ty), boundary_check=0)
        source, target = tl.advance(source, (0, 8)), target.advance((0, 8))
    """
    x = whole(5, 20)
    want = torch.nn.functional.pad(x, (0, 4, 1, 1), value=0.0 if padding == "zero" else torch.nan)
    _, out = launch(device, body, x=x, out=torch.ones(24, 7, dtype=torch.float16))
    torch.testing.assert_close(out.T.float(), want, rtol=0, atol=0, equal_nan=True)


def test_descriptors_from_the_host_and_the_kernel_mix(device):
    body = """
    target = tl.make_tensor_descriptor(out, source.shape, source.strides, source.block_shape)
    for row in range(0, source.shape[0], source.block_shape[0]):
        block = tl.load_tensor_descriptor(source, [row, 8]).to(source.dtype)
        tl.store_tensor_descriptor(target, [row, 8], block + 1)
    """
    x, out = whole(12, 20).to(device), torch.zeros(12, 20, device=device)
    kernel_of("source, out", body)[(1,)](TensorDescriptor.from_tensor(x, [8, 16]), out)
    assert out[:, :8].eq(0).all()
    assert out[:, 8:].equal(x[:, 8:] + 1)


def test_a_descriptor_rounds_to_tf32(device):
    step = 2.0**-10
    x = torch.tensor([1 + step / 2, 1 + 1.5 * step, -1 - 0.75 * step, float("inf")], device=device)
    source = TensorDescriptor.from_tensor(x, [4], round_f32_to_tf32=True)
    kernel_of("x", "x.store([0], x.load([0]))")[(1,)](source)
    assert x.tolist() == [1, 1 + 2 * step, -1 - step, float("inf")]


def test_a_descriptor_gathers_and_scatters_rows(device):
    body = """
    table = tl.make_tensor_descriptor(x, [6, 12], [12, 1], [1, 8])
    rows = tl.arange(0, 4)
    table.scatter(table.gather(rows * 3 - 3, 8) + 100, 4 + rows, 0)
    """
    x = whole(6, 12)
    want = x.clone()
    want[4:, :8] = 100
    want[5, :4] += x[0, 8:]
    assert launch(device, body, x=x)[0].equal(want)


@pytest.mark.parametrize(
    ("kind", "dtype", "combine"),
    [
        ("add", torch.float32, torch.add),
        ("max", torch.float16, torch.maximum),
        ("min", torch.int32, torch.minimum),
        ("and", torch.int32, torch.bitwise_and),
        ("or", torch.int64, torch.bitwise_or),
        ("xor", torch.int32, torch.bitwise_xor),
    ],
)
def test_a_descriptor_updates_atomically(device, kind, dtype, combine):
    body = f"""
    block = tl.make_tensor_descriptor(y, [4, 8], [8, 1], [4, 8]).load([0, 0])
    tl.make_tensor_descriptor(x, [6, 16], [16, 1], [4, 8]).atomic_{kind}([3, 8], block)
    """
    x, y = whole(6, 16, dtype=dtype), whole(4, 8, dtype=dtype)
    want = x.clone()
    want[3:, 8:] = combine(x[3:, 8:], y[:3])
    assert launch(device, body, x=x, y=y)[0].equal(want)


def test_a_block_pointer_shows_booleans_as_bytes(device):
    body = """
    x = tl.load(tl.make_block_ptr(p, [4], [1], [0], [4], [0]))
    tl.store(out + tl.arange(0, 4), x + x)
    """
    out = torch.zeros(4, dtype=torch.int32, device=device)
    kernel_of("p, out", body)[(1,)](torch.tensor([True, False, True, True], device=device), out)
    assert out.tolist() == [2, 0, 2, 2]
