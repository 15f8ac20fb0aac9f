"""Calls a host function that takes tiles, such as `lambda x: x * scale()`, with no compiler.

The tiles and the language are replaced by stand-ins, which note all that is done to them. If the
notes are the same, so is the code that the function would give.
"""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any, NoReturn

from despina._compile.dependencies import is_of_the_language
from despina._compile.mentions import mentions
from despina.language._functions import PythonCall

_BINARY = (
    "add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor",
    "lshift", "rshift",
)  # fmt: skip
_OTHERS = (
    "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "invert", "abs", "getitem", "call", "getattr",
)  # fmt: skip


class _StandIn:
    def __init__(self, notes: list[Any], *origin: Any) -> None:
        self._notes, self._number = notes, len(notes)
        notes.append(_described(origin))

    def _refuse(self) -> NoReturn:
        raise TypeError("only the compiler knows")

    __bool__ = __iter__ = __repr__ = _refuse


def _noting(operation: str) -> Callable[..., _StandIn]:
    return lambda self, *args, **kwargs: _StandIn(self._notes, operation, self, args, kwargs)


for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), *_OTHERS):
    setattr(_StandIn, f"__{_name}__", _noting(_name))


def _described(value: Any) -> Any:
    if type(value) is _StandIn:
        return _StandIn, value._number
    if type(value) in (tuple, list, dict):
        return tuple(map(_described, value.items() if type(value) is dict else value))
    return (slice, value.start, value.stop, value.step) if type(value) is slice else value


def notes_on(call: PythonCall, is_tile: Callable[[Any], bool]) -> list[Any]:
    """Raises if the function needs to know more of a tile than a stand-in can tell."""
    notes: list[Any] = []

    def given(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(given, value))
        return _StandIn(notes) if is_tile(value) else value

    def named(value: Any) -> Any:
        return _StandIn(notes, value) if is_of_the_language(value) else value

    function: Any = call.function
    scope, names = function.__globals__, mentions(function.__code__).globals
    scope = {name: named(scope[name]) for name in ("__builtins__", *names) if name in scope}
    cells = [types.CellType(named(cell.cell_contents)) for cell in function.__closure__ or ()]
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    result = copy(*given(call.args), **{name: given(each) for name, each in call.kwargs.items()})
    return [*notes, _described(result)]
