"""The simulator must agree with PTX that another compiler wrote, and find nothing to report."""

import pytest

import verify
from ptx_launch import simulate
from triton_ptx import benchmark_cases, launching_with

# Each case, with instructions that it is here to cover.
CASES = {
    ("add", 90): ["ld.global"],
    ("cumsum", 90): ["shfl.sync.up"],
    ("dropout", 90): ["mul.hi"],
    ("embedding_grad", 90): ["atom.global"],
    ("layer_norm_bwd", 90): ["shfl.sync.bfly"],
    ("softmax_781", 90): ["ex2.approx"],
    ("transpose", 90): ["st.shared"],
    ("matmul_fp16", 90): ["wgmma.mma_async", "cp.async.cg"],
    ("matmul_tf32", 90): ["k8.f32.tf32.tf32"],
    ("matmul_fp8", 90): ["k32.f32.e4m3.e4m3"],
    ("matmul_int8", 90): ["k32.s32.s8.s8"],
    ("matmul_skinny", 90): ["mma.sync", "ldmatrix"],
    ("matmul_int4", 90): ["mma.sync"],
    ("matmul_persistent", 90): ["tensor.2d.shared", "tensor.2d.global", "stmatrix"],
    ("attention_d64_causal", 90): ["wgmma.mma_async"],
    ("matmul_tf32", 80): ["mma.sync.aligned.m16n8k8"],
    ("matmul_int8", 80): ["mma.sync.aligned.m16n8k32"],
}


def run_case(name, arch):
    """Return the case's PTX."""
    launched = []

    def execute(launch):
        launched.append(launch.ptx)
        simulate(launch, arch)

    with launching_with(execute, arch):
        assert verify.problem(benchmark_cases()[name], "cpu") is None
    return "".join(launched)


@pytest.mark.parametrize(("name", "arch"), CASES)
def test_case(name, arch):
    ptx = run_case(name, arch)
    assert [wanted for wanted in CASES[name, arch] if wanted not in ptx] == []


@pytest.mark.slow
def test_every_case():
    for name in benchmark_cases():
        run_case(name, 90)
