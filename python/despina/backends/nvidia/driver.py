"""The CUDA driver, under the module name that Triton gives it."""

from __future__ import annotations

import ctypes
import os

from despina import _C
from despina._base.errors import DriverError
from despina._device.driver import CudaDriver

__all__ = ["CudaDriver", "libcuda_dirs"]

_RTLD_DI_ORIGIN = 6
_PATH_MAX = 4096


def libcuda_dirs() -> list[str]:
    """The folder from which the driver's library is loaded. Raises DriverError if there is none."""
    try:
        library = ctypes.CDLL(_C.toolchain()["driver"])
    except OSError as error:
        raise DriverError(f"cannot load the CUDA driver: {error}") from None
    folder = ctypes.create_string_buffer(_PATH_MAX)
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), _RTLD_DI_ORIGIN, folder)
    return [os.fsdecode(folder.value)]
