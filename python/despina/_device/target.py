"""Names a machine to compile for."""

from typing import NamedTuple


class GPUTarget(NamedTuple):
    """`GPUTarget("cuda", 90, 32)` has compute capability 9.0. The CPU's backend is "cpu"."""

    backend: str
    arch: int | str
    warp_size: int = 32
