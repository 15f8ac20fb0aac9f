"""Each fault planted in good PTX must be caught by the check that is meant for it."""

import dataclasses
import re

import pytest
import torch

import verify
from despina._C import sim
from pipeline_kernel import pipeline_launch
from ptx_launch import simulate
from triton_ptx import benchmark_cases, launching_with

WRONG = "a wrong result"
LOOP = r"(?s)(\.mma_async.*?)"  # what follows is the first match after a wgmma

# The name, then the benchmark case, a pattern, its replacement, and the check.
IN_TRITON = {
    "load mask lost": ("add", r"@%p\d+ (ld\.global)", r"\1", "out-of-bounds"),
    "store mask lost": ("softmax_781", r"@%p\d+ (st\.global)", r"\1", "out-of-bounds"),
    "address off by two": ("add", r"(ld\.global.*\+ )0", r"\g<1>2", "misaligned"),
    "reduction barrier dropped": ("softmax_4096", r"bar\.sync\s+0;", "", "shared-race"),
    "barrier only within a warp": (
        "transpose",
        r"bar\.sync\s+0",
        "bar.warp.sync -1",
        "shared-race",
    ),
    "shared store dropped": ("transpose", r"(?s)st\.shared.*?;(.*)", r"\1", "uninitialized"),
    "barrier too large": ("transpose", r"bar\.sync\s+0", "bar.sync 0, 1024", "illegal-instruction"),
    "copy wait dropped": ("matmul_fp16", r"cp\.async\.wait_group\s+2;", "", "shared-race"),
    "copy wait too lax": ("matmul_fp16", r"(cp\.async\.wait_group\s+)2", r"\g<1>3", "shared-race"),
    "copy commit dropped": ("matmul_skinny", r"cp\.async\.commit_group;", "", "shared-race"),
    "copy size mask lost": ("matmul_fp16", r"(cp\.async\.cg.*0x10), %r\d+", r"\1", "out-of-bounds"),
    "barrier after the copy wait dropped": (
        "matmul_skinny",
        r"(cp\.async\.wait_group\s+\d;\s+)bar\.sync\s+0;",
        r"\1",
        "shared-race",
    ),
    "stage refilled early": ("matmul_fp16", LOOP + r"bar\.sync\s+0;", r"\1", "wgmma-hazard"),
    "wgmma wait too lax": (
        "matmul_fp16",
        r"(wait_group\.sync\.aligned )1",
        r"\g<1>2",
        "wgmma-hazard",
    ),
    "last wgmma wait dropped": ("matmul_fp16", r"wgmma\.wait_group\S+ 0;", "", "wgmma-hazard"),
    "wgmma commit dropped": ("matmul_fp16", r"wgmma\.commit_group\S+;", "", "wgmma-hazard"),
    "wgmma fence dropped": ("matmul_fp16", r"wgmma\.fence\S+;", "", "wgmma-hazard"),
    "operand negated": ("matmul_fp16", r"(mma_async.*)1(, 0, 1;)", r"\1-1\2", WRONG),
    "proxy fence dropped": ("matmul_persistent", r"fence\.proxy\S+;", "", "proxy-fence"),
    "store wait dropped": (
        "matmul_persistent",
        r"cp\.async\.bulk\.wait_group.*;",
        "",
        "shared-race",
    ),
    "mbarrier never set up": (
        "matmul_persistent",
        r"@%p\d+ mbarrier\.init.*;",
        "",
        "uninitialized",
    ),
    "mbarrier wait dropped": (
        "matmul_persistent",
        r"mbarrier\.try_wait.*;",
        "mov.pred complete, 1;",
        "shared-race",
    ),
}

IN_PIPELINE = {
    "producer parity flipped": ("xor.b32 %r3, %r3, 1;", "", "deadlock"),
    "consumer parity flipped": ("full: ", "xor.b32 %r3, %r3, 1; full: ", "shared-race"),
    "consumer parity stuck": ("full: ", "mov.b32 %r3, 0; full: ", "wgmma-hazard"),
    "too many bytes expected": ("], 16384;", "], 16400;", "deadlock"),
    "too few bytes expected": ("], 16384;", "], 8192;", "shared-race"),
    "too many arrivals expected": ("[%s+32784], 1", "[%s+32784], 2", "deadlock"),
    "stage never released": ("@%p2 mbarrier.arrive.shared.b64 _, [%r2+32784];", "", "deadlock"),
    "stage released early": ("wgmma.wait_group.sync.aligned 1;", "", "wgmma-hazard"),
    "barrier after set-up dropped": ("bar.sync 0;", "", "shared-race"),
    "descriptor swizzle wrong": ("0x40000040", "0x80000040", WRONG),
    "descriptor stride wrong": ("0x40000040", "0x40000020", WRONG),
    "box misaligned": ("[%r1+8192]", "[%r1+8208]", "misaligned"),
    "coordinate misaligned": ("mul.lo.u32 %r5, %r0, 64", "mul.lo.u32 %r5, %r0, 63", "misaligned"),
    "stage past the end": ("%r4, 16384, %s", "%r4, 65536, %s", "out-of-bounds"),
    "map is not one": ("[%mapB, ", "[%out, ", "invalid-tensor-map"),
    "registers overcommitted": ("u32 216", "u32 224", "deadlock"),
    "too many registers": (".maxnreg 128", ".maxnreg 264", "out-of-resources"),
    "accumulator touched in flight": (
        "xor.b32 %r2, %r2, 8;",
        "xor.b32 %r2, %r2, 8; add.f32 %r9, %r100, %r100;",
        "wgmma-hazard",
    ),
    "copy of the accumulator used in flight": (
        "xor.b32 %r2, %r2, 8;",
        "xor.b32 %r2, %r2, 8; mov.b32 %r9, %r100; add.f32 %r9, %r9, %r9;",
        "wgmma-hazard",
    ),
    "accumulator written after the fence": (
        "wgmma.fence.sync.aligned;",
        "wgmma.wait_group.sync.aligned 0; wgmma.fence.sync.aligned; neg.f32 %r100, %r100;",
        "wgmma-hazard",
    ),
}


@pytest.mark.parametrize("name", IN_TRITON)
def test_fault_in_triton_ptx(name):
    case, pattern, replacement, expected = IN_TRITON[name]
    faults = []

    def execute(launch):
        ptx, changes = re.subn(pattern, replacement, launch.ptx)
        assert changes
        try:
            simulate(dataclasses.replace(launch, ptx=ptx))
        except sim.Fault as fault:
            faults.append(fault)

    with launching_with(execute):
        problem = verify.problem(benchmark_cases()[case], "cpu")
    if expected == WRONG:
        assert not faults
        assert problem.startswith("error")
    else:
        assert [fault.check for fault in faults] == [expected], faults or problem
        assert "workloads_triton" in faults[0].stack[-1][0]


@pytest.mark.parametrize("seed", range(4))
def test_good_pipeline(seed):
    launch, expected = pipeline_launch()
    simulate(launch, seed=seed)
    assert torch.equal(launch.arguments[-1], expected)


@pytest.mark.parametrize("name", IN_PIPELINE)
def test_fault_in_pipeline(name):
    good, bad, check = IN_PIPELINE[name]
    launch, expected = pipeline_launch()
    assert good in launch.ptx
    launch.ptx = launch.ptx.replace(good, bad)
    if check == WRONG:
        simulate(launch)
        assert not torch.equal(launch.arguments[-1], expected)
    else:
        with pytest.raises(sim.Fault) as caught:
            simulate(launch)
        assert caught.value.check == check, caught.value
