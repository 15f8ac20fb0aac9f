"""Tells a program about the device that its kernels will run on: `driver.active`."""

from despina._base.names import publish
from despina._device.driver import CpuDriver, CudaDriver, driver
from despina._device.target import GPUTarget as GPUTarget

__all__ = ["CpuDriver", "CudaDriver", "driver"]
publish(__name__, CpuDriver, CudaDriver)
