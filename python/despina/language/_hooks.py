"""What the frontend's walker needs from Python: the language's classes, and its error messages."""

from __future__ import annotations

import ast
import builtins
import importlib
import inspect
import numbers
import os
from ast import AST, Store
from collections.abc import Iterator, Sequence
from enum import Enum
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from despina._base.diagnostics import render
from despina._base.errors import CompilationError, UnsupportedLanguageConstruct
from despina._base.source import SourceFunction
from despina.language import _semantics
from despina.language._advice import close_name, other_spelling, unexpected_keyword
from despina.language._aggregates import Aggregate, tuple_type
from despina.language._blocks import host_descriptor
from despina.language._constexpr import Unavailable as Unavailable
from despina.language._constexpr import constexpr, constexpr_type
from despina.language._elementwise import builtin_max, builtin_min
from despina.language._functions import call_python
from despina.language._indexing import part_of, with_part
from despina.language._lambdas import Home, Lambda
from despina.language._loops import in_fixed_order, measure_iterable, range
from despina.language._observers import (
    builtin_breakpoint,
    builtin_print,
    observe_statement,
    observes_statements,
)
from despina.language._overflow import check_overflow
from despina.language._program import static_assert
from despina.language._tensor import tensor, to_tensor
from despina.language._text import format_value, join_text
from despina.language._types import dtype
from despina.language._uses import note_use

__all__ = [
    "AST", "Aggregate", "Enum", "Home", "Lambda", "SourceFunction", "Store", "check_overflow",
    "constexpr", "dtype", "format_value", "host_descriptor", "in_fixed_order", "join_text",
    "measure_iterable", "note_use", "observe_statement", "observes_statements", "part_of", "range",
    "static_assert", "tensor", "with_part",
]  # fmt: skip

BUILTINS = dict(
    vars(builtins),
    min=builtin_min,
    max=builtin_max,
    print=builtin_print,
    breakpoint=builtin_breakpoint,
    range=range,
)

_IMMUTABLE = (constexpr, dtype, ModuleType, Enum, numbers.Number, str, tuple, frozenset, type(None))
_LANGUAGE = ("despina.language", "despina.language.math")
_MOST_NOTED_VARIABLES = 4
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Frame(NamedTuple):
    function: SourceFunction
    node: ast.expr | ast.stmt
    variables: dict[str, Any]


# Names


def is_own_module(module: ModuleType) -> bool:
    return getattr(module, "__name__", "").partition(".")[0] in ("despina", "triton")


def check_global(name: str, value: object) -> None:
    """Refuses a global that is no constant. Most are tensors that were meant to be arguments."""
    is_layout = hasattr(type(value), "_is_layout")
    if not (
        isinstance(value, _IMMUTABLE) or callable(value) or _wrapped_function(value) or is_layout
    ):
        raise TypeError(
            f"a kernel cannot read the global '{name}', which is a {type(value).__name__}\n"
            "help: pass it as an argument, or wrap it in tl.constexpr(...)"
        )


def unknown_name(name: str, function: SourceFunction, variables: dict[str, Any]) -> NoReturn:
    known = [*variables, *function._cells, *function.__globals__]
    raise NameError(f"name '{name}' is not defined{close_name(name, known)}")


def import_modules(node: ast.Import) -> dict[str, ModuleType]:
    """The variables that an `import` statement defines."""
    for alias in node.names:
        importlib.import_module(alias.name)
    modules = {alias.asname or alias.name.partition(".")[0]: alias for alias in node.names}
    return {
        name: importlib.import_module(alias.name if alias.asname else name)
        for name, alias in modules.items()
    }


def missing_attribute(owner: Any, name: str) -> Any:
    """The attributes that compile-time values have only inside a kernel."""
    if not isinstance(owner, tensor | Aggregate | ModuleType):
        if name == "value" or (name == "values" and isinstance(owner, tuple)):
            return owner
        if name == "type":
            return _type_of(owner)
        if name in ("logical_and", "logical_or"):
            return getattr(constexpr(owner), name)
    # An integer argument that equals 1 is specialised, and should still have `.to`.
    if isinstance(owner, int | float) and hasattr(tensor, name):
        return getattr(to_tensor(owner), name)
    what = f"module '{owner.__name__}'" if isinstance(owner, ModuleType) else repr(owner)
    is_tensor = isinstance(owner, tensor)
    is_language = is_tensor or (isinstance(owner, ModuleType) and owner.__name__ in _LANGUAGE)
    advice = (is_language and other_spelling(name, is_tensor)) or close_name(name, dir(owner))
    raise AttributeError(f"{what} has no attribute '{name}'{advice}")


def _type_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple_type(map(_type_of, value), getattr(value, "_fields", None))
    return value.type if isinstance(value, tensor) else constexpr_type(value)


def unpack(targets: Sequence[ast.expr], value: Any) -> tuple[Any, ...]:
    """One part of `value` for each of an assignment's targets."""
    note_use("iter", value)
    parts = tuple(value)
    for position, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(parts) >= len(targets) - 1:
            end = len(parts) - (len(targets) - position - 1)
            return *parts[:position], parts[position:end], *parts[end:]
    if len(parts) != len(targets):
        raise ValueError(f"cannot unpack {len(parts)} values into {len(targets)} names")
    return parts


# Calls


