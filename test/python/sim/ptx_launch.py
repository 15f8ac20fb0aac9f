"""A launch of raw PTX, and how to run it in the simulator."""

import dataclasses
import functools
import re
import struct

import torch


@dataclasses.dataclass
class TensorMap:
    """A tiled tensor map. Axes run innermost first, and strides omit that axis."""

    tensor: torch.Tensor
    extents: list[int]
    byte_strides: list[int]
    box: list[int]
    swizzle_bytes: int = 0


@dataclasses.dataclass
class Launch:
    ptx: str
    arguments: list  # tensors, tensor maps, or a scalar's bytes
    grid: tuple[int, int, int] = (1, 1, 1)
    threads: int = 32
    shared_bytes: int = 0

    @property
    def entry(self):
        return re.search(r"\.entry\s+(\w+)", self.ptx)[1]

    def storages(self):
        """Map the address of each storage that the launch names to that storage."""
        tensors = [x.tensor if isinstance(x, TensorMap) else x for x in self.arguments]
        storages = [x.untyped_storage() for x in tensors if isinstance(x, torch.Tensor)]
        return {storage.data_ptr(): storage for storage in storages}


def simulator():
    from despina import _C

    return _C.sim


@functools.lru_cache(maxsize=8)
def parse(ptx):
    return simulator().Program(ptx)


def encode(argument):
    if isinstance(argument, torch.Tensor):
        return struct.pack("Q", argument.data_ptr())
    if isinstance(argument, TensorMap):
        return simulator().encode_tensor_map(
            element_bytes=argument.tensor.element_size(),
            swizzle_bytes=argument.swizzle_bytes,
            base=argument.tensor.data_ptr(),
            extents=argument.extents,
            byte_strides=argument.byte_strides,
            box=argument.box,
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
        arch=arch,
        seed=seed,
    )
