"""Reductions, fills and tensor maps that a kernel builds, mostly from Triton's PTX."""

import dataclasses
import re

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from despina._C import sim
from ptx_launch import Launch, kernel, simulate
from triton_ptx import launching_with

REDUCTIONS = {
    "add": torch.add,
    "min": torch.minimum,
    "max": torch.maximum,
    "xor": torch.bitwise_xor,
}


@triton.jit
def reduce_tiles(out, x, KIND: tl.constexpr):
    tile = x.load([8 * tl.program_id(0), 0])
    if KIND == "add":
        out.atomic_add([0, 0], tile)
    elif KIND == "min":
        out.atomic_min([0, 0], tile)
    elif KIND == "max":
        out.atomic_max([0, 0], tile)
    else:
        out.atomic_xor([0, 0], tile)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("add", torch.float32),
        ("add", torch.bfloat16),
        ("min", torch.int32),
        ("max", torch.float16),
        ("xor", torch.int32),
    ],
)
def test_tensor_reduction(kind, dtype):
    x, out = torch.randint(-9, 9, (16, 24)).to(dtype), torch.randint(-9, 9, (7, 24)).to(dtype)
    expected = REDUCTIONS[kind](REDUCTIONS[kind](out, x[:7]), x[8:15])
    with launching_with(simulate):
        reduce_tiles[(2,)](*(TensorDescriptor.from_tensor(t, [8, 32]) for t in (out, x)), kind)
    assert torch.equal(out, expected)


def test_linear_reduction():
    body = """st.shared.v4.b32 [%s], {5, -6, 7, -8}; fence.proxy.async;
    cp.reduce.async.bulk.global.shared::cta.bulk_group.max.s32 [%out], [%s], 16;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"""
    out = torch.tensor([6, -7, 0, 0], dtype=torch.int32)
    simulate(Launch(kernel(body), [out], threads=1, shared_bytes=16))
    assert out.tolist() == [6, -6, 7, 0]
    with pytest.raises(sim.Fault, match="does not exist"):
        simulate(Launch(kernel(body.replace("s32", "f32")), [out], threads=1, shared_bytes=16))


@triton.jit
def copy_with_own_maps(out, x, rows, columns):
    source = tl.make_tensor_descriptor(x, [rows, columns], [32, 1], [16, 32], "nan")
    target = tl.make_tensor_descriptor(out, [32, 32], [32, 1], [16, 32])
    target.store([16 * tl.program_id(0), 0], source.load([16 * tl.program_id(0), 0]))


def run_own_maps(dtype=torch.float16, pattern="^", replacement="", **options):
    def execute(launch):
        ptx, changes = re.subn(pattern, replacement, launch.ptx)
        assert changes
        simulate(dataclasses.replace(launch, ptx=ptx))

    x, out = torch.randn(32, 32).to(dtype), torch.zeros(32, 32, dtype=dtype)
    with launching_with(execute):
        copy_with_own_maps[(2,)](out, x, 21, 27, **options)
    x[21:], x[:, 27:] = torch.nan, torch.nan
    torch.testing.assert_close(out, x, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_maps_built_on_the_device_with_nan_fill(dtype):
    run_own_maps(dtype)


def test_a_program_of_two_blocks():
    run_own_maps(num_ctas=2)


@pytest.mark.parametrize(
    ("pattern", "replacement", "report"),
    [
        (r"@%p\d+ fence\.proxy\.tensormap.*;", "", "no fence.proxy.tensormap::generic.acquire"),
        (r"@%p\d+ st\.shared\.b32.*;", "", "neither a tensor map nor 128 zeros"),
        (r"@%p\d+ tensormap\.replace\.tile\.box_dim.*;", "", "side 0 of the box is 0"),
        (r"@%p\d+ tensormap\.cp_fenceproxy.*;", "", "does not hold a tensor map"),
    ],
)
def test_fault_in_building_a_map(pattern, replacement, report):
    with pytest.raises(sim.Fault, match=report):
        run_own_maps(pattern=pattern, replacement=replacement)
