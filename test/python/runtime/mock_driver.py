"""Builds and steers MockDriver.cpp, so that the path to a card is tested without one."""

import ctypes
import importlib.metadata
import shutil
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import torch

HERE = Path(__file__).resolve().parent
ON_LAUNCH = ctypes.CFUNCTYPE(
    None,
    ctypes.c_int,
    ctypes.POINTER(ctypes.c_uint),
    ctypes.c_void_p,
    ctypes.POINTER(ctypes.c_void_p),
    ctypes.c_int,
)
SETTINGS = ("capability", "shared_bytes", "max_threads", "launch_result", "refuses_cubins")
SETTINGS += ("version", "last_nodes", "last_node_type")
COUNTERS = ("initializations", "cubin_loads", "ptx_loads", "unloads", "encodings")
COUNTERS += ("stream_waits", "broken_captures", "early_starts", "launch_order_edges")
ADDRESSES = ("capturing_stream", "primary_stream", "pinned_begin", "pinned_end")
ADDRESSES += ("mapped_begin", "mapped_end", "peer_address")


class Controls(ctypes.Structure):
    _fields_ = (
        ("on_launch", ON_LAUNCH),
        *((name, ctypes.c_void_p) for name in (*ADDRESSES, "launch_context")),
        *((name, ctypes.c_int) for name in SETTINGS + COUNTERS),
    )


class Launch(NamedTuple):
    device: int
    grid: tuple
    threads: int
    shared_bytes: int
    stream: int
    cooperative: bool
    parameters: list


def build(folder):
    """Returns the library, or None if there is no compiler or no cuda.h."""
    compiler = shutil.which("clang++-22") or shutil.which("c++")
    headers = [
        Path(file.locate()).parent
        for package in importlib.metadata.distributions()
        if package.name.startswith("nvidia-cuda-runtime")
        for file in package.files
        if file.name == "cuda.h"
    ]
    if not compiler or not headers:
        return None
    library = folder / "libmockcuda.so"
    includes = [f"-I{headers[0]}", f"-I{HERE.parents[2] / 'csrc'}"]
    flags = ["-std=c++20", "-O1", "-shared", "-fPIC", *includes]
    subprocess.run([compiler, *flags, HERE / "MockDriver.cpp", "-o", library], check=True)
    return library


class MockDriver:
    """Records launches. Set `layout` to a `struct` format for each parameter to be read."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.controls = Controls.in_dll(self.library, "controls")
        self.controls.capability = 90
        self.controls.shared_bytes = 227 << 10
        self.controls.version = 13000
        self.controls.max_threads = 1024
        self.controls.on_launch = self.callback = ON_LAUNCH(self.record)
        self.layout = []
        self.launches = []

    def record(self, device, shape, stream, pointers, cooperative):
        values = []
        for index, form in enumerate(self.layout):
            value = struct.unpack(form, ctypes.string_at(pointers[index], struct.calcsize(form)))
            values.append(value[0] if len(value) == 1 else value)
        grid = tuple(shape[:3])
        launch = Launch(device, grid, shape[3], shape[6], stream or 0, bool(cooperative), values)
        self.launches.append(launch)

    def enter_new_context(self, device=0):
        """As with a green context."""
        self.library.makeContext.restype = ctypes.c_void_p
        context = self.library.makeContext(device)
        self.library.cuCtxSetCurrent(ctypes.c_void_p(context))
        return context

    def current_context(self):
        context = ctypes.c_void_p()
        self.library.cuCtxGetCurrent(ctypes.byref(context))
        return context.value


class OnCard:
    """A CPU tensor that says it is on a card."""

    def __init__(self, tensor, index=0):
        self.device = torch.device("cuda", index)
        for name in ("data_ptr", "dtype", "shape", "stride", "element_size", "untyped_storage"):
            setattr(self, name, getattr(tensor, name))
