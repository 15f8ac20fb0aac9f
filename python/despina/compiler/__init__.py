"""Compiles a kernel without launching it."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from despina.compiler.errors import CompilationError

if TYPE_CHECKING:
    from despina.compiler.compiler import (
        ASTSource,
        CompiledKernel,
        IRSource,
        LazyDict,
        compile,
        make_backend,
        max_shared_mem,
    )

__all__ = [
    "ASTSource",
    "CompilationError",
    "CompiledKernel",
    "IRSource",
    "LazyDict",
    "compile",
    "make_backend",
    "max_shared_mem",
]


def __getattr__(name: str) -> Any:
    # The language imports this package for its errors, and the rest of it imports the language.
    if name in __all__:
        return getattr(importlib.import_module("despina.compiler.compiler"), name)
    raise AttributeError(f"module 'despina.compiler' has no attribute {name!r}")
