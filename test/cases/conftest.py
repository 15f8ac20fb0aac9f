"""Kernels written for Triton, unchanged: here `import triton` gives Despina."""

import importlib

import pytest

from assembly import expect_clean_assembly


@pytest.hookimpl(trylast=True)  # after the shared configuration has made Despina importable
def pytest_configure():
    importlib.import_module("despina").install_as_triton()


@pytest.fixture(autouse=True)
def ptx_folder(tmp_path_factory, monkeypatch):
    """Collect the PTX that the test compiles, and then assemble it."""
    folder = tmp_path_factory.mktemp("ptx")
    monkeypatch.setenv("DESPINA_DUMP_DIR", str(folder))
    yield folder
    for path in sorted(folder.glob("*.ptx")):
        expect_clean_assembly(path)
