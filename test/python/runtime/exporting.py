"""Builds exported launchers, and calls them as a C program would."""

import ctypes
import functools
import os
import re
import subprocess
from pathlib import Path

import torch

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor

EXPORTS = Path(__file__).with_name("exports")
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
CPU = -1


def cc(*words):
    subprocess.run(
        [os.environ.get("CC", "cc"), *STRICT, *words, "-lm", "-ldl", "-pthread"], check=True
    )


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t), ("dtype", ctypes.c_int))


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("base", Tensor),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 5),
        ("strides", ctypes.c_int64 * 5),
    )


class Refused(Exception):
    pass


class Launcher:
    """Calls `NAME_launch` with Python's values. `card` is a mock driver for it to open."""

    def __init__(self, exported, card=None):
        path = exported.folder / f"{exported.name}.so"
        driver = [f'-DDESPINA_LIBCUDA="{card.library._name}"'] if card else []
        cc("-shared", "-fPIC", *driver, *exported.sources, "-o", path)
        library = ctypes.CDLL(str(path))
        self.launch, self.error = (library[f"{exported.name}_{end}"] for end in ("launch", "error"))
        self.library, self.name = library, exported.name
        self.error.restype = ctypes.c_char_p
        numbers = re.findall(r"DESPINA_(\w+) = (\d+)", exported.header.read_text())
        self.dtypes = {f"torch.{name.lower()}": int(number) for name, number in numbers}
        self.device = 0 if card else CPU

    def __call__(self, *args, device=None, stream=0, wholes=()):
        device = self.device if device is None else device
        launch = self.launch
        if wholes:
            listed = (
                (Tensor * len(wholes))(*map(self.convert, wholes)),
                ctypes.c_size_t(len(wholes)),
            )
            launch = functools.partial(self.library[f"{self.name}_launch_views"], *listed)
        if status := launch(device, ctypes.c_void_p(stream), *map(self.convert, args)):
            raise (Refused if status == 1 else RuntimeError)(self.error().decode())

    def convert(self, value):
        if value is None:
            return Tensor()
        if isinstance(value, torch.Tensor):
            steps = zip(value.shape, value.stride(), strict=True)
            elements = 1 + sum((extent - 1) * stride for extent, stride in steps)
            size = max(elements, 0) * value.element_size()
            return Tensor(value.data_ptr(), size, self.dtypes[str(value.dtype)])
        if isinstance(value, TensorDescriptor):
            fields = len(value.shape), tuple(value.shape), tuple(value.strides)
            return ctypes.pointer(Descriptor(self.convert(value.base), *fields))
        forms = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}
        return forms[type(value)](value) if type(value) in forms else value


@despina.jit
def matmul(a, b, bias, c, M, N, K, pitch, first_row, TILE: tl.constexpr):
    """c = a[first_row:] @ b + bias. Rows of `a` are `pitch` apart, and wrap around."""
    across = tl.cdiv(N, TILE)
    rows = tl.program_id(0) // across * TILE + tl.arange(0, TILE)
    columns = tl.program_id(0) % across * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        left = tl.load(a + (first_row + rows % M)[:, None] * pitch + k[None, :], k[None, :] < K)
        right = tl.load(b + k[:, None] * N + (columns % N)[None, :], k[:, None] < K)
        total = tl.dot(left, right, total)
    if bias is not None:
        total += tl.load(bias + columns % N)[None, :]
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], total, inside)


MATMUL = {
    **{"a": "*bf16:16", "b": "*bf16:16", "bias": None, "c": "*fp32:16"},
    **{"M": "i32", "N": "i32:16", "K": "i32:16", "pitch": "i32:16", "first_row": "i32"},
    **{"TILE": 128, "num_warps": 8},
}


def tiles(meta):
    return (despina.cdiv(meta["M"], meta["TILE"]) * despina.cdiv(meta["N"], meta["TILE"]),)
