"""TMA reads tiles whose place or bounds are loaded, and gives just what the pointers would."""

import random

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "sim:sm_100", "sim:sm_120", "cuda")


@despina.jit
def rows_of(x, start, length, step, FORM: tl.constexpr, B: tl.constexpr):
    """`B` rows of 64 columns, from a sequence that has `length` rows."""
    i, j = step * B + tl.arange(0, B)[:, None], tl.arange(0, 64)[None, :]
    at = x + (start + i) * 64 + j
    if FORM == "masked":
        return tl.load(at, i < length)
    elif FORM == "inclusive":
        return tl.load(at, length - 1 >= i)
    elif FORM == "counted down":
        return tl.load(at, tl.arange(0, B)[:, None] < length - step * B)
    elif FORM == "wide":
        return tl.load(x + (start.to(tl.int64) + i) * 64 + j, i.to(tl.int64) < length)
    elif FORM == "two bounds":
        return tl.load(at, (i < length + start) & (i < length) & (j < 64))
    elif FORM == "flagged":
        return tl.load(at, (i < length + 0 * start) & (step * B < length))
    elif FORM == "filled":
        return tl.load(at, i < length, 1.0) - (i >= length).to(tl.float16)
    elif FORM == "wrapping":  # Each product overflows, and their sum does not.
        return tl.load(x + ((start + i + 2**25) * 64 - (length * 0 + 2**25) * 64) + j, i < length)
    elif FORM == "unaligned":
        return tl.load(at, start + i < start + length)
    elif FORM == "descriptor":
        rows = tl.make_tensor_descriptor(x + start * 64, [length, 64], [64, 1], [B, 64])
        return rows.load([step * B, 0])
    else:
        shift = B if FORM == "starts before" else 8 if FORM == "straddles" else 0
        block = tl.make_block_ptr(
            x + start * 64, (length, 64), (64, 1), (step * B - shift, 0), (B, 64), (1, 0)
        )
        return tl.load(block, boundary_check=(0,), padding_option="zero")


@despina.jit
def gram(x, y, starts, lengths, out, steps, FORM: tl.constexpr, B: tl.constexpr):
    """Sums over a sequence's rows, so each row that is wrongly read or left out shows."""
    start, length = tl.load(starts + tl.program_id(0)), tl.load(lengths + tl.program_id(0))
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        left = rows_of(x, start, length, step, FORM, B)
        acc = tl.dot(left.T, rows_of(y, start, length, step, FORM, B), acc)
    j = tl.arange(0, 64)
    tl.store(out + tl.program_id(0) * 4096 + j[:, None] * 64 + j[None, :], acc)


def remarks(kernel):
    assert kernel.general_launches == 0
    return [each.id for each in kernel.remarks]


def run(device, form, lengths=(0, 1, 31, 32, 33, 95, -40), block=32, **options):
    """A row of NaN lies on either side of each sequence."""
    sizes = torch.tensor(lengths).clamp(min=0)
    starts = (sizes + 1).cumsum(0) - sizes
    x, y = torch.full((2, int(starts[-1] + sizes[-1]) + 1, 64), torch.nan).half()
    expected = []
    for start, size in zip(starts, sizes, strict=True):
        rows = slice(start, start + size)
        x[rows], y[rows] = torch.randint(-3, 4, (2, size, 64))
        expected.append(x[rows].float().T @ y[rows].float())
    out = torch.zeros(len(lengths), 64, 64, device=device)
    tensors = [each.to(device) for each in (x, y, starts.int(), torch.tensor(lengths).int())]
    steps = despina.cdiv(max(lengths), block) + 2
    kernel = gram[(len(lengths),)](*tensors, out, steps, form, block, **options)
    assert torch.equal(out.cpu(), torch.stack(expected))
    return remarks(kernel).count("window")


WINDOWS = [
    *("masked", "inclusive", "counted down", "wide", "two bounds", "flagged", "filled"),
    *("wrapping", "descriptor", "block pointer", "starts before"),
]


@pytest.mark.parametrize("form", WINDOWS)
def test_sequences_of_any_length(device, form):
    assert run(device, form) == 2


@pytest.mark.parametrize("form", ["unaligned", "straddles"])
def test_a_bound_that_may_not_leave_a_prefix_gets_no_window(device, form):
    assert run(device, form) == 0


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize("seed", range(8))
def test_random_batches(device, seed, monkeypatch):
    draw = random.Random(seed)
    block = draw.choice([16, 64, 128, 512])
    monkeypatch.setenv("DESPINA_DISABLE", draw.choice(["", "producer", "persist"]))
    lengths = [draw.randint(0, 2 * block) for _ in range(3)]
    run(device, draw.choice(WINDOWS), lengths, block, num_stages=draw.randint(2, 4))


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize(("form", "windows"), [("counted down", 2), ("descriptor", 0)])
def test_a_tile_with_padding(device, form, windows):
    assert run(device, form, (5, 47, 48, 49, 100), block=48) == windows


