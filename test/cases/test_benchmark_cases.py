"""Every benchmark case at its tiny size, checked as benchmarks/verify.py checks it."""

import functools
import sys
import tempfile
from pathlib import Path

import pytest

import despina
import verify
from harness import loader
from harness.catalog import discover

STAGE = tempfile.TemporaryDirectory(prefix="despina-workloads-")
loader.stage(Path(STAGE.name), "despina")
BLACKWELL_SAMPLE = ("matmul_fp16", "matmul_moe", "matmul_persistent", "attention_d64_causal")


@functools.cache
def load_cases(config):
    """Import the workloads afresh, with each autotuner narrowed to one of its configs."""
    for name in [name for name in sys.modules if name.startswith("workloads_despina")]:
        del sys.modules[name]
    autotune = despina.autotune
    verify.keep_one_config("despina", config)
    try:
        return {entry.name: entry for entry in discover(Path(STAGE.name), ["despina"], ["*"])}
    finally:
        despina.autotune = autotune


@pytest.mark.backends(
    "reference", "native", "native:avx2", "sim:sm_80", "sim:sm_89", "sim:sm_90", "cuda"
)
@pytest.mark.parametrize("name", load_cases(0))
@pytest.mark.parametrize(
    "config",
    [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))],
    ids="config{}".format,
)
def test_case(device, name, config):
    entry = load_cases(config)[name]
    assert not entry.failures
    case = entry.cases["despina"]
    assert verify.error_of(case, device) <= case.tolerance


@pytest.mark.backends("sim:sm_100", "sim:sm_120")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in BLACKWELL_SAMPLE else pytest.mark.slow)
        for name in load_cases(0)
    ],
)
def test_case_on_blackwell(device, name):
    case = load_cases(0)[name].cases["despina"]
    assert verify.error_of(case, device) <= case.tolerance
