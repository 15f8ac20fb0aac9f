"""`tl.dot_scaled` gives one result, whether the tensor cores apply the scales or it is expanded."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_100", "sim:sm_120", "cuda")

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
FLOAT8 = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


@despina.jit
def rows_of(start, rows, count, step, steps, WIDTH: tl.constexpr):
    columns = step * WIDTH + tl.arange(0, WIDTH)
    return tl.load(start + (rows % count)[:, None] * (steps * WIDTH) + columns[None, :])


@despina.jit
def scaled_matmul(
    a, a_scales, b, b_scales, c, m, n, steps, SHAPE: tl.constexpr, FORMATS: tl.constexpr
):
    M, N, A_BYTES, B_BYTES, GROUPS = SHAPE
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, N)
    total = tl.zeros((M, N), tl.float32)
    for step in range(steps):
        total = tl.dot_scaled(
            rows_of(a, rows, m, step, steps, A_BYTES),
            rows_of(a_scales, rows, m, step, steps, GROUPS),
            FORMATS[0],
            rows_of(b, columns, n, step, steps, B_BYTES).T,
            rows_of(b_scales, columns, n, step, steps, GROUPS),
            FORMATS[1],
            total,
        )
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(c + rows[:, None] * n + columns[None, :], total, mask=inside)


def operand(rows, depth, format, group):
    """Its bytes, its scales, and the numbers that they stand for."""
    if format == "e2m1":
        codes = torch.randint(0, 16, (rows, depth))
        held, values = (codes[:, 0::2] | codes[:, 1::2] << 4).to(torch.uint8), E2M1[codes]
    else:
        values = torch.randint(-3, 4, (rows, depth)).float()
        held = values.to(FLOAT8[format])
    if group == 16:
        factors = torch.randint(1, 4, (rows, depth // group)) / 2
        scales = factors.to(torch.float8_e4m3fn)
    else:
        scales = torch.randint(126, 129, (rows, depth // group), dtype=torch.uint8)
        factors = 2 ** (scales - 127.0)
    return held, scales, values * factors.repeat_interleave(group, 1)


def multiply(device, formats, group, block, size=None, steps=2, spoil=None, **options):
    m, n = size or block[:2]
    a, a_scales, left = operand(m, steps * block[2], formats[0], group)
    b, b_scales, right = operand(n, steps * block[2], formats[1], group)
    if spoil is not None:
        a_scales[spoil, 1], left[spoil] = 255, torch.nan
    shape = (*block[:2], a.shape[1] // steps, b.shape[1] // steps, block[2] // group)
    c = torch.empty(m, n, device=device)
    tensors = (each.to(device) for each in (a, a_scales, b, b_scales))
    kernel = scaled_matmul[(-(-m // block[0]),)](
        *tensors, c, m, n, steps, shape, formats, **options
    )
    torch.testing.assert_close(c.cpu(), left @ right.T, rtol=0, atol=0, equal_nan=True)
    return kernel


@pytest.mark.parametrize(
    ("formats", "group", "block", "warps", "count"),
    [
        (("e4m3", "e5m2"), 32, (128, 128, 128), 4, 1),
        (("e5m2", "e4m3"), 32, (128, 64, 256), 8, 1),
        (("e2m1", "e2m1"), 32, (128, 256, 256), 8, 2),
        (("e2m1", "e2m1"), 16, (256, 128, 128), 8, 4),
    ],
)
def test_each_format_has_its_instruction(device, backend, formats, group, block, warps, count):
    kernel = multiply(device, formats, group, block, num_warps=warps)
    assert backend == "cuda" or f"block_scale.scale_vec::{count}X" in kernel.asm["ptx"]


def test_rows_that_wrap_and_a_scale_that_is_nan(device):
    multiply(device, ("e4m3", "e4m3"), 32, (128, 128, 128), size=(150, 100), steps=1, spoil=131)


@pytest.mark.backends("sim:sm_120")
@pytest.mark.parametrize(("block", "warps"), [((8, 8, 64), 1), ((16, 64, 128), 4)])
def test_mma_sync_takes_small_blocks(device, block, warps):
    assert "block_scale" in multiply(device, ("e2m1",) * 2, 32, block, num_warps=warps).asm["ptx"]


@pytest.mark.parametrize(
    ("formats", "block", "off", "reason"),
    [
        (("e4m3", "e2m1"), (64, 16, 64), "", "no-scaling"),
        (("e4m3", "e4m3"), (64, 24, 64), "", "small-scaled-blocks"),
        (("e2m1", "e2m1"), (64, 16, 64), "scaled-dots", "scaling-disabled"),
    ],
)
def test_anything_else_is_expanded(device, backend, monkeypatch, formats, block, off, reason):
    monkeypatch.setenv("DESPINA_DISABLE", off)
    kernel = multiply(device, formats, 32, block)
    assert "block_scale" not in kernel.asm["ptx"]
    assert backend == "cuda" or reason in {remark.id for remark in kernel.remarks}
