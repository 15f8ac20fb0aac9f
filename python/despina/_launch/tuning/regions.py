"""Private memory that stands in for a range of the user's, on the host or on a card."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import mmap
import os
import sys
from types import SimpleNamespace
from typing import Any

from despina._base.arrays import ArrayTensor
from despina._device.tensors import Range, dtype_text, type_spelling

#: A copy keeps its address modulo this, and so every alignment that code or a cache can tell.
_PAGE = 4096
#: Linux's flag, which Python names only from 3.13 on.
_MAP_NORESERVE = 0x4000


class Unsafe(Exception):
    """No trial can be kept from leaving a trace. The argument says why, as a clause."""


def card_of(tensor: Any) -> int | None:
    if isinstance(tensor, ArrayTensor):
        return (tensor.card or 0) if tensor.is_on_card else None
    device = getattr(tensor, "device", None)
    return int(device.index or 0) if device and getattr(device, "type", None) == "cuda" else None


def is_pinned(tensor: Any) -> bool:
    torch = sys.modules.get("torch")
    may_be = torch is not None and torch.cuda.is_initialized() and hasattr(tensor, "is_pinned")
    return may_be and tensor.is_pinned()


def host_room() -> int:
    """The bytes that copies may fill, which is half of what the system can spare."""
    with open("/proc/meminfo") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable")) * 512


class Region:
    """Holds arbitrary bytes until it is filled. On the host, an untouched page costs nothing."""

    def __init__(self, extent: Range, model: Any) -> None:
        """`model` is a tensor in `extent`, and says what kind of memory that is."""
        self.is_pinned = is_pinned(model)
        self._card = card_of(model)
        size = extent[1] - extent[0] + _PAGE
        try:
            self._memory, self._start = self._allocate(size)
        except (OSError, RuntimeError) as error:
            raise Unsafe(f"there is no room for a copy of {size:,} bytes") from error
        #: From an address of the user's to its place in `_memory`.
        self._shift = (extent[0] - self._start) % _PAGE - extent[0]

    def _allocate(self, size: int) -> tuple[Any, int]:
        if self._card is None and not self.is_pinned:
            pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
            return pages, _address_of(pages)
        torch: Any = importlib.import_module("torch")
        device = "cpu" if self.is_pinned else f"cuda:{self._card}"
        memory = torch.empty(size, dtype=torch.uint8, device=device, pin_memory=self.is_pinned)
        return memory, memory.data_ptr()

    def fill(self, part: Range, tensor: Any) -> None:
        """Copies `part` of the storage of `tensor`. On a card, it does so in stream order."""
        begin, end = part
        if self._card is None:
            ctypes.memmove(self._start + begin + self._shift, begin, end - begin)
        else:
            self._memory[begin + self._shift : end + self._shift].copy_(self._bytes(part, tensor))

    def view_like(self, tensor: Any) -> Any:
        """What `tensor` would be if it were here, as an array if it is one."""
        view = self._bare_view_like(tensor)
        # Hooks and heuristics may read what the user has attached to it.
        original = tensor.array if isinstance(tensor, ArrayTensor) else tensor
        if hasattr(view, "__dict__"):
            vars(view).update(getattr(original, "__dict__", {}))
        return view

    def _bare_view_like(self, tensor: Any) -> Any:
        offset = tensor.data_ptr() + self._shift
        if not isinstance(tensor, ArrayTensor):
            return self._tensor(offset, tensor, tensor.dtype)
        if self._card is None:
            strides = [stride * tensor.element_size() for stride in tensor.stride()]
            memory = self._memory.numpy() if self.is_pinned else self._memory
            numpy = importlib.import_module("numpy")
            return numpy.ndarray(tensor.shape, tensor.dtype, memory, offset, strides)
        view = self._tensor(offset, tensor, tensor.dtype)
        is_cupys = type(tensor.array).__module__.startswith("cupy")
        return sys.modules["cupy"].asarray(view) if is_cupys else view

    def _tensor(self, offset: int, model: Any, dtype: Any) -> Any:
        torch: Any = importlib.import_module("torch")
        if isinstance(self._memory, mmap.mmap):
            storage = torch.frombuffer(self._memory, dtype=torch.uint8).untyped_storage()
        else:
            storage = self._memory.untyped_storage()
        if not isinstance(dtype, torch.dtype):
            name = dtype_text(type_spelling(dtype) or "")
            dtype = getattr(torch, name.removeprefix("torch."))
        view = torch.empty(0, dtype=dtype, device=storage.device)
        # PyTorch has no negative strides, and a kernel sees only the address.
        strides = [max(stride, 0) for stride in model.stride()]
        return view.set_(storage, offset // dtype.itemsize, tuple(model.shape), strides)

    def _bytes(self, part: Range, tensor: Any) -> Any:
        torch: Any = importlib.import_module("torch")
        begin, end = part
        if isinstance(tensor, ArrayTensor):
            facts = {"data": (begin, False), "shape": (end - begin,), "typestr": "|u1"}
            memory = SimpleNamespace(__cuda_array_interface__=facts)
            return torch.as_tensor(memory, device=self._memory.device)
        storage = tensor.untyped_storage()
        return self._memory.new_empty(0).set_(storage, begin - storage.data_ptr(), (end - begin,))


class FileRegion(Region):
    """A private mapping of a file that the user has mapped. A page is copied as it is written."""

    def __init__(self, extent: Range, pages: mmap.mmap) -> None:
        self._card, self.is_pinned = None, False
        self._memory, self._start = pages, _address_of(pages)
        self._shift = extent[0] % mmap.PAGESIZE - extent[0]

    @classmethod
    def over(cls, extent: Range) -> FileRegion | None:
        """None unless `extent` lies in one shared mapping of a file that can still be opened."""
        begin = extent[0] - extent[0] % mmap.PAGESIZE
        with open("/proc/self/maps", errors="surrogateescape") as lines:
            for line in lines:
                span, rights, offset, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
                first, last = (int(address, 16) for address in span.split("-"))
                if not (path and rights.endswith("s") and first <= begin and extent[1] <= last):
                    continue
                with contextlib.suppress(OSError, ValueError), open(path[0], "rb") as file:
                    if os.fstat(file.fileno()).st_ino == int(inode):
                        size, start = extent[1] - begin, int(offset, 16) + begin - first
                        flags = mmap.MAP_PRIVATE | _MAP_NORESERVE
                        return cls(extent, mmap.mmap(file.fileno(), size, flags, offset=start))
        return None

    def fill(self, part: Range, tensor: Any) -> None:
        """Drops the pages that trials have written, so that the file shows again."""
        self._memory.madvise(mmap.MADV_DONTNEED)


def _address_of(pages: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))
