"""Despina installs into a new environment, and works there with no checkout and no CUDA toolkit."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_LIBRARIES = r"ld-linux|lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+|z)\.so"

pytestmark = pytest.mark.slow


@pytest.fixture
def wheel():
    wheels = list((ROOT / "dist").glob("despina-*.whl"))
    assert len(wheels) == 1, "run `make wheel` first"
    return wheels[0]


@pytest.fixture
def environment(tmp_path):
    """An empty virtual environment. With PyTorch in it, it is too big to keep."""
    folder = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    yield folder
    shutil.rmtree(folder)


def test_wheel_is_small_and_self_contained(wheel, tmp_path):
    assert wheel.stat().st_size <= 35e6
    zipfile.ZipFile(wheel).extractall(tmp_path)
    (extension,) = tmp_path.rglob("*.so")
    headers = subprocess.check_output(["readelf", "-dSW", extension], text=True)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", headers)
    assert needed
    assert [name for name in needed if not re.match(SYSTEM_LIBRARIES, name)] == []
    assert not re.search(r"RPATH|RUNPATH|\.symtab", headers)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_new_environment_runs_kernels(source, environment, tmp_path, request):
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def python(*arguments):
        command = [environment / "bin/python", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=settings, text=True)

    python("-m", "pip", "install", "--no-compile", package, f"torch=={version('torch')}")

    settings = {"HOME": str(tmp_path), "PATH": str(environment / "bin")}
    assert python("-c", "import despina; print(despina.__file__)").startswith(str(environment))
    assert "matches PyTorch's" in python(shutil.copy(ROOT / "tutorials/03_matmul.py", tmp_path))
    assert python("-m", "despina", "demo").count(" ok\n") == 3
