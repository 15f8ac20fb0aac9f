"""Tiles whose extents are not powers of two. A GPU pads them, and that must never show."""

import math
import random

import pytest
import torch

import despina
import despina.language as tl
from kernels import expect, kernel_of, whole

EXTENTS = [1, 2, 3, 4, 5, 6, 7, 8, 12, 17, 24, 33, 40, 64, 96, 100, 129, 700]


def seeds(quick, total):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, total))]


def odd_shape(rng, largest=3000):
    while True:
        shape = rng.choices(EXTENTS, k=rng.choice([1, 2, 2, 3]))
        if math.prod(shape) <= largest and math.prod(shape).bit_count() > 1:
            return shape


def check(device, cases, rng, **inputs):
    warps = rng.choice([1, 2, 4, 8])
    expect(device, ", ".join(cases) + ",", tuple(cases.values()), num_warps=warps, **inputs)


@despina.jit
def widest_gap(low, high, other_low, other_high):
    return tl.minimum(low, other_low), tl.maximum(high, other_high)


@despina.jit
def first_nonzero(a, b):
    return tl.where(a != 0, a, b)


@despina.jit
def common_divisor(a, b):
    while a != b:  # never ends if either is zero, as padding may be
        if a > b:
            a -= b
        else:
            b -= a
    return a


@pytest.mark.parametrize("seed", seeds(5, 60))
def test_reductions(device, seed):
    rng = random.Random(seed)
    shape = odd_shape(rng)
    axis = rng.randrange(len(shape))
    x = whole(*shape, dtype=rng.choice([torch.float32, torch.int32, torch.int64, torch.float16]))
    exact = x.double()
    cases = {
        f"tl.sum(x.to(tl.float32) + 1, {axis})": (exact + 1).sum(axis),
        f"tl.max(x - 20, {axis})": (exact - 20).amax(axis),
        f"tl.min(x + 20, {axis})": (exact + 20).amin(axis),
        f"tl.argmax(x - 20, {axis})": exact.argmax(axis),
        f"tl.reduce((x + 20, x - 20), {axis}, gap)[0]": (exact + 20).amin(axis),
        "tl.sum(x.to(tl.int32) + 1)": (exact + 1).sum(),
        "tl.argmin(x + 20, None)": exact.argmin(),
    }
    check(device, cases, rng, names={"gap": widest_gap}, x=x)


@pytest.mark.parametrize("seed", seeds(5, 60))
def test_scans(device, seed):
    rng = random.Random(seed + 100)
    shape = odd_shape(rng)
    axis = rng.randrange(len(shape))
    x = whole(*shape, dtype=rng.choice([torch.float32, torch.int32]), top=1)
    backward = x.flip(axis)
    firsts = backward.gather(axis, (backward != 0).int().argmax(axis, keepdim=True))
    found = torch.where((backward != 0).cumsum(axis) > 0, firsts, 0)
    cases = {
        f"tl.cumsum(x + 1, {axis})": (x + 1).cumsum(axis),
        f"tl.cumsum(x + 1, {axis}, reverse=True)": (backward + 1).cumsum(axis).flip(axis),
        f"tl.cumprod(x, {axis}, reverse=True)": backward.cumprod(axis).flip(axis),
        f"tl.associative_scan(x, {axis}, first, reverse=True)": found.flip(axis),
    }
    check(device, cases, rng, names={"first": first_nonzero}, x=x)


@pytest.mark.parametrize("seed", seeds(5, 60))
def test_rearrangements(device, seed):
    rng = random.Random(seed + 200)
    shape = odd_shape(rng, 1000)
    axis, count = rng.randrange(len(shape)), math.prod(shape)
    rows = rng.choice([n for n in range(1, count + 1) if count % n == 0])
    order = rng.sample(range(len(shape)), len(shape))
    x = whole(*shape, dtype=rng.choice([torch.int8, torch.float16, torch.int64]), top=99)
    y = whole(*shape[:axis], rng.choice([1, 3, 4]), *shape[axis + 1 :], dtype=x.dtype)
    picks = torch.randint(0, shape[axis], y.shape)
    cases = {
        f"x.permute({order}).reshape({rows}, {count // rows})": x.permute(order).reshape(rows, -1),
        f"tl.flip(x, {axis})": x.flip(axis),
        "tl.join(x, -x).split()[1]": -x,
        "tl.interleave(x, -x)": torch.stack([x, -x], -1).flatten(-2),
        f"tl.cat(x, -x, dim={axis})": torch.cat([x, -x], axis),
        f"tl.cat(y, x, dim={axis})": torch.cat([y, x], axis),
        f"tl.gather(x, picks, {axis})": x.gather(axis, picks),
    }
    check(device, cases, rng, x=x, y=y, picks=picks)


@pytest.mark.parametrize("shape, axis", [((3, 5), 1), ((6, 3), 0), ((37,), 0), ((3, 4, 3), 1)])
def test_sorting(device, shape, axis):
    x = whole(*shape, top=99)
    x.view(-1)[:2] = torch.tensor([math.inf, -math.inf])
    cases = {
        f"tl.sort(x, {axis})": x.sort(axis).values,
        f"tl.topk(x, 3, {axis})": x.topk(3, axis).values,
    }
    check(device, cases, random.Random(0), x=x)


