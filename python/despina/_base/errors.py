"""Despina's exceptions."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple


class TritonError(Exception):
    """The base class of every error that Despina raises about a kernel or a launch."""


class NotOfferedError(TritonError, NotImplementedError):
    """A program used a part of Triton that Despina does not have."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)

    def __str__(self) -> str:
        return "Despina does not offer {}: {}".format(*self.args)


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


class _ExplainedError(TritonError):
    def __init__(self, error_message: str | None = None) -> None:
        super().__init__(error_message)
        self.error_message = error_message

    def __str__(self) -> str:
        return self.error_message or ""


class InterpreterError(_ExplainedError):
    """A kernel went wrong while it ran on the CPU."""


class ExecutionError(InterpreterError, RuntimeError):
    """A kernel on the CPU went out of bounds, failed an assertion, or failed a simulator's check.

    `check` names that check, such as "shared-race", and is None for the reference evaluator.
    """

    def __init__(self, error_message: str | None = None, check: str | None = None) -> None:
        super().__init__(error_message)
        self.check = check


class Finding(NamedTuple):
    """One fault's report. Those of the same fault in other launches have an equal `identity`."""

    text: str
    identity: Hashable


class RaceError(ExecutionError):
    """A launch on the reference evaluator or the simulator raced in global memory.

    The launch has run to its end. `races` has the first race on each tensor, and `check` is
    "global-race".
    """

    def __init__(self, error_message: str | None = None, races: Sequence[Finding] = ()) -> None:
        super().__init__(error_message, "global-race")
        self.races = races


class PTXASError(_ExplainedError):
    """No assembler is installed, or none accepts the kernel. The autotuner skips such a config."""


class AutotunerError(_ExplainedError):
    """The autotuner has nothing to choose from."""

    def __str__(self) -> str:
        return f"Autotuner error: {super().__str__()}"


class DriverError(_ExplainedError, RuntimeError):
    """The CUDA driver is missing, or one of its calls failed."""


class CompilerBug(_ExplainedError, RuntimeError):
    """A fault in Despina. `reproducer` is a file with the kernel's IR and options, or None."""

    def __init__(self, error_message: str | None = None, reproducer: str | None = None) -> None:
        super().__init__(error_message)
        self.reproducer = reproducer or None


class UnknownArgumentError(_ExplainedError, TypeError, KeyError):
    """A launch has a keyword that is neither a parameter nor an option."""


class OutOfResources(TritonError):
    """A kernel needs more of `name` than the GPU has. The autotuner skips such a config."""

    def __init__(self, required: int, limit: int, name: str) -> None:
        super().__init__(required, limit, name)
        self.required = required
        self.limit = limit
        self.name = name

    def __str__(self) -> str:
        return (
            f"out of resource: {self.name}, Required: {self.required}, Hardware limit: "
            f"{self.limit}. Try smaller blocks, or another num_warps."
        )
