"""A launch of raw PTX, and how to run it in the simulator."""

import dataclasses
import functools
import re
import struct

import torch

from despina._C import sim


@dataclasses.dataclass
class TensorMap:
    """A tiled tensor map. Axes run innermost first, and strides omit that axis."""

    tensor: torch.Tensor
    extents: list[int]
    byte_strides: list[int]
    box: list[int]
    swizzle_bytes: int = 0
    data_type: int | None = None  # a CUtensorMapDataType
    fills_nan: bool = False


@dataclasses.dataclass
class Launch:
    ptx: str
    arguments: list  # tensors, tensor maps, or a scalar's bytes
    grid: tuple[int, int, int] = (1, 1, 1)
    threads: int = 32
    shared_bytes: int = 0
    any_mapped_memory: bool = False
    excuses_tensor_fences: bool = False

    @property
    def entry(self):
        return re.search(r"\.entry\s+(\w+)", self.ptx)[1]

    def storages(self):
        """Map the address of each storage that the launch names to that storage."""
        tensors = [x.tensor if isinstance(x, TensorMap) else x for x in self.arguments]
        storages = [x.untyped_storage() for x in tensors if isinstance(x, torch.Tensor)]
        return {storage.data_ptr(): storage for storage in storages}

    def contents(self):
        """View each storage as bytes."""
        return [torch.empty(0, dtype=torch.uint8).set_(x) for x in self.storages().values()]


def kernel(body, parameters=("out",), target="sm_90a", directives="", preamble=""):
    """Wrap PTX in a kernel that has its pointers, `%t` (the thread) and `%s` (shared) at hand.

    A parameter whose name starts with "map" is a tensor map.
    """
    declared, loaded = [], []
    for name in parameters:
        if name.startswith("map"):
            declared.append(f".param .align 64 .b8 p_{name}[128]")
            loaded.append(f"mov.b64 %{name}, p_{name}; cvta.param.u64 %{name}, %{name};")
        else:
            declared.append(f".param .u64 p_{name}")
            loaded.append(f"ld.param.u64 %{name}, [p_{name}];")
    return f""".version 8.7
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 smem[];
{preamble}
.visible .entry test({", ".join(declared)}) {directives}
{{
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %s, %r<160>;
.reg .b64 %d<16>, {", ".join("%" + name for name in parameters)};
{" ".join(loaded)} mov.u32 %t, %tid.x; mov.u32 %s, smem;
{body}
ret;
}}
"""


def registers(first, count, prefix="%r"):
    return "{" + ", ".join(f"{prefix}{first + index}" for index in range(count)) + "}"


@functools.lru_cache(maxsize=8)
def parse(ptx):
    return sim.Program(ptx)


def encode(argument):
    if isinstance(argument, torch.Tensor):
        return struct.pack("Q", argument.data_ptr())
    if isinstance(argument, TensorMap):
        return sim.encode_tensor_map(
            element_bytes=argument.tensor.element_size(),
            swizzle_bytes=argument.swizzle_bytes,
            base=argument.tensor.data_ptr(),
            extents=argument.extents,
            byte_strides=argument.byte_strides,
            box=argument.box,
            data_type=argument.data_type,
            fills_nan=argument.fills_nan,
        )
    return argument


def simulate(launch, arch=90, seed=0):
    """Run the launch on its CPU tensors, and return what it printed."""
    return parse(launch.ptx).run(
        entry=launch.entry,
        grid=launch.grid,
        threads=launch.threads,
        shared_bytes=launch.shared_bytes,
        parameters=[encode(argument) for argument in launch.arguments],
        allocations=[
            (f"tensor{index}", address, storage.nbytes())
            for index, (address, storage) in enumerate(launch.storages().items())
        ],
        any_mapped_memory=launch.any_mapped_memory,
        arch=arch,
        seed=seed,
        excuses_tensor_fences=launch.excuses_tensor_fences,
    )
