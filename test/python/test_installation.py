"""Despina installs into a new environment, and works there with no checkout and no CUDA toolkit."""

import os
import platform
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
PYTHON_AND_ZLIB = r"_?Py|(un)?compress|crc32"

pytestmark = pytest.mark.slow


@pytest.fixture
def wheel():
    wheels = list((ROOT / "dist").glob(f"despina-*_{platform.machine()}.whl"))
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


def test_wheel_runs_on_the_glibc_that_its_name_promises(wheel, tmp_path):
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert re.search(r'"(manylinux_\w+)"', report)[1] in wheel.name
    # A function that the sysroot's glibc lacks is left unversioned, and auditwheel overlooks it.
    zipfile.ZipFile(wheel).extractall(tmp_path)
    (extension,) = tmp_path.rglob("*.so")
    symbols = subprocess.check_output(["nm", "--dynamic", extension], text=True)
    unversioned = re.findall(r" U (\w+)$", symbols, re.MULTILINE)
    assert [name for name in unversioned if not re.match(PYTHON_AND_ZLIB, name)] == []


def test_wheel_has_types_and_licences(wheel):
    archive = zipfile.ZipFile(wheel)
    assert {"despina/py.typed", "despina/_C.pyi"} <= set(archive.namelist())
    licences = {
        Path(name).stem: archive.read(name) for name in archive.namelist() if "/licenses/" in name
    }
    phrases = {
        "LICENSE": b"MIT License",
        "LLVM": b"LLVM Exceptions",
        "MLIR": b"LLVM Exceptions",
        "Zstandard": b"Redistribution and use",
        "pybind11": b"Wenzel Jakob",
        "libdevice": b"NVIDIA",
    }
    for name, phrase in phrases.items():
        assert phrase in licences[name], name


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
    shutil.copy(ROOT / "tutorials/common.py", tmp_path)
    assert "matches PyTorch's" in python(shutil.copy(ROOT / "tutorials/03_matmul.py", tmp_path))
    assert python("-m", "despina", "demo").count(" ok\n") == 3
