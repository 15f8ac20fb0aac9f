"""The simulator must agree with PTX that another compiler wrote, and find nothing to report."""

from unittest import mock

import pytest
from triton.backends.nvidia.compiler import CUDABackend

import verify
from triton_ptx import benchmark_cases, simulating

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
    ("matmul_fp16", 100): ["kind::f16", "32x32b"],
    ("matmul_tf32", 100): ["kind::tf32"],
    ("matmul_fp8", 103): ["kind::f8f6f4"],
    ("attention_d64_causal", 100): ["tcgen05.st", "16x32bx2"],
    ("matmul_bias_gelu", 100): [".f32x2"],
    ("matmul_fp8", 120): ["mma.sync"],
}


@pytest.mark.parametrize(("name", "arch"), CASES)
def test_case(name, arch):
    with simulating(arch, *CASES[name, arch]):
        assert verify.problem(benchmark_cases()[name], "cpu") is None


def problem_of(case, arch):
    """A case whose config was tuned for more shared memory runs with fewer stages."""
    parse = CUDABackend.parse_options
    for limit in [{}, {"num_stages": 2}, {"num_stages": 1}]:

        def limited(backend, options, limit=limit):
            return parse(backend, options | limit)

        with simulating(arch), mock.patch.object(CUDABackend, "parse_options", limited):
            problem = verify.problem(case, "cpu")
        if "out-of-resources" not in str(problem):
            break
    return problem


@pytest.mark.slow
@pytest.mark.parametrize("arch", [90, 100, 120])
def test_every_case(arch):
    problems = {name: problem_of(case, arch) for name, case in benchmark_cases().items()}
    assert {name: problem for name, problem in problems.items() if problem} == {}
