"""Despina compiles kernels written in Triton's language, for NVIDIA GPUs and for the CPU."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from despina import _wiring, compiler, knobs, language, runtime, tools
from despina._alias import install_as_triton
from despina._base.version import __version__ as __version__
from despina._torch.watch import watch_for_dynamo as _watch_for_dynamo
from despina._torch.watch import watch_for_profiler as _watch_for_profiler
from despina.compiler.compiler import compile
from despina.compiler.errors import CompilationError
from despina.errors import TritonError
from despina.language._aggregates import aggregate
from despina.language._functions import cdiv, constexpr_function, must_use_result, next_power_of_2
from despina.runtime._allocation import set_allocator
from despina.runtime._async_compile import AsyncCompileMode, FutureKernel
from despina.runtime.autotuner import Config, autotune, heuristics
from despina.runtime.errors import InterpreterError, OutOfResources
from despina.runtime.jit import (
    JITFunction,
    KernelInterface,
    MockTensor,
    TensorWrapper,
    jit,
    reinterpret,
)

if TYPE_CHECKING:
    from despina._export import Export as Export
    from despina._export import export as export

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "Config",
    "FutureKernel",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "aggregate",
    "autotune",
    "cdiv",
    "compile",
    "compiler",
    "constexpr_function",
    "heuristics",
    "install_as_triton",
    "jit",
    "knobs",
    "language",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
    "tools",
]

_wiring.connect()
_watch_for_dynamo()
_watch_for_profiler()


def __getattr__(name: str) -> Any:
    """Imports `testing` and `export` when they are first used: most programs need neither."""
    if name in ("Export", "export"):
        return getattr(importlib.import_module("despina._export"), name)
    if name == "testing":
        return importlib.import_module("despina.testing")
    raise AttributeError(f"module 'despina' has no attribute {name!r}")
