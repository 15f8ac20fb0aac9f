"""Scans over shapes and warp counts that put the axis in registers, lanes and warps."""

import pytest
import torch

import despina
import despina.language as tl

TILES = [(1, 1, 1), (2, 4, 4), (32, 8, 8), (1, 4096, 4), (64, 32, 2), (2, 1024, 32)]


@despina.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@despina.jit
def recurrence_kernel(
    scale_ptr, shift_ptr, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr,
    REVERSE: tl.constexpr,
):  # fmt: skip
    index = tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]
    steps = tl.load(scale_ptr + index), tl.load(shift_ptr + index)
    _, states = tl.associative_scan(steps, AXIS, compose, reverse=REVERSE)
    tl.store(shift_ptr + index, states)


@despina.jit
def cumsum_kernel(x_ptr, out_ptr, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr):
    index = tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]
    tl.store(out_ptr + index, tl.cumsum(tl.load(x_ptr + index), AXIS))


def cumsum(x, axis, warps, device):
    out = torch.empty(x.shape, dtype=torch.float64, device=device)
    cumsum_kernel[(1,)](x.to(device), out, *x.shape, axis, num_warps=warps)
    return out.cpu()


@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (1, False), (0, True), (1, True)])
@pytest.mark.parametrize(("rows", "cols", "warps"), TILES[1:5])
def test_recurrence_keeps_its_order(device, rows, cols, warps, axis, reverse):
    scale = torch.randint(0, 100, (rows, cols), dtype=torch.int32) * 2 + 1
    shift = torch.randint(0, 100, (rows, cols), dtype=torch.int32)
    expected = shift.clone()
    scales, states = (
        x.movedim(axis, 0).numpy()[:: -1 if reverse else 1] for x in (scale, expected)
    )
    for step in range(1, len(states)):
        states[step] += states[step - 1] * scales[step]

    out = shift.to(device)
    recurrence_kernel[(1,)](scale.to(device), out, rows, cols, axis, reverse, num_warps=warps)
    assert torch.equal(out.cpu(), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("rows", "cols", "warps"), TILES)
def test_cumsum(device, rows, cols, warps, axis):
    x = torch.randint(-100, 100, (rows, cols)).float()
    assert torch.equal(cumsum(x, axis, warps, device), x.double().cumsum(axis))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64, torch.float16, torch.float64])
def test_cumsum_of_every_type(device, dtype):
    x = torch.randint(-3, 4, (2, 1024)).to(dtype)
    assert torch.equal(cumsum(x, 1, 4, device), x.double().cumsum(1))


def test_cumsum_keeps_negative_zero(device):
    assert cumsum(torch.full((1, 512), -0.0), 1, 4, device).signbit().all()
