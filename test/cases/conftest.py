"""Kernels written for Triton, unchanged: here `import triton` gives Despina."""

import importlib

import pytest


@pytest.hookimpl(trylast=True)  # after the shared configuration has made Despina importable
def pytest_configure():
    importlib.import_module("despina").install_as_triton()