@pytest.mark.backends("sim:sm_90", "cuda")
def test_padding_takes_no_scratch(device):
    """Padded to 256x256, this tile would not fit in shared memory."""
    x = whole(130, 130, top=99)
    cases = {"(-x).reshape(100, 169)[1:]": -x.reshape(100, 169)[1:], "tl.flip(x)": x.flip(1)}
    expect(device, ", ".join(cases), tuple(cases.values()), num_warps=8, x=x)


def test_promises_about_runs_of_any_length(device):
    body = """
        at = tl.max_contiguous(tl.multiple_of(tl.load(places + tl.arange(0, 24)), 16), 12)
        tl.store(out + tl.arange(0, 24), tl.load(x + at) + at % 16)
    """
    x, out = whole(64), torch.zeros(24, device=device)
    places = torch.cat([torch.arange(32, 44), torch.arange(12)]).int()
    kernel_of("x, places, out", body)[(1,)](x.to(device), places.to(device), out)
    assert torch.equal(out.cpu(), x[places] + places % 16)


def test_identities_change_no_bit(device):
    zeros, nans = torch.full((3, 5), -0.0), torch.full((3, 5), math.nan)
    cases = {
        "tl.sum(zeros, 1).to(tl.int32, bitcast=True)": torch.full((3,), -(2**31)),
        "tl.max(nans, 1)": nans[:, 0],
    }
    check(device, cases, random.Random(0), zeros=zeros, nans=nans)


def test_a_combiner_that_loops_never_sees_padding(device):
    x = torch.randint(1, 9, (3, 21), dtype=torch.int32) * 6
    running = torch.tensor([[math.gcd(*row[: n + 1]) for n in range(21)] for row in x.tolist()])
    cases = {"tl.reduce(x, 1, gcd)": running[:, -1], "tl.associative_scan(x, 1, gcd)": running}
    check(device, cases, random.Random(0), names={"gcd": common_divisor}, x=x)


def test_histogram(device):
    x = torch.randint(0, 7, (300,), dtype=torch.int32)
    cases = {"tl.histogram(x, 7)": x.bincount(), "tl.histogram(x, 3, x > 0)": x.bincount()[:3]}
    cases["tl.histogram(x, 3, x > 0)"][0] = 0
    check(device, cases, random.Random(0), x=x)


@pytest.mark.parametrize("rows, columns", [(3, 5), (7, 24), (1, 600)])
def test_atomics_touch_only_the_tile(device, rows, columns):
    body = f"""
        at = tl.arange(0, {rows})[:, None] * 1024 + tl.arange(0, {columns})[None, :]
        old = tl.atomic_add(sums + at, 1.0)
        tl.atomic_cas(swapped + at, tl.zeros(at.shape, tl.int32), old.to(tl.int32))
        tl.atomic_add(count + at * 0, 1)
    """
    sums, swapped = torch.full((8, 1024), 5.0), torch.zeros(8, 1024, dtype=torch.int32)
    tensors = [t.to(device, copy=True) for t in (sums, swapped, torch.zeros(1, dtype=torch.int32))]
    kernel_of("sums, swapped, count", body)[(1,)](*tensors)
    sums[:rows, :columns], swapped[:rows, :columns] = 6, 5
    assert torch.equal(tensors[0].cpu(), sums) and torch.equal(tensors[1].cpu(), swapped)
    assert tensors[2].item() == rows * columns


def test_block_pointers_and_descriptors(device):
    body = """
        block = tl.make_block_ptr(x, (20, 40), (40, 1), (10, 24), (12, 24), (1, 0))
        tile = tl.load(block, boundary_check=(0, 1))
        tl.make_tensor_descriptor(out, (32, 64), (64, 1), (12, 24)).store([1, 8], tile + 1)
    """
    x, out, want = whole(20, 40), torch.zeros(32, 64, device=device), torch.zeros(32, 64)
    kernel_of("x, out", body)[(1,)](x.to(device), out)
    want[1:13, 8:32] = 1
    want[1:11, 8:24] += x[10:, 24:]
    assert torch.equal(out.cpu(), want)


@pytest.mark.backends("sim:sm_90", "cuda")
def test_assembly_that_reads_memory_never_sees_padding(device):
    body = """
        at = tl.arange(0, 37)
        load: tl.constexpr = "ld.global.f32 $0, [$1];"
        tl.store(out + at, tl.inline_asm_elementwise(load, "=f,l", [x + at], tl.float32, True, 1))
    """
    x, out = whole(37), torch.zeros(37, device=device)
    kernel_of("x, out", body)[(1,)](x.to(device), out)
    assert torch.equal(out.cpu(), x)


@pytest.mark.backends("reference", "sim:sm_90")
def test_prints_and_assertions_leave_padding_out(device, capfd):
    body = """
        at = tl.arange(0, 3)[:, None] * 5 + tl.arange(0, 5)[None, :]
        tl.device_assert(tl.arange(0, 5) < 5)
        tl.device_print("at", at)
    """
    kernel_of("x", body)[(1,)](torch.zeros(1, device=device), debug=True)
    printed = [int(line.split()[-1]) for line in capfd.readouterr().out.splitlines()]
    assert sorted(printed) == list(range(15))
