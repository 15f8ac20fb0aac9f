"""The tutorials check their own results. These tests see that they do so, and that they plot."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

ROOT = Path(__file__).resolve().parents[2]
TUTORIALS = sorted((ROOT / "tutorials").glob("[0-9]*.py"))
# The others choose their own back ends, or spend their time in PyTorch's compiler.
SIMULATED = [path for path in TUTORIALS if not re.search("compile|debugging|export", path.stem)]


def makes_despina_triton(script):
    return "install_as_triton" in script.read_text()


@pytest.fixture
def run(device, tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "extensions"))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "0")  # spares Inductor from compiling probes
    monkeypatch.syspath_prepend(ROOT / "tutorials")

    def run(script):
        if makes_despina_triton(script):
            return subprocess.check_output([sys.executable, script], text=True)
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out

    yield run
    sys.modules.pop("common", None)  # it chooses the device when it is imported


@pytest.mark.backends("native", "cuda")
@pytest.mark.parametrize("script", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial_checks_and_plots(run, device, script):
    output = run(script)
    assert f"matches PyTorch's on {device}" in output
    (plot,) = re.findall(r"The plot is in (\S+)\.", output)
    assert imread(plot).std() > 0


@pytest.mark.backends("sim:sm_90")
@pytest.mark.parametrize("script", SIMULATED, ids=lambda path: path.stem)
def test_gpu_code_of_tutorial(run, script):
    assert "matches PyTorch's on cpu" in run(script)


@pytest.mark.backends("native")
def test_the_commands_say_of_the_sampler_what_its_page_shows(run):
    script = ROOT / "tutorials/12_sampling.py"

    def despina(*words):
        command = [sys.executable, "-m", "despina", *words]
        return subprocess.run(command, capture_output=True, text=True)

    page = script.read_text()
    racy = despina("check", "--cpu", script, "--racy")
    places = re.findall(r"12_sampling\.py:\d+:\d+: \w+:", racy.stderr)
    assert racy.returncode == 1 and "race on usage[" in racy.stderr
    assert places and all(place in page for place in places)
    assert despina("check", "--cpu", script).returncode == 0
    profile = despina("profile", "--limit", "1", script).stdout
    assert re.search(r"(12_sampling\.py:\d+) +best\[K:\], found = tl.topk", profile)[1] in page


def test_the_index_lists_every_tutorial():
    listed = re.findall(r"\(\.\./tutorials/(\w+\.py)\)", (ROOT / "docs/index.md").read_text())
    assert listed == [script.name for script in TUTORIALS]