@pytest.mark.parametrize("form", ["masked", "descriptor"])
def test_it_can_be_switched_off(device, form, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "windows")
    assert run(device, form) == 0


@despina.jit
def prefix_product(a, b, depths, out, K, UNIT: tl.constexpr):
    depth = tl.load(depths + tl.program_id(0)) * UNIT
    i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for step in range(tl.cdiv(K, 64)):
        k = step * 64 + i[None, :]
        left, right = (tl.load(each + i[:, None] * K + k, k < depth) for each in (a, b))
        acc = tl.dot(left, right.T, acc)
    tl.store(out + tl.program_id(0) * 4096 + i[:, None] * 64 + i[None, :], acc)


@pytest.mark.parametrize(("unit", "windows"), [(8, 2), (4, 0)])
def test_a_row_may_end_at_any_16_bytes(device, unit, windows):
    a, b = torch.randint(-3, 4, (2, 64, 144)).half()
    depths, out = torch.tensor([0, 1, 8, 9, 17]).int(), torch.zeros(5, 64, 64, device=device)
    kernel = prefix_product[(5,)](a.to(device), b.to(device), depths.to(device), out, 144, unit)
    expected = [a[:, :depth].float() @ b[:, :depth].float().T for depth in depths * unit]
    assert torch.equal(out.cpu(), torch.stack(expected))
    assert remarks(kernel).count("window") == windows


@despina.jit
def chosen_blocks(a, b, blocks, out, n):
    i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for step in range(n):
        rows = tl.load(blocks + step) + i[:, None]
        left, right = (tl.load(each + rows * 64 + i[None, :]) for each in (a, b))
        acc = tl.dot(left.T, right, acc)
    tl.store(out + i[:, None] * 64 + i[None, :], acc)


@pytest.mark.parametrize("disabled", ["", "producer"])
def test_blocks_at_loaded_rows_before_and_after_the_base(device, disabled, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    a, b = torch.randint(-3, 4, (2, 300, 64)).half()
    rows, out = (
        torch.tensor([3, -100, 136, -1, 2**26 + 5]).int(),
        torch.zeros(64, 64, device=device),
    )
    kernel = chosen_blocks[(1,)](a.to(device)[100:], b.to(device)[100:], rows.to(device), out, 5)
    picked = torch.cat([torch.arange(64) + row + 100 for row in (3, -100, 136, -1, 5)])
    assert torch.equal(out.cpu(), a[picked].float().T @ b[picked].float())
    assert remarks(kernel).count("consumer-tma" if disabled else "tma") == 2


@despina.jit
def project(x, weights, length, out, pitch, steps):
    i = tl.arange(0, 64)
    rows, acc = i[:, None] < tl.load(length), tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        left = tl.load(x + i[:, None].to(tl.int64) * pitch + step * 64 + i[None, :], rows)
        acc = tl.dot(left, tl.load(weights + (step * 64 + i[:, None]) * 64 + i[None, :]), acc)
    tl.store(out + i[:, None] * 128 + i[None, :], acc, rows)


@pytest.mark.parametrize("kind", ["in place", "expanded", "far apart"])
def test_unusual_tensors_keep_the_usual_variant(device, kind):
    x, weights = torch.randint(-2, 3, (40, 128)).half(), torch.randint(-2, 3, (128, 64)).half()
    count, pitch = {"in place": (40, 128), "expanded": (40, 0), "far apart": (1, 2**22)}[kind]
    expected = x.as_strided((count, 128), (pitch, 1)).float() @ weights.float()
    x = x.to(device, copy=True)
    out = x if kind == "in place" else torch.zeros_like(x)
    length = torch.tensor([count], dtype=torch.int32, device=device)
    kernel = project[(1,)](x, weights.to(device), length, out, pitch, 2)
    assert torch.equal(out[:count, :64].cpu().float(), expected)
    assert "window" in remarks(kernel)


@despina.jit
def copy_block(x, extent, out, offset):
    block = tl.make_block_ptr(x, (tl.load(extent),), (1,), (offset,), (64,), (0,))
    tl.store(out + tl.arange(0, 64), tl.load(block, boundary_check=(0,), padding_option="zero"))


@pytest.mark.backends("reference", "native", "sim:sm_90", "cuda")
@pytest.mark.parametrize(("extent", "offset", "inside"), [(-(2**63), 8, 0), (2**63 - 1, -8, 56)])
def test_an_extent_at_either_end_of_its_type(device, extent, offset, inside):
    x, out = torch.ones(128, device=device), torch.zeros(64, device=device)
    copy_block[(1,)](x, torch.tensor([extent], device=device), out, offset)
    assert out.sum().item() == inside
