"""The options of a compilation, and what the compiler and its assembler can do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from despina import knobs
from despina._base.names import publish
from despina._compile.backend import BaseBackend as BaseBackend
from despina._compile.backend import CUDABackend, CUDAOptions
from despina._device.target import GPUTarget

__all__ = [
    "CUDABackend",
    "CUDAOptions",
    "get_ptxas",
    "get_ptxas_version",
    "min_dot_size",
    "ptx_get_version",
    "sm_arch_from_capability",
]


publish(__name__, CUDABackend, CUDAOptions)


def min_dot_size(target: GPUTarget) -> Callable[[Any, Any], tuple[int, int, int]]:
    """A function from two operands' types to the least M, N and K worth giving to `tl.dot`.

    A smaller dot is valid, and is padded. K is what one tensor-core instruction takes, 32 bytes.
    """
    return lambda lhs, rhs: (1, 1, 256 // max(lhs.scalar.primitive_bitwidth, 8))


def get_ptxas(arch: int) -> knobs.NvidiaTool:
    """The assembler that is used for this compute capability, such as 90."""
    return knobs.NvidiaTool._ptxas_for(arch)


def get_ptxas_version(arch: int = 80) -> str:
    """What that assembler prints for `--version`."""
    import subprocess

    return subprocess.check_output([get_ptxas(arch).path, "--version"], text=True)


def ptx_get_version(cuda_version: str) -> int:
    """The newest PTX that a CUDA release knows: 87 for "12.8"."""
    major, minor = map(int, cuda_version.split(".")[:2])
    if major < 11:
        raise ValueError(f"Despina knows the PTX of CUDA 11 and later, got {cuda_version!r}")
    # CUDA 12.6 brought no new version, and 13.0 began again at 9.0.
    return (major - 4) * 10 + minor - (major == 12 and minor >= 6)


def sm_arch_from_capability(capability: int) -> str:
    """The assembler's name for a chip with all its own instructions, such as "sm_90a"."""
    return f"sm_{capability}{'a' * (capability >= 90)}"