def bind_arguments(
    function: SourceFunction | Lambda, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    try:
        bound = function.signature.bind(*args, **kwargs)
    except TypeError as error:
        parameters = function.signature.parameters
        unknown = [keyword for keyword in kwargs if keyword not in parameters]
        reason = unexpected_keyword(unknown[0], parameters) if unknown else error
        raise TypeError(f"cannot call {function.__name__}(): {reason}") from None
    bound.apply_defaults()
    return bound.arguments


def call_foreign(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls something that is neither a `@jit` function nor one of the language's own."""
    if hasattr(callee, "__triton_builtin__"):
        return _call_builtin(callee, args, kwargs)
    if getattr(callee, "__name__", None) == "set_trace":  # of pdb, or a debugger like it
        return builtin_breakpoint()
    if function := _wrapped_function(callee):
        return _semantics.call(function, args, kwargs)
    # A lambda cannot be decorated, and its one expression does as Python what it would in a kernel.
    is_plain = isinstance(callee, FunctionType) and callee.__name__ != "<lambda>"
    if is_plain and any(isinstance(each, tensor | Aggregate) for each in (*args, *kwargs.values())):
        raise TypeError(
            f"{callee.__name__}() is a plain Python function, and cannot take tensors\n"
            "help: decorate it with @despina.jit"
        )
    return call_python(callee, args, kwargs)


def _wrapped_function(value: Any) -> SourceFunction | None:
    """The `@jit` function inside `@autotune` or `@heuristics`."""
    while value is not None and not isinstance(value, SourceFunction):
        value = getattr(value, "__dict__", {}).get("fn")
    return value


def _call_builtin(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def wrap(value: Any) -> Any:
        return value if isinstance(value, tensor | Aggregate | tuple) else constexpr(value)

    kwargs = {name: wrap(value) for name, value in kwargs.items()}
    if "_semantic" in inspect.signature(callee).parameters:
        builder = SimpleNamespace(
            options=_semantics.options(), create_assert=_semantics.always_assert
        )
        kwargs["_semantic"] = SimpleNamespace(builder=builder, to_tensor=to_tensor)
    return call_python(callee, tuple(map(wrap, args)), kwargs)


def reject_unused_result(callee: Any) -> NoReturn:
    advice = callee._must_use_result
    help = f"\nhelp: {advice}" if isinstance(advice, str) else ""
    raise ValueError(f"the result of {callee.__name__}() is not used{help}")


# Errors


def explain_unsupported(node: AST) -> str:
    constructs = {
        ast.Raise: "'raise'\nhelp: use tl.static_assert or tl.device_assert",
        ast.Set: "a set, except after 'in'\nhelp: use a tuple",
        ast.FunctionDef: "a nested function\nhelp: use a lambda, or a @jit function",
        ast.Dict: "a dictionary\nhelp: use a named tuple",
        ast.DictComp: "a dictionary\nhelp: use a named tuple",
        ast.SetComp: "a set\nhelp: use a tuple",
        ast.ClassDef: "'class'\nhelp: define it outside the kernel, with @despina.aggregate",
        ast.AsyncFunctionDef: "'async def'",
        ast.YieldFrom: "'yield from'",
        ast.Delete: "'del'",
        ast.ImportFrom: "'from ... import'",
    }
    return f"a kernel cannot use {constructs.get(type(node), repr(type(node).__name__.lower()))}"


def needs_report(error: BaseException) -> bool:
    """Whether `error` is the kernel's mistake, and does not yet say where it is."""
    if isinstance(error, CompilationError):
        return error.node is None
    return isinstance(error, Exception) and not isinstance(error, MemoryError)


def report(cause: Exception, stack: Sequence[Any], is_unsupported: bool) -> CompilationError:
    """The error for `cause`, raised by the first of `stack`'s frames."""
    frames = [_Frame(*frame) for frame in stack]
    kind = UnsupportedLanguageConstruct if is_unsupported else CompilationError
    is_foreign = _passes_through_user_code(cause)
    reason = f"{type(cause).__name__}: {cause}" if is_foreign or not str(cause) else str(cause)
    error = (type(cause) if isinstance(cause, CompilationError) else kind)(
        frames[0].function.src, frames[0].node, reason
    )
    places = [frame.function._place(frame.node) for frame in frames]
    error.message = render(reason, places, _describe_variables(frames[0]))
    error.__cause__ = cause if is_foreign else cause.with_traceback(None)
    return error


def _passes_through_user_code(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__file__", "").startswith(_PACKAGE):
        trace = trace.tb_next
    return trace is not None


def _describe_variables(frame: _Frame) -> list[str]:
    names = dict.fromkeys(_names_read(frame.node))
    facts = [
        f"'{name}' is {frame.variables[name]!r}"
        for name in names
        if isinstance(frame.variables.get(name, frame), tensor | int | float | dtype | type(None))
    ][:_MOST_NOTED_VARIABLES]
    if len(facts) > 1:
        facts = [f"{', '.join(facts[:-1])} and {facts[-1]}"]
    return [f"note: {fact}" for fact in facts]


def _names_read(node: AST) -> Iterator[str]:
    """The variables that `node` reads, in source order, leaving out nested statements."""
    pending = [node]  # an expression may be deeper than Python can recurse
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            yield node.id
        reads_target = isinstance(node, ast.AugAssign)
        pending += [
            child
            for child in reversed(list(ast.iter_child_nodes(node)))
            if not isinstance(child, ast.stmt)
            and (reads_target or not isinstance(getattr(child, "ctx", None), Store))
        ]
