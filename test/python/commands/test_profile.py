"""`despina profile`. In the simulator it runs a GPU's clocks, which there count instructions."""

import itertools
import json
import re

import pytest
import torch

import despina
import despina.language as tl
from despina import knobs

ROWS = {"native": 4096, "sim:sm_90": 64, "cuda": 65536}


def first_lines(report):
    """For each kernel, the top row of its first table of lines."""
    return dict(re.findall(r"^(\w+) on the grid.*?^  share [^\n]*\n([^\n]*)", report, re.M | re.S))


@pytest.mark.backends(*ROWS)
def test_the_slow_line_ranks_first(command, programs, backend, device, tmp_path):
    script = programs / "slowed.py"
    report = command("profile", "--html", "--trace", script, device, ROWS[backend]).stdout
    tops = first_lines(report)
    assert list(tops) == ["softmax", "add_shuffled", "multiply"]
    for name, row in tops.items():
        assert row.endswith("# slow"), report
        assert re.search(rf"\s3 +[\d.]+ \w+  {name}\n", report)
    assert report.count("with its lines timed") == 3
    if backend != "sim:sm_90":  # 2 * rows * 256 * 64
        assert f"{ROWS[backend] * 32768 / 1e9:.3g} GFLOP" in report
    if backend == "sim:sm_90":
        assert "warpgroup 1, producer" in report
    assert (tmp_path / "profile.html").read_text().count("<b>time</b>") >= 3

    events = json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["name"] for span in spans if span["pid"] == 1] == 3 * list(tops)
    assert any("# slow" in span["name"] for span in spans)
    for before, after in itertools.pairwise(spans):
        if before["tid"] == after["tid"]:
            assert before["ts"] <= before["ts"] + before["dur"] <= after["ts"] + 1e-4


@despina.jit
def fill_with_ones(out):
    tl.store(out + tl.arange(0, 16), 1.0)


@pytest.mark.backends("native", "reference")
def test_pytorchs_profiler_names_launches_on_the_cpu(device):
    out = torch.zeros(16)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(3):
            fill_with_ones[(1,)](out)
    assert [event.count for event in profile.key_averages() if event.key == "fill_with_ones"] == [3]
    assert knobs._launch_scope is None


@pytest.mark.backends("native", "cuda")
def test_inductors_trials_are_left_out(command, programs, device, tmp_path):
    cache = tmp_path / "inductor"
    result = command("profile", programs / "compiled.py", device, TORCHINDUCTOR_CACHE_DIR=cache)
    assert any(cache.rglob("*.best_config"))
    assert set(re.findall(r"(\d+) +[\d.]+ \w+  triton_\w+\n", result.stdout)) == {"2"}


def test_a_report_is_written_though_the_program_removed_its_folder(command, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "s.py").write_text(
        "import os, numpy, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def fill(x): tl.store(x, 1)\n"
        "fill[(1,)](numpy.zeros(1))\n"
        "os.rmdir('out')\n"
    )
    words = ["profile", "s.py", "--kernel", "absent", "--html", "out/page", "--trace", "out/trace"]
    assert "Did not write" in command(*words).stdout
    assert json.loads((tmp_path / "out/trace").read_text())["traceEvents"]
