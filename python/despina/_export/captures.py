"""Finds the arguments that a grid or a heuristic takes from outside, as in

    n = x.numel()
    grid = lambda meta: (cdiv(n, meta["BLOCK"]),)

At a launch that is the call's own `n`. A launcher would be left with the export's, and run too few
programs for a larger one.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from despina._export.arguments import Argument, Kind
from despina._export.binding import Check
from despina._export.symbolic import literal


def checks(what: str, rule: Any, inputs: Sequence[Argument]) -> Iterator[Check]:
    """An integer that `rule` has fixed must have the same value in a call. A tensor is an error."""
    for name, value in _captured(rule, set()):
        for each in inputs:
            if each.kind in (Kind.TENSOR, Kind.DESCRIPTOR) and _is_tensor(name, value, each):
                raise ValueError(
                    f"it reads the tensor '{name}' from outside, and not the call's '{each.name}'. "
                    "Pass its size as an integer, and read that from the dictionary"
                )
            if each.kind is Kind.INTEGER and _is_integer(name, value, each):
                complaint = (
                    f"'{each.name}' must be {value}, because {what} reads '{name}' from outside, "
                    "and not from its dictionary"
                )
                yield Check(f"{each.field} == {literal(value)}", complaint)


def _is_tensor(name: str, value: Any, argument: Argument) -> bool:
    return hasattr(value, "data_ptr") and (value is argument.example or name == argument.name)


def _is_integer(name: str, value: Any, argument: Argument) -> bool:
    """A name in capitals is taken for a constant that only happens to equal the example."""
    if type(value) is not int or argument.is_constant:
        return False
    return name == argument.name or (value == argument.example and not name.isupper())


def _captured(rule: Any, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """The variables and defaults of a function, and of those in its module that it calls."""
    if isinstance(rule, functools.partial):
        bound = inspect.signature(rule.func).bind_partial(*rule.args, **rule.keywords)
        yield from bound.arguments.items()
        rule = rule.func
    if not inspect.isfunction(rule) or rule in seen:
        return
    seen.add(rule)
    outside = inspect.getclosurevars(rule)
    defaults = {name: each.default for name, each in inspect.signature(rule).parameters.items()}
    for name, value in {**outside.globals, **outside.nonlocals, **defaults}.items():
        yield name, value
        if getattr(value, "__globals__", None) is rule.__globals__:
            yield from _captured(value, seen)
