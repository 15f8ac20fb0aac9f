"""Describes, as text, everything about some Python values that a kernel could observe."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import despina
from despina import _C
from despina._source import SourceFunction
from despina.language import constexpr, dtype

_PLAIN = (type(None), bool, int, float, str)
#: Through these a kernel may read or do things that lowering does not report.
_UNTRACKED = {
    *("getattr", "hasattr", "vars", "dir", "globals", "__dict__", "__import__"),
    *("eval", "exec", "open", "input", "id", "hash", "static_print"),
}


class Opaque(Exception):
    """A value may hide state, or run the user's Python, so no text can stand for it."""


class Fingerprint:
    """Equal digests mean that lowering cannot tell the two sets of values apart."""

    def __init__(self) -> None:
        #: The module dictionaries and closure cells that the values lead to, in a fixed order.
        self.scopes: list[Any] = []
        self._parts: list[str] = []
        self._functions: list[SourceFunction] = []
        self._own_modules: list[ModuleType] = []
        self._names: set[str] = set()

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN:
            if value != value:  # the text of a NaN leaves out its sign and payload
                raise Opaque
            self._parts.append(repr(value))
        elif kind is constexpr:
            self.add(("constexpr", value.value))
        elif kind in (tuple, list):
            self._parts.append(f"{kind.__name__} of {len(value)}")
            for item in value:
                self.add(item)
        elif isinstance(value, dtype) and is_own(kind.__module__):
            self._parts.append(f"{value!r} {value.is_const()}")
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif isinstance(value, SourceFunction) and not is_own(value.__module__):
            self._add_function(value)
        else:
            self._parts.append(_library_name(value))

    def digest(self) -> str:
        """Of the values so far, and of the language's own names that their functions mention."""
        # Those are not among the variables that lowering reports, and a program may rebind them.
        for module in self._own_modules:
            members = vars(module)
            for name in sorted(self._names & members.keys()):
                self.add(members[name])
        if self._names & _UNTRACKED:
            raise Opaque
        if any(self._names & vars(function).keys() for function in self._functions):
            raise Opaque  # it may read an attribute that was set on a function
        return _C.digest("\0".join([_library_version(), *self._parts]))

    def _add_module(self, module: ModuleType) -> None:
        self._parts.append(f"module {module.__name__}")
        if is_own(module.__name__):
            if module not in self._own_modules:
                self._own_modules.append(module)
        elif type(module) is not ModuleType or "__getattr__" in vars(module):
            raise Opaque
        else:
            self.scopes.append(vars(module))

    def _add_function(self, function: SourceFunction) -> None:
        if function in self._functions:
            self._parts.append(f"function {self._functions.index(function)}")
            return
        self._functions.append(function)
        self.scopes += [function.__globals__, *function._cells.values()]
        names = set(names_in(function._code))
        self._names |= names
        place = f"{function.__name__} {function._file!r}:{function.starting_line_number}"
        # A name that is not a global is a builtin, which lowering does not report either.
        bound = sorted(names & function.__globals__.keys())
        self._parts += [f"function {place} {bound}", _text_digest(function._definition_lines)]
        written = function.fn
        if hasattr(written, "__wrapped__") or hasattr(written, "__signature__"):
            raise Opaque
        self.add([written.__defaults__, list((written.__kwdefaults__ or {}).items())])
        self._parts.append(repr(written.__annotations__))


def is_own(module_name: object) -> bool:
    """Whether a module is one of Despina's, by either name."""
    return str(module_name).partition(".")[0] in ("despina", "triton")


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that `code` mentions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _library_name(value: Any) -> str:
    """The full name of one of the language's own functions or classes."""
    home, name = str(getattr(value, "__module__", "")), getattr(value, "__name__", "")
    if home.startswith("triton.language"):  # as it is under the alias
        home = home.replace("triton", "despina", 1)
    if (
        not home.startswith("despina.language")
        or getattr(sys.modules.get(home), name, None) is not value
    ):
        raise Opaque
    return f"{home}.{name}"


_last_text: tuple[list[str], str] = ([], "")


def _text_digest(lines: list[str]) -> str:
    """The functions of one file share their list of its lines."""
    global _last_text
    known = _last_text
    if known[0] is not lines:
        known = _last_text = lines, _C.digest(ascii("".join(lines)))
    return known[1]


@functools.cache
def _library_version() -> str:
    """Changes when the Python half of the frontend is edited, as it is in a checkout."""
    root = os.path.dirname(despina.__file__)
    folders = ("", "compiler", "language", "language/extra", "language/extra/cuda")
    stamps = [
        f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}"
        for folder in folders
        for file in os.scandir(os.path.join(root, folder))
        if file.name.endswith(".py")
    ]
    return _C.digest(" ".join(sorted(stamps)))
