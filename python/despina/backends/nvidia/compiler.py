"""The options of a compilation, and what the compiler and its assembler can do."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from despina import knobs
from despina.backends.compiler import BaseBackend, GPUTarget
from despina.compiler import _options

__all__ = [
    "CUDABackend",
    "CUDAOptions",
    "get_ptxas",
    "get_ptxas_version",
    "min_dot_size",
    "ptx_get_version",
    "sm_arch_from_capability",
]


def _default(option: str) -> Any:
    return _options.with_accepted({})[option]


#: A field for each option of a launch. Libraries read the fields to learn which there are.
CUDAOptions: Any = dataclasses.make_dataclass(
    "CUDAOptions",
    [
        (name, Any, dataclasses.field(default_factory=functools.partial(_default, name)))
        for name in _options.NAMES
    ],
    namespace={"__module__": __name__},
    frozen=True,
)


class CUDABackend(BaseBackend):
    """What `make_backend` gives, for the CPU too, since every target takes the same options."""

    binary_ext = "cubin"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in ("cuda", "cpu")

    def parse_options(self, options: Mapping[str, Any]) -> Any:
        """A CUDAOptions of the keywords that a launch takes as options. It ignores the others."""
        return CUDAOptions(**_options.with_accepted(options))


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
