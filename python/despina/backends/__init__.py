"""The machines that kernels are compiled for."""

from types import SimpleNamespace

from despina._device.driver import CpuDriver, CudaDriver
from despina.backends.compiler import BaseBackend, GPUTarget

__all__ = ["BaseBackend", "GPUTarget"]

#: What PyTorch reads.
backends = {"nvidia": SimpleNamespace(driver=CudaDriver), "cpu": SimpleNamespace(driver=CpuDriver)}
