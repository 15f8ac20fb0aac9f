"""The production benchmark's kernels compile for each recent chip, and run on the CPU when tiny.

The libraries' files are not in this repository. `make test-libraries` gathers them.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import despina

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "build-libraries" / "production"


@pytest.mark.skipif(not SOURCES.is_dir(), reason="run benchmarks/production/gather.sh first")
@pytest.mark.parametrize("library", ["vllm", "fla", "liger", "triton_kernels"])
@pytest.mark.parametrize("arch", ["sm_90", "sm_100", "sm_120"])
def test_every_kernel_compiles(library, arch, tmp_path):
    out = tmp_path / "results.json"
    command = [sys.executable, ROOT / "benchmarks" / "production" / "run.py", "--tiny"]
    command += ["--sources", SOURCES, "--out", out, "--only", f"{library}.*", "--configs", "1"]
    home = Path(despina.__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": str(home), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*command, "--arch", arch, "--seconds", "3000"], env=environment, check=True)
    workloads = json.loads(out.read_text())["workloads"]
    runs = {name: workload["runs"]["despina"] for name, workload in workloads.items()}
    assert {name: run["error"] for name, run in runs.items() if "error" in run} == {}
    assert all(kernel["n_regs"] > 0 for run in runs.values() for kernel in run["kernels"])
