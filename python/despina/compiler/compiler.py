"""From a kernel's source to a CompiledKernel."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from despina import _C
from despina._torch import inductor
from despina._unavailable import NO_TRITON_IR, unavailable
from despina.backends.compiler import GPUTarget
from despina.backends.nvidia.compiler import CUDABackend
from despina.compiler import _native, _options
from despina.compiler._kernel import CompiledKernel, LazyDict
from despina.compiler._lowering import lower
from despina.compiler._source import ASTSource
from despina.knobs import get_cache_invalidating_env_vars
from despina.runtime import _tensors
from despina.runtime._messages import at_caller
from despina.runtime.cache import get_cache_manager
from despina.runtime.driver import driver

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

IRSource = unavailable("IRSource", NO_TRITON_IR)
get_cache_key = unavailable("get_cache_key", "its cache holds other files than Triton's")


def compile(
    src: ASTSource,
    target: GPUTarget | str | None = None,
    options: Mapping[str, Any] | None = None,
) -> CompiledKernel:
    """Compiles `src`, and for a card assembles it.

    `target` is a GPUTarget or a name such as "sm_90", which needs no card and no driver. By default
    it is the current device. For a CPU it may be "native", or a level such as "x86-64-v3".
    `options` are a launch's, such as `num_warps`. Any others are ignored.
    """
    if not isinstance(src, ASTSource):
        raise TypeError(f"compile() takes an ASTSource, got {src!r}")
    parsed = _options.parse(options or {}, src.name, src.fn.debug)
    kernel = inductor.fit(_start_compiling(src, _resolve(target), parsed, None))
    kernel._finish()
    return kernel


def make_backend(target: GPUTarget) -> CUDABackend:
    """What parses launch options for `target`, for callers that drive compilation themselves."""
    return CUDABackend(target)


def max_shared_mem(device: int) -> int:
    """The most bytes of shared memory that one program can have on `device`."""
    return driver.active.utils.get_device_properties(device)["max_shared_mem"]


def _resolve(target: GPUTarget | str | None) -> _C.Target:
    if target is None:
        return _C.target_for(_tensors.default_device())
    if isinstance(target, str):
        if arch := _C.parse_arch(target):
            return _C.card_target(arch)
        if target == "native" or target.startswith("x86-64"):
            return _C.native_target(target.removeprefix("native"))
    elif target.backend == "cpu":
        return _C.target_for(_tensors.HOST)
    elif target.backend == "cuda":
        return _C.card_target(int(target.arch))
    raise ValueError(f'a target is such as "sm_90" or GPUTarget("cuda", 90, 32), got {target!r}')


def _start_compiling(
    src: ASTSource, target: _C.Target, options: _options.Options, device: int | None
) -> CompiledKernel:
    """Runs the frontend, and leaves the rest to a worker thread."""
    if options.num_ctas > 1 and 0 < (options.arch or target.chip) < 90:
        raise ValueError(at_caller("num_ctas > 1 requires NVIDIA SM90+ (Hopper)"))
    if options.arch and target.is_card:
        target = _C.card_target(options.arch)
    program = lower(src, options, target)
    name = src._compiled_name()
    if name != src.name:
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        program = program._replace(text=re.sub(r"@[^(]+", f'@"{name}"', program.text, count=1))
    start = _native.PortableKernel if device is None else _native.start
    native = start(name, target, options, program)
    return CompiledKernel(src, name, options, target, native, device)
