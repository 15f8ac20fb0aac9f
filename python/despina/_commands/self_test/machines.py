"""Memory for a self-test, on a GPU or beside the simulator. It needs no array library."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

from despina import _C
from despina._base.errors import DriverError


class Buffer:
    """What a kernel takes for a tensor."""

    def __init__(self, address: int, size: int, dtype: str, card: int | None) -> None:
        self.address, self.size, self.dtype = address, size, dtype
        self.device = SimpleNamespace(type="cpu" if card is None else "cuda", index=card)

    def data_ptr(self) -> int:
        return self.address

    def nbytes(self) -> int:
        return self.size

    def untyped_storage(self) -> Buffer:
        return self


class Simulator:
    #: More than can be resident, so that a persistent kernel goes round its loop.
    programs = 9

    def __init__(self) -> None:
        self._memory: list[object] = []

    def upload(self, contents: bytes, dtype: str) -> Buffer:
        self._memory.append(memory := ctypes.create_string_buffer(contents, len(contents)))
        return Buffer(ctypes.addressof(memory), len(contents), dtype, None)

    def download(self, buffer: Buffer) -> bytes:
        return ctypes.string_at(buffer.address, buffer.size)


class Card:
    """The GPU of that chip whose number is `preferred`, or else the first. Raises LookupError."""

    def __init__(self, chip: int, preferred: int) -> None:
        self._driver = ctypes.CDLL(_C.toolchain()["driver"])
        count, handle, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
        if not self._driver.cuInit(0):
            self._call("cuDeviceGetCount", ctypes.byref(count))
        cards = [each for each in range(count.value) if _is_chip(each, chip)]
        if not cards:
            raise LookupError(f"this machine has no GPU that is sm_{chip}")
        self._index = preferred if preferred in cards else cards[0]
        self._call("cuDeviceGet", ctypes.byref(handle), self._index)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handle)
        self._call("cuCtxSetCurrent", context)
        self.programs = 4 * _C.card_identity(self._index)[1] + 1

    def upload(self, contents: bytes, dtype: str) -> Buffer:
        address, size = ctypes.c_uint64(), ctypes.c_size_t(len(contents))
        self._call("cuMemAlloc_v2", ctypes.byref(address), size)
        self._call("cuMemcpyHtoD_v2", address, contents, size)
        return Buffer(address.value, len(contents), dtype, self._index)

    def download(self, buffer: Buffer) -> bytes:
        """Waits for the kernels that have been launched."""
        contents = ctypes.create_string_buffer(buffer.size)
        address, size = ctypes.c_uint64(buffer.address), ctypes.c_size_t(buffer.size)
        self._call("cuMemcpyDtoH_v2", contents, address, size)
        return contents.raw

    def _call(self, function: str, *arguments: Any) -> None:
        if result := getattr(self._driver, function)(*arguments):
            raise DriverError(f"{function} gave CUDA error {result}")


def _is_chip(device: int, chip: int) -> bool:
    try:
        return _C.target_for(device).chip == chip
    except ValueError:  # it is too old for Despina
        return False
