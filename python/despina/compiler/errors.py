"""Mistakes found in a kernel's source."""

from despina._base.errors import (
    CompilationError,
    CompileTimeAssertionFailure,
    TritonError,
    UnsupportedLanguageConstruct,
)
from despina._base.names import publish

__all__ = [
    "CompilationError",
    "CompileTimeAssertionFailure",
    "TritonError",
    "UnsupportedLanguageConstruct",
]
publish(__name__, CompilationError, CompileTimeAssertionFailure, UnsupportedLanguageConstruct)
