"""A fixed sample of the fuzzer's kernels, and proof that the fuzzer can fail."""

import dataclasses
import faulthandler
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import fuzz_coverage as coverage
import numpy as np
import pytest
from fuzz_generator import generate
from fuzz_launch import run
from fuzz_program import Program
from fuzz_shrink import shrink
from fuzz_types import ANY, Buffer, encode
from fuzz_workers import Worker, announce
from plant_faults import FAULTS, ROOT


def fuzz(*arguments, program="fuzz.py"):
    command = [sys.executable, Path(__file__).with_name(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("seed", range(0, 600, 100))
def test_native_and_simulator_agree_with_reference(seed):
    assert f"100 kernels from seed {seed} in" in fuzz("--seed", seed, "--count", 100)


@pytest.mark.gpu
def test_card_agrees_with_reference():
    assert "100 kernels from seed 600 in" in fuzz("--seed", 600, "--count", 100, "--device", "cuda")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_launches_do_what_numpy_works_out(device):
    output = fuzz("--count", 150, "--device", device, program="fuzz_calls.py")
    assert "150 calls from seed 0 in" in output


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_explicit_layouts_do_what_numpy_works_out(device):
    output = fuzz("--count", 300, "--device", device, program="fuzz_gluon.py")
    assert "300 Gluon kernels from seed 0 in" in output


@pytest.mark.slow
def test_every_op_and_fast_path_is_reached():
    assert "never reached: none" in fuzz("--seed", 1000, "--count", 3000, "--jobs", os.cpu_count())


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize(
    "job, kind", [(os.abort, "crash"), (lambda: signal.raise_signal(signal.SIGPROF), "hang")]
)
def test_a_worker_that_dies_is_blamed_and_replaced(job, kind):
    def perform(dies):
        faulthandler.disable()
        announce("native")
        return job() if dies else "alive"

    worker = Worker(perform)
    assert worker.call(True)[:2] == (kind, "native")
    assert worker.call(False) == "alive"
    worker.stop()


def test_a_seed_always_gives_one_kernel():
    assert fuzz("--seed", 7, "--show").strip() == generate(7).describe().strip()


def test_the_report_names_every_op():
    definitions = "".join(path.read_text() for path in (ROOT / "csrc/tile/ir").glob("*.td"))
    names = {f"tile.{name}" for name in re.findall(r'Tile_\w*Op<"(\w+)"', definitions)}
    assert names - {"tile.yield"} == {name for name in coverage.OP_NAMES if "tile." in name}


def test_the_report_names_every_fast_path():
    with pytest.raises(ValueError, match="the fast paths are") as refusal:
        run(Program(0, ("pass",), {}, (1,), {}, disabled=("nothing",)), "sim:sm_90")
    names = str(refusal.value).partition("the fast paths are ")[2].split(", ")
    assert set(names) == set(coverage.FAST_PATHS)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_each_fault_can_still_be_planted(fault):
    assert (ROOT / fault.file).read_text().count(fault.right) == 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "float8e5"])
def test_floats_are_compared_by_their_bits(dtype):
    expected = encode(np.array([0.0, np.nan, np.nan, 1.0, 1.0, np.inf]), dtype)
    actual = encode(np.array([-0.0, -np.nan, np.inf, 1.0, 1.0, np.inf]), dtype)
    actual[3:5] += np.array([1, 3], actual.dtype)
    exact, close = Buffer(dtype, 6, 0, ANY), Buffer(dtype, 6, 0, ANY, ulps=2)
    assert exact.differences(actual, expected, loose_zeros=False).tolist() == [0, 2, 3, 4]
    assert exact.differences(actual, expected, loose_zeros=True).tolist() == [2, 3, 4]
    assert close.differences(actual, expected, loose_zeros=False).tolist() == [2, 4]


def test_a_wrong_result_is_reduced():
    def differs(program):
        """Stands for a back end that takes every sum for a maximum."""
        wrong = tuple(line.replace("tl.sum(", "tl.max(") for line in program.lines)
        try:
            programs = program, dataclasses.replace(program, lines=wrong)
            return not np.array_equal(*(run(each, "reference")[1] for each in programs))
        except Exception:
            return False

    long = (each for each in map(generate, range(500)) if len(each.lines) > 30 and each.portable)
    found = next(filter(differs, long))
    reduced = shrink(found, differs)
    assert len(reduced.lines) < len(found.lines) / 2
    assert any("tl.sum(" in line for line in reduced.lines)
