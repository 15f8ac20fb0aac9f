"""The machines that kernels are compiled for."""

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import Any

from despina.backends.compiler import BaseBackend, GPUTarget

__all__ = ["BaseBackend", "GPUTarget"]


def __getattr__(name: str) -> Any:
    """What PyTorch reads. It is made on demand because a driver imports this."""
    if name == "backends":
        drivers = importlib.import_module("despina.runtime.driver")
        return {
            "nvidia": SimpleNamespace(driver=drivers.CudaDriver),
            "cpu": SimpleNamespace(driver=drivers.CpuDriver),
        }
    raise AttributeError(f"module 'despina.backends' has no attribute {name!r}")
