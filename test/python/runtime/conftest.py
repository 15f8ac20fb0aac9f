import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

import mock_driver


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory):
    library = mock_driver.build(tmp_path_factory.mktemp("driver"))
    if library is None:
        pytest.skip("the mock driver needs a C++ compiler and the nvidia-cuda-runtime package")
    return library


@pytest.fixture
def card(mock_library, tmp_path, monkeypatch):
    """A mock driver of the test's own: each copy of the library has its own state."""
    path = shutil.copy(mock_library, tmp_path)
    monkeypatch.setenv("DESPINA_LIBCUDA", str(path))
    monkeypatch.delenv("DESPINA_ARCH", raising=False)
    # Beside a real GPU, PyTorch would be asked for the streams of those that only the mock has.
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: False)
    return mock_driver.MockDriver(path)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, with CPU tensors on a back end that uses it."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(folder))
    monkeypatch.setenv("DESPINA_BACKEND", "sim:sm_80")
    return folder


@pytest.fixture
def write(tmp_path):
    """Writes a file of indented text, and returns its path."""

    def write(name, text):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def load(write):
    """Imports text as a new module. Each has the same path, as an edited file would."""

    def load(text):
        path = write("edited.py", text)
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("m", path))
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return module

    return load


@pytest.fixture
def python():
    """Runs Python in another process, and checks how it ends."""

    def python(*arguments, status=0, **environment):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env={name: value for name, value in (os.environ | environment).items() if value},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return python
