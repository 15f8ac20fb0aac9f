"""`compile`, and what it takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from despina._base.names import publish
from despina._base.unavailable import NO_TRITON_IR, unavailable
from despina._compile.backend import make_backend
from despina._compile.kernel import CompiledKernel, LazyDict, start_from_source
from despina._compile.source import ASTSource
from despina._device.driver import driver
from despina._torch import inductor
from despina.backends.compiler import GPUTarget
from despina.backends.nvidia.compiler import CUDABackend as CUDABackend
from despina.knobs import get_cache_invalidating_env_vars
from despina.runtime.cache import get_cache_manager

__all__ = [
    "ASTSource",
    "CompiledKernel",
    "IRSource",
    "LazyDict",
    "compile",
    "get_cache_invalidating_env_vars",
    "get_cache_key",
    "get_cache_manager",
    "make_backend",
    "max_shared_mem",
]

publish(__name__, ASTSource, CompiledKernel, LazyDict)

IRSource = unavailable("IRSource", NO_TRITON_IR)
get_cache_key = unavailable("get_cache_key", "its cache holds other files than Triton's")


def compile(
    src: ASTSource,
    target: GPUTarget | str | None = None,
    options: Mapping[str, Any] | None = None,
) -> CompiledKernel:
    """Compiles `src`, and for a GPU assembles it.

    `target` is a GPUTarget or a name such as "sm_90", which needs no GPU and no driver. By default
    it is the current device. For a CPU it may be "native", or a level such as "x86-64-v3".
    `options` are a launch's, such as `num_warps`. Any others are ignored.
    """
    kernel = inductor.fit(start_from_source(src, target, options))
    kernel._finish()
    return kernel


def max_shared_mem(device: int) -> int:
    """The most bytes of shared memory that one program can have on `device`."""
    return driver.active.utils.get_device_properties(device)["max_shared_mem"]
