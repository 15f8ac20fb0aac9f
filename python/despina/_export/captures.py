"""Finds the values that a grid, a condition or a heuristic takes from outside, as in

    n = x.numel()
    blocks = cdiv(n, 1024)
    grid = lambda meta: (blocks,)

At a launch they come from the call's own arguments. A launcher would be left with the export's, and
run too few programs for a larger `n`. Nothing tells how a value was computed, so it is refused
unless it is known to be the same for every call that the launcher accepts.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
import traceback
import types
from collections.abc import Iterator, Sequence
from typing import Any

from despina._compile.mentions import mentions
from despina._export.arguments import Argument, Kind
from despina._export.binding import Check
from despina._export.symbolic import literal
from despina.language import constexpr, dtype

_CONSTANTS = (type(None), str, type, types.ModuleType, enum.Enum, constexpr, dtype)


def checks(
    what: str, rule: Any, arguments: Sequence[Argument], inputs: Sequence[Argument]
) -> Iterator[Check]:
    """An integer with an input's name must have the same value in a call."""
    integers = {each.name: each for each in inputs if each.kind is Kind.INTEGER}
    for name, value in _captured(rule, set()):
        if _is_constant(value) or any(_is_compiled_in(name, value, each) for each in arguments):
            continue
        if hasattr(value, "data_ptr"):
            raise ValueError(
                f"it reads the tensor '{name}' from outside, and not the call's. "
                "Pass its size as an integer, and read that from the dictionary"
            )
        if type(value) is not int or name not in integers:
            raise ValueError(
                f"it reads '{name}' from outside, which would keep its present value in every "
                "call. Compute it from the dictionary, or wrap it in tl.constexpr if it does not "
                "depend on the arguments"
            )
        complaint = (
            f"'{name}' must be {value}, because {what} reads '{name}' from outside, "
            "and not from its dictionary"
        )
        yield Check(f"{integers[name].field} == {literal(value)}", complaint)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        members = value.values() if isinstance(value, dict) else value
        return all(map(_is_constant, members))
    return isinstance(value, _CONSTANTS) or callable(value) or type(value).__name__ == "dtype"


def _is_compiled_in(name: str, value: Any, argument: Argument) -> bool:
    is_named = argument.is_constant and name.lower() == argument.name.lower()
    return is_named and type(value) is type(argument.constant) and value == argument.constant


def _captured(rule: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The variables and defaults of a function, and of those that it calls."""
    if id(rule) in seen:
        return
    seen.add(id(rule))
    outside: dict[str, Any] = {}
    if isinstance(rule, functools.partial):
        bound = inspect.signature(rule.func).bind_partial(*rule.args, **rule.keywords)
        outside = {**bound.arguments, "": rule.func}
    elif inspect.ismethod(rule):
        outside = _attributes(rule.__self__, rule.__func__) | {"": rule.__func__}
    elif inspect.isfunction(rule):
        outside = _variables(rule)
    elif isinstance(rule, tuple | list | dict):
        for member in rule.values() if isinstance(rule, dict) else rule:
            yield from _captured(member, seen)
    elif callable(rule) and inspect.isfunction(call := type(rule).__call__):
        is_own = call.__module__.partition(".")[0] in ("despina", "triton")
        outside = {} if is_own or isinstance(rule, type) else _attributes(rule, call) | {"": call}
    for name, value in outside.items():
        yield name, value
        yield from _captured(value, seen)


def _attributes(owner: Any, method: Any) -> dict[str, Any]:
    names = mentions(method.__code__).names if inspect.isfunction(method) else ()
    return {name: getattr(owner, name) for name in names if hasattr(owner, name)}


def _variables(function: types.FunctionType) -> dict[str, Any]:
    """What a module had once it was imported does not come from the arguments of this export."""
    code, scope = function.__code__, function.__globals__
    found: dict[str, Any] = {}
    stack = (frame for frame, _ in traceback.walk_stack(None))
    is_running = any(f.f_globals is scope and f.f_code.co_name == "<module>" for f in stack)
    for name in mentions(code).globals:
        if name in scope and (is_running or _is_neighbour(scope[name], scope)):
            found[name] = scope[name]
    if is_running or "<locals>" in function.__qualname__:
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        found |= {each.name: each.default for each in parameters}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is still empty
            found[name] = cell.cell_contents
    return found


def _is_neighbour(value: Any, scope: dict[str, Any]) -> bool:
    return getattr(value, "__globals__", None) is scope
