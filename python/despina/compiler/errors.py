"""Mistakes found in a kernel's source."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from despina.errors import TritonError

if TYPE_CHECKING:
    import ast

__all__ = [
    "CompilationError",
    "CompileTimeAssertionFailure",
    "TritonError",
    "UnsupportedLanguageConstruct",
]


class CompilationError(TritonError):
    """A kernel cannot be compiled.

    `src` is the source of the function at fault and `node` the syntax at fault in it; either may
    be None. `error_message` is the bare reason, and `message` the whole report.
    """

    def __init__(
        self, src: str | None, node: ast.AST | None, error_message: str | None = None
    ) -> None:
        super().__init__(error_message)
        self.src = src
        self.node = node
        self.error_message = error_message
        self.message = error_message or ""

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.src, self.node, self.error_message), {"message": self.message}


class CompileTimeAssertionFailure(CompilationError):
    """A `tl.static_assert` does not hold. The autotuner skips such a configuration."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel uses a part of Python that the language lacks."""
