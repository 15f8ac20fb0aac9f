"""Defines and launches a generated kernel. It needs no PyTorch, which is slow to start.

All of a kernel's buffers lie in one arena, so a launch on a card costs one copy each way.
"""

import contextlib
import ctypes
import functools
import linecache
import mmap
import os
import types
from unittest import mock

import numpy as np
from fuzz_program import Descriptor, serial
from fuzz_types import Buffer, raw_type, size_of

import despina
import despina.language as tl
from despina.compiler import ASTSource
from despina.language.extra import libdevice
from despina.tools.tensor_descriptor import TensorDescriptor

PAGE = mmap.PAGESIZE
FILLER = 0xA5
DESPINA = {"jit": despina.jit, "tl": tl, "libdevice": libdevice}


class Arena:
    """Each buffer ends within 16 bytes of a page that nothing may touch."""

    def __init__(self, program):
        self.offsets, self.names, self.fences, end = {}, {}, [], 0
        for name, value in program.used_arguments().items():
            buffer = value.buffer if isinstance(value, Descriptor) else value
            if isinstance(buffer, Buffer) and buffer not in self.offsets:
                skipped = buffer.misalignment * size_of(buffer.dtype)
                room = -(-(skipped + buffer.size * size_of(buffer.dtype)) // 16) * 16
                end += -(-room // PAGE) * PAGE
                self.offsets[buffer], self.names[buffer] = end - room + skipped, name
                self.fences.append(end)
                end += PAGE
        self.initial = np.full(max(end, PAGE), FILLER, np.uint8)
        for buffer, name in self.names.items():
            self.view(self.initial, buffer)[:] = buffer.contents([program.seed, serial(name)])

    def view(self, image, buffer):
        start = self.offsets[buffer]
        return image[start : start + buffer.size * size_of(buffer.dtype)].view(
            raw_type(buffer.dtype)
        )


class Tensor:
    """A buffer at an address, with as much of PyTorch's interface as a launcher reads."""

    def __init__(self, buffer, address, device, language):
        self.dtype, self.shape = getattr(language, buffer.dtype), (buffer.size,)
        self.device = types.SimpleNamespace(type=device, index=0)
        self.address, self.itemsize = address, size_of(buffer.dtype)

    def data_ptr(self):
        return self.address

    def element_size(self):
        return self.itemsize

    def stride(self):
        return (1,)

    def untyped_storage(self):
        return self

    def nbytes(self):
        return self.shape[0] * self.itemsize


@functools.cache
def library(name):
    return ctypes.CDLL(name)


@contextlib.contextmanager
def on_host(arena, image):
    """Gives the address of a copy of `image`, and copies it back afterwards."""
    memory = np.frombuffer(mmap.mmap(-1, len(image), mmap.MAP_PRIVATE), np.uint8)
    memory[:], address = image, memory.ctypes.data
    for fence in arena.fences:
        library(None).mprotect(ctypes.c_void_p(address + fence), PAGE, 0)
    yield address
    library(None).mprotect(ctypes.c_void_p(address), len(image), mmap.PROT_READ)
    image[:] = memory


def cuda(name, *arguments):
    if status := getattr(library("libcuda.so.1"), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA error {status}")


@functools.cache
def card_memory(size):
    context, address = ctypes.c_void_p(), ctypes.c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    cuda("cuCtxSetCurrent", context)
    cuda("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
    return address


@contextlib.contextmanager
def on_card(arena, image):
    host, size = ctypes.c_void_p(image.ctypes.data), ctypes.c_size_t(len(image))
    card = card_memory(1 << max(len(image).bit_length(), 24))
    cuda("cuMemcpyHtoD_v2", card, host, size)
    yield card.value
    cuda("cuMemcpyDtoH_v2", host, card, size)


@contextlib.contextmanager
def settings(**values):
    saved = {name: os.environ.get(name, "") for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.update(saved)


@contextlib.contextmanager
def defined(source, compiler):
    file, module = f"<fuzz {hash(source):x}>", {**compiler, "__name__": "fuzzed"}
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    try:
        exec(compile(source, file, "exec"), module)
        yield module["kernel"]
    finally:
        linecache.cache.pop(file, None)


def run(program, backend, arena=None, source=None, compiler=DESPINA):
    """Gives the compiled kernel, and the arena's bytes after its launch."""
    name, _, arch = (backend, "", "") if backend.startswith("sim") else backend.partition(":")
    arena, device = arena or Arena(program), "cuda" if name == "cuda" else "cpu"
    image, widens = arena.initial.copy(), program.widens and backend != "reference"

    def passed(value):
        if isinstance(value, Descriptor):
            return TensorDescriptor(passed(value.buffer), *value[1:])
        if isinstance(value, Buffer):
            return Tensor(value, address + arena.offsets[value], device, compiler["tl"])
        return value

    with (
        settings(
            DESPINA_BACKEND=name * (device == "cpu"),
            DESPINA_ARCH=arch,
            DESPINA_DISABLE=",".join(program.disabled),
            DESPINA_SIM_SEED=str(program.seed),
        ),
        mock.patch.object(ASTSource, "_has_large_tensor", lambda _: widens),
        defined(source or program.source(), compiler) as kernel,
        (on_card if device == "cuda" else on_host)(arena, image) as address,
    ):
        arguments = map(passed, program.used_arguments().values())
        compiled = kernel[program.grid](*arguments, **program.options)
    return compiled, image
