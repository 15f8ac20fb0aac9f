"""Tells a program about the device that its kernels will run on: `driver.active`.

A launch itself follows its tensors. It asks here only when it has none.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
from typing import Any

from despina import _C
from despina._base import ports
from despina._base.errors import DriverError
from despina._device.target import GPUTarget

#: More than any card's L2, and than most CPUs' last cache.
_EVICTION_BYTES = 256 << 20
_LIMIT_PRINTF_FIFO_SIZE = 1


def _torch() -> Any:
    return importlib.import_module("torch")


class _Benchmarking:
    def get_active_torch_device(self) -> Any:
        raise NotImplementedError

    def get_benchmarker(self) -> Any:
        return ports.current_do_bench()

    def get_empty_cache_for_benchmark(self) -> Any:
        """A tensor to pass to `clear_cache`."""
        device = self.get_active_torch_device()
        return _torch().empty(_EVICTION_BYTES // 4, dtype=_torch().int32, device=device)

    def clear_cache(self, cache: Any) -> None:
        """Leaves nothing of any other tensor in the device's cache."""
        cache.zero_()


class CudaDriver(_Benchmarking):
    """PyTorch's current GPU and stream."""

    _runs_on_cards = True

    @staticmethod
    def is_active() -> bool:
        return importlib.util.find_spec("torch") is not None and _torch().cuda.is_available()

    @property
    def utils(self) -> CudaDriver:
        return self

    def get_device_properties(self, device: Any) -> dict[str, int]:
        index = device if isinstance(device, int) else device.index
        return _C.card_properties(self.get_current_device() if index is None else index)

    def get_current_device(self) -> int:
        return int(_torch().cuda.current_device())

    def set_printf_fifo_size(self, size: int) -> None:
        """Sets the bytes that kernels on the current GPU can print, before any has printed."""
        _torch().cuda.synchronize()  # it makes the card's context current
        library = ctypes.CDLL(_C.toolchain()["driver"])
        if result := library.cuCtxSetLimit(_LIMIT_PRINTF_FIFO_SIZE, ctypes.c_size_t(size)):
            raise DriverError(f"cannot set the printf buffer to {size} bytes: CUDA error {result}")

    def set_current_device(self, device: int) -> None:
        _torch().cuda.set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return int(_torch().cuda.current_stream(device).cuda_stream)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        major, minor = _torch().cuda.get_device_capability(device)
        return major, minor

    def get_current_target(self) -> GPUTarget:
        major, minor = self.get_device_capability()
        return GPUTarget("cuda", major * 10 + minor)

    def get_active_torch_device(self) -> Any:
        return _torch().device("cuda", self.get_current_device())

    def get_device_interface(self) -> Any:
        return _torch().cuda


class CpuDriver(_Benchmarking):
    """The CPU. Under `DESPINA_BACKEND=sim:...` its target is the simulated GPU."""

    _runs_on_cards = False

    @staticmethod
    def is_active() -> bool:
        return _C.settings().host_target_is_chosen or not CudaDriver.is_active()

    @property
    def utils(self) -> CpuDriver:
        return self

    def get_device_properties(self, device: Any) -> dict[str, int]:
        arch = _C.target_for(-1).arch
        return {
            "max_shared_mem": _C.chip_for(arch).shared_bytes_per_program if arch else 2**31 - 1,
            "max_num_regs": _C.chip_for(arch or _C.OLDEST_ARCH).registers,
            "multiprocessor_count": len(os.sched_getaffinity(0)),
            "warpSize": 32,
        }

    def set_printf_fifo_size(self, size: int) -> None:
        """On the CPU, what a kernel prints has no limit."""

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        arch = _C.target_for(-1).arch
        return GPUTarget("cuda", arch) if arch else GPUTarget("cpu", "")

    def get_active_torch_device(self) -> Any:
        return _torch().device("cpu")

    def get_device_interface(self) -> Any:
        return _torch().cpu


class _DriverChoice:
    def __init__(self) -> None:
        self._cuda = CudaDriver()
        self._cpu = CpuDriver()
        self._chosen: CudaDriver | CpuDriver | None = None

    @property
    def default(self) -> CudaDriver | CpuDriver:
        """The GPU's driver, unless there is no GPU or DESPINA_BACKEND is set."""
        return self._cpu if self._cpu.is_active() else self._cuda

    @property
    def active(self) -> CudaDriver | CpuDriver:
        return self._chosen or self.default

    def set_active(self, chosen: CudaDriver | CpuDriver) -> None:
        self._chosen = chosen

    def reset_active(self) -> None:
        self._chosen = None


driver = _DriverChoice()
