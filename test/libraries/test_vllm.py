"""vLLM's warm-up helper and JIT monitor, from their own files: the package needs its extensions."""

import importlib.util
import logging
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl

from checks import expect_close, normal


@pytest.fixture(scope="module", autouse=True)
def vllm():
    root = Path(importlib.util.find_spec("vllm").origin).parent

    def module(name, **members):
        made = ModuleType(f"vllm.{name}".rstrip("."))
        sys.modules[made.__name__] = made
        vars(made).update(members, __path__=[str(root / name.replace(".", "/"))])
        return made

    envs = module(
        "envs", VLLM_TRITON_FORCE_FIRST_CONFIG=False, VLLM_TRITON_JIT_WARMUP_NUM_THREADS=4
    )
    module("", envs=envs)
    platform = SimpleNamespace(is_cuda=lambda: True, is_rocm=lambda: False, device_type="cuda")
    # Its build for the CPU accepts a machine with no card.
    has_no_card = not triton.backends.backends["nvidia"].driver.is_active()
    module(
        "platforms", current_platform=platform, vllm_version_matches_substr=lambda _: has_no_card
    )
    module("logger", init_logger=logging.getLogger)
    for package in ("utils", "model_executor", "model_executor.warmup"):
        module(package)


@triton.jit
def scale(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + at, 2 * tl.load(x_ptr + at, at < n), at < n)


def warmup_cases():
    from vllm.model_executor.warmup.jit_warmup_triton_helper import TritonWarmupTensor

    tensor = TritonWarmupTensor(torch.float32)
    common = {"grid": (1,), "x_ptr": tensor, "out_ptr": tensor, "BLOCK": 64}
    return [{**common, "n": n} for n in (1, 2, 3, 16, 32)]


def test_the_monitor_sees_only_what_the_warm_up_left_out():
    from vllm.model_executor.warmup import jit_warmup_triton_helper as helper
    from vllm.utils import jit_monitor

    kernel = helper.triton_kernel_dispatcher_with_warmup(warmup_inputs=warmup_cases)(scale)
    keys = kernel.get_warmup_keys()
    assert len(keys) == 3 and kernel.supports_parallel_compile
    kernel.compile_many(keys)

    with triton.knobs.runtime.scope(), triton.knobs.autotuning.scope():
        jit_monitor.activate(mode="error", verbose=True)
        for n in (1, 100, 128):
            x, out = normal(n), normal(n)
            kernel((2,), x, out, n, BLOCK=64)
            expect_close(out, 2 * x)
        with pytest.raises(RuntimeError, match=r"during inference: scale .*BLOCK=128"):
            kernel((1,), x, out, n, BLOCK=128)
