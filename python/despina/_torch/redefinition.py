"""Finds Python that would not survive being defined again from its source, as Inductor does."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import Any

from despina._base.source import SourceFunction
from despina._compile.mentions import mentions
from despina.language import constexpr
from despina.language._functions import ConstexprFunction, PythonCall


def lost_name(calls: Iterable[PythonCall]) -> str | None:
    """Describes a variable that one of these calls needs, and that Inductor would leave out."""
    for function, args, kwargs in calls:
        if not isinstance(function, types.FunctionType) or _is_imported(function):
            continue
        if hasattr(function, "__triton_builtin__") or function.__name__ == "<lambda>":
            continue
        try:
            _redefined(function, {})(*args, **kwargs)
        except NameError as error:
            return f"'{error.name}' in {function.__name__}()"
        except Exception:  # it has worked only with the compiler at hand
            continue
    return None


def _redefined(function: Any, scope: dict[str, Any]) -> Any:
    for name in mentions(function.__code__).globals:
        if name in scope or name not in function.__globals__:
            continue
        value = function.__globals__[name]
        if isinstance(value, int | str | constexpr | SourceFunction) or _is_imported(value):
            scope[name] = value
        elif isinstance(value, ConstexprFunction):
            scope[name] = None  # it may call itself
            scope[name] = ConstexprFunction(_redefined(value.fn, scope))
    empty_cells = tuple(types.CellType() for _ in function.__closure__ or ())
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, empty_cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _is_imported(value: Any) -> bool:
    is_module = isinstance(value, types.ModuleType)
    home = str(value.__name__ if is_module else getattr(value, "__module__", ""))
    return home.startswith(("triton", "despina", "torch._inductor.runtime"))
