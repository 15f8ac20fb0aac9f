"""What a kernel depends on: all that its code can reach by the names that it mentions.

From the kernel and its constants, the search goes into every function, module, class, instance and
container. A function leads to its globals, its closure and its defaults. Anything with attributes
leads to those that some function on the way mentions. Python's own library, and installed packages
that have no part in the kernel, are not searched. Where they may keep *hidden state*, the calls
that reach it are made again at each launch (`_replays.py`).

One search serves every cache. Its `reads` tell a launch, or Dynamo, that a compiled kernel is
stale, and its text is a key for the disk.
"""

from __future__ import annotations

import array
import collections
import contextlib
import contextvars
import enum
import functools
import gc
import io
import os
import struct
import sys
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any

from despina import _C
from despina._base.source import SourceFunction
from despina._compile.mentions import mentions, with_nested
from despina.language import constexpr, dtype
from despina.language._functions import ConstexprFunction

_PLAIN = (type(None), bool, int, float, str)
_OWN = {"despina", "triton"}
_PLATFORM = {*sys.stdlib_module_names, "numpy", "torch"}
#: They only hold other objects, which is all that the garbage collector is told of.
_WRAPPERS = (
    types.MethodType, types.BuiltinMethodType, types.MappingProxyType, functools.partial, property,
    staticmethod, classmethod,
)  # fmt: skip
#: Of plain functions, classes and instances, nearest first. A logger or a registry can lead to a
#: whole program. `@jit` functions, constants and containers do not count. What a kernel really
#: uses beyond these limits is found from its calls (`replays.py`).
_MOST_OBJECTS = 2000
_MOST_WORDS = 200
#: PyTorch's settings, which it keeps in C++.
_SETTINGS = {
    "get_default_dtype", "get_float32_matmul_precision", "are_deterministic_algorithms_enabled",
    "is_autocast_enabled", "is_grad_enabled",
}  # fmt: skip
#: What a kernel can learn from their instances never changes, or is found by the search.
_OPEN_CLASSES = {
    object, tuple, list, dict, set, frozenset, int, float, complex, str, bytes, bytearray, range,
    slice, type(...), type(NotImplemented), types.SimpleNamespace, types.UnionType,
    types.GenericAlias, collections.deque, collections.defaultdict, array.array,
    contextvars.ContextVar, threading.local, *_WRAPPERS,
}  # fmt: skip
_OPEN_MODULES = {
    "abc", "dataclasses", "decimal", "enum", "fractions", "logging", "numbers", "numpy", "os", "re",
    "typing", "_thread",
}  # fmt: skip
#: Their functions and classes read files, clocks or other processes.
_SYSTEM_MODULES = {
    "_io", "bz2", "configparser", "datetime", "genericpath", "glob", "gzip", "io", "linecache",
    "lzma", "os", "pathlib", "posix", "secrets", "shelve", "shutil", "socket", "sqlite3",
    "subprocess", "tarfile", "time", "urllib", "uuid", "zipfile",
}  # fmt: skip
#: So do those of NumPy and PyTorch whose names start like this, or they draw random numbers.
_SYSTEM_NAMES = ("load", "fromfile", "from_file", "genfromtxt", "memmap", "rand", "default_rng")
_IMMUTABLE_TYPE = 1 << 8
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_UNUSED_METHODS = ("__repr__", "__setattr__", "__delattr__", "__getstate__", "__setstate__")
#: With these, code finds an attribute by a string; or goes through all of them.
_BY_STRING = {"getattr", "hasattr", "attrgetter", "globals", "eval", "vars", "__dict__"}
_BY_STRING.add("AttributeError")
_THROUGH_ALL = {"vars", "__dict__", "dir", "asdict", "astuple"}
#: With these, a kernel may read or do what the text does not tell.
_UNTOLD = {*_BY_STRING, *_THROUGH_ALL, "__import__", "exec", "open", "input", "id", "hash"}
_UNTOLD.add("static_print")


class _Holder:
    """Something with attributes, and the dictionaries and classes in which Python seeks them."""

    def __init__(self, value: Any, scopes: list[Any], is_platform: bool = False) -> None:
        self.value = value
        self.scopes = scopes
        self.tables = [vars(scope) if isinstance(scope, type) else scope for scope in scopes]
        self.is_platform = is_platform
        self.followed: set[str] = set()


class Dependencies:
    """Those of `function`, with `constants` for its compile-time arguments."""

    def __init__(
        self,
        function: object,
        constants: Iterable[Any] = (),
        within: Dependencies | None = None,
        enters_python: bool = True,
    ) -> None:
        """`within` is those of the kernel, if `function` is some Python that it calls.

        A search that enters no plain function cannot wander, so it has no limits.
        """
        self.roots = function, *constants
        self._enters_python = enters_python
        self.reads = _C.Reads()
        #: Whether some of the user's Python may run, or something be read that has no text.
        self.is_opaque = False
        #: Whether some of that Python may read what `reads` do not cover.
        self.has_hidden_state = False
        #: The ids of the iterators and random generators in reach, which a call would use up.
        self.consumables: set[int] = set()
        self._text: list[str | SourceFunction] = []
        self._pending = collections.deque([(function, False), *((c, True) for c in self.roots[1:])])
        #: By id, and by whether a launch's key has it. They keep the objects alive.
        self._seen: dict[tuple[int, bool], tuple[int, Any]] = {}
        self._items: set[tuple[int, str]] = set()
        self._classes: set[tuple[type, bool]] = set()
        self._holders: list[_Holder] = []
        self._names: set[str] = {"getattr"} if function is getattr else set()
        #: The strings in the code, and those that may name attributes.
        self._literals: set[str] = set()
        self._words: set[str] = set()
        self._packages: set[str] = set(within._packages) if within else set()
        #: The dictionaries of modules that make attributes on demand, with their sizes.
        self._lazy: list[tuple[dict[str, Any], int]] = []
        self._objects = 0
        self._has_dropped_objects = self._has_dropped_words = False
        self._search()

    @property
    def is_cut_short(self) -> bool:
        misses_names = self._has_dropped_words and not self._names.isdisjoint(_BY_STRING)
        return self._has_dropped_objects or misses_names

    def is_outdated(self) -> bool:
        """Whether a new search may find more, as it does once `np.random` has been imported."""
        return not self.reads.are_current() or any(len(each) != n for each, n in self._lazy)

    def digest(self, describe: Callable[[SourceFunction], str]) -> str:
        """Unless `is_opaque`, compilation cannot tell apart two that have the same."""
        parts = [part if isinstance(part, str) else describe(part) for part in self._text]
        if (id(os.environ), False) in self._seen:
            parts += [f"{word}={os.environ.get(word)}" for word in sorted(self._literals)]
        return _C.digest(ascii(parts))

    def add_globals(self, found: Iterable[tuple[SourceFunction, str]]) -> None:
        """Adds those that the frontend read and Python would not, as in `SIZE = SIZE // 2`."""
        for function, name in found:
            if (id(function.__globals__), name) not in self._items:
                self.is_opaque = True
                self._read(function.__globals__, name)
        self._search()

    def _search(self) -> None:
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for holder in self._holders:
                self._read_attributes(holder)
        self.is_opaque |= self.is_cut_short or not self._names.isdisjoint(_UNTOLD)
        self.has_hidden_state |= self.is_cut_short

    def _add(self, label: str, values: Iterable[Any], is_keyed: bool = False) -> None:
        members = [(value, is_keyed) for value in values]
        self._text.append(f"{label} of {len(members)}")
        self._pending += members

    def _read(self, scope: Any, name: str, follows: bool = True) -> None:
        if (id(scope), name) in self._items:
            return
        self._items.add((id(scope), name))
        self.reads.add_item(scope, name)
        table = vars(scope) if isinstance(scope, type) else scope
        self._add(name, [table[name]] if follows and name in table else [])

    def _visit(self, value: Any, is_keyed: bool) -> None:
        """The launcher compares what `is_keyed` at each launch, so it needs no reads."""
        kind = type(value)
        if kind in _PLAIN:
            self._text.append(struct.pack("d", value).hex() if kind is float else repr(value))
            if kind is str and value.isidentifier() and value not in self._words:
                if self._enters_python and len(self._words) >= _MOST_WORDS:
                    self._has_dropped_words = True
                else:
                    self._words.add(value)
        elif isinstance(value, dtype) and _root(kind.__module__) in _OWN:
            self._text.append(f"{value!r} {value.is_const()}")
        elif hasattr(kind, "_is_layout") and _root(kind.__module__) in _OWN:
            self._text.append(repr(value))
        elif name := _language_name(value):
            self._text.append(name)
        elif known := self._seen.get((id(value), is_keyed)):
            self._text.append(f"object {known[0]}")
        else:
            self._seen[id(value), is_keyed] = len(self._seen), value
            self._visit_object(value, is_keyed)

    def _visit_object(self, value: Any, is_keyed: bool) -> None:
        kind = type(value)
        if isinstance(value, SourceFunction):
            self._visit_kernel(value)
        elif isinstance(value, types.ModuleType):
            self._visit_module(value)
        elif kind is constexpr and is_keyed:
            self._add("constexpr", [value.value], True)
        elif kind is constexpr:
            self._read(vars(value), "value")
        elif kind in (tuple, list, dict):
            self._visit_members(value, is_keyed)
        elif self._enters_python and self._objects == _MOST_OBJECTS:
            self._has_dropped_objects = True
        else:
            self._objects += 1
            self.is_opaque |= _root(kind.__module__) not in _OWN or not _is_inert(value)
            if kind is types.FunctionType:
                self._visit_function(value, is_keyed)
            elif isinstance(value, type):
                self.has_hidden_state |= _asks_the_system(value)
                self._visit_class(value, is_called=True)
            elif is_keyed and (parts := parts_of_constant(value)) is not None:
                self._add("constant", parts[1:], True)
                self._visit_class(kind, is_called=False)
            else:
                self._visit_instance(value)

    def _visit_members(self, container: Any, is_keyed: bool) -> None:
        if not is_keyed and not isinstance(container, tuple):
            self.reads.add_contents(container)
        members = dict.items(container) if isinstance(container, dict) else container
        self._add(type(container).__name__, list(members), is_keyed)

    def _visit_kernel(self, function: SourceFunction) -> None:
        self._text.append(function)
        self._packages.add(_root(function.__globals__.get("__name__")))
        self._read(vars(function), "_code", follows=False)
        self._visit_code(function._code, function.__globals__)
        self._visit_cells(function._cells.values(), False)
        self._holders.append(_Holder(function, [vars(function)]))
        written = function.fn
        self.is_opaque |= hasattr(written, "__wrapped__") or hasattr(written, "__signature__")
        self._add("defaults", [written.__defaults__, *(written.__kwdefaults__ or {}).items()])

    def _visit_function(self, function: Any, is_keyed: bool) -> None:
        if not self._enters_python:
            self._holders.append(_Holder(function, [vars(function)]))
            return
        is_keyed = is_keyed and not vars(function)
        if function is os.getenv:
            self._add("getenv", [os.environ])
        if function.__name__ == "<lambda>" or "__triton_builtin__" in vars(function):
            self._packages.add(_root(function.__globals__.get("__name__")))  # it writes kernel code
        if self._is_foreign(function.__globals__):
            is_installed = _root(function.__globals__.get("__name__")) not in _PLATFORM
            self.has_hidden_state |= is_installed or "registry" in vars(function)  # singledispatch
            self.has_hidden_state |= _asks_the_system(function)
            self._add("wrapper", [vars(function).get("__wrapped__")])
            return
        self._visit_cells(function.__closure__ or (), is_keyed)
        if _is_opaque_code(function):
            return
        for code in with_nested(function.__code__):
            self._text.append(repr([code.co_code, code.co_names, _literals_of(code)]))
        self._visit_code(function.__code__, function.__globals__)
        self._holders.append(_Holder(function, [vars(function)]))
        if not is_keyed:
            self.reads.add_contents(function)
        self._add("defaults", [function.__defaults__, function.__kwdefaults__], is_keyed)

    def _visit_code(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        mentioned = mentions(code)
        self._names |= mentioned.names
        self._literals |= mentioned.words
        self.has_hidden_state |= "open" in mentioned.globals
        if not mentioned.names.isdisjoint(_BY_STRING):
            self._words |= mentioned.words
        for name in mentioned.globals:  # a builtin too, since a global may come to hide it
            self._read(scope, name)
        if not mentioned.names.isdisjoint(("globals", "eval", "modules")):
            self._holders.append(_Holder(None, [scope]))
        for name in mentioned.imports:
            self.is_opaque = True
            relative = f"{scope.get('__package__')}.{name}".rstrip(".")
            for module in (name, _root(name), relative):
                self._read(sys.modules, module)

    def _is_foreign(self, module: dict[str, Any]) -> bool:
        package = _root(module.get("__name__"))
        is_installed = f"-packages{os.sep}" in str(module.get("__file__"))
        is_other = is_installed and package not in _OWN and package not in self._packages
        return package in _PLATFORM or is_other

    def _visit_cells(self, cells: Iterable[types.CellType], is_keyed: bool) -> None:
        for cell in cells:
            if not is_keyed:
                self.reads.add_contents(cell)
            self._add("cell", gc.get_referents(cell), is_keyed)

    def _visit_module(self, module: types.ModuleType) -> None:
        name = vars(module).get("__name__")
        self._text.append(f"module {name}")
        holder = _Holder(
            module, [vars(module), *_classes_of(type(module))], _root(name) in _PLATFORM
        )
        self._holders.append(holder)
        if _root(name) not in _OWN and (len(holder.scopes) > 1 or "__getattr__" in vars(module)):
            self.is_opaque = True
            self._read(vars(module), "__getattr__")
            self._lazy.append((vars(module), len(vars(module))))

    def _visit_class(self, kind: type, is_called: bool) -> None:
        """Python calls special methods though no code names them."""
        self._text.append(f"class {kind.__qualname__}")
        if (kind, is_called) in self._classes:
            return
        self._classes.add((kind, is_called))
        classes = _classes_of(kind)
        if sum(not _is_platform(each) for each in classes) > 1:  # `__bases__` may be assigned
            self.reads.add_probe(functools.partial(getattr, kind, "__mro__"))
        self._holders.append(_Holder(kind, [*classes, *_classes_of(type(kind))]))
        for each in classes:
            for name, member in list(vars(each).items()):
                is_method = callable(member) or isinstance(member, staticmethod | classmethod)
                is_used = name not in _UNUSED_METHODS and (is_called or name not in _CONSTRUCTORS)
                if name.startswith("__") and is_method and is_used:
                    self._read(each, name)

    def _visit_instance(self, value: Any) -> None:
        kind = type(value)
        self._visit_class(kind, is_called=False)
        if isinstance(value, ConstexprFunction):
            self._packages.add(_root(value.__module__))
        self._note_hidden_state(value)
        if (
            _classes_of(kind)
            and not isinstance(value, enum.Enum | tuple)
            and not _is_platform(kind)
        ):
            self.reads.add_probe(functools.partial(type, value))
        attributes = _attributes_of(value)
        own = [] if attributes is None else [attributes]
        self._holders.append(_Holder(value, [*own, *_classes_of(kind)]))
        # Where decorators keep their functions, and enumerations and mappings their values.
        for name in ("fn", "func", "__wrapped__", "_value_", "data", "maps"):
            if attributes and name in attributes:
                self._read(attributes, name)
        if value is os.environ:
            self.reads.add_contents(vars(value)["_data"])
        elif kind is contextvars.ContextVar:
            self._watch_result(functools.partial(_value_of, value))
        elif isinstance(value, _WRAPPERS):
            held = [each for each in gc.get_referents(value) if not isinstance(each, str)]
            self._add("wrapper", [each for each in held if each is not kind])
        elif isinstance(value, tuple | list | dict):
            self._visit_members(value, False)
        elif isinstance(value, set | frozenset | collections.deque):
            if not isinstance(value, frozenset):
                self.reads.add_probe(functools.partial(list, value))
            self._add("members", sorted(value, key=repr))
        elif _is_array(value):
            self.reads.add_probe(functools.partial(_bytes_of, value))
            self._text.append(_C.digest(_bytes_of(value).hex()))
        elif _is_tensor(value):
            with contextlib.suppress(RuntimeError):  # a tensor made in inference mode has none
                self.reads.add_probe(functools.partial(getattr, value, "_version"))

    def _note_hidden_state(self, value: Any) -> None:
        kind = type(value)
        home = kind.__module__
        if _is_tensor(value):
            self.has_hidden_state = True  # `.data` and NumPy write it and leave its version
        elif isinstance(value, io.IOBase) and (value.closed or value.writable()):
            self.has_hidden_state |= not value.closed and value.readable()  # unlike `sys.stderr`
        elif hasattr(kind, "__next__") or _is_generator_of_numbers(kind) or home == "queue":
            self.has_hidden_state = True
            self.consumables.add(id(value))
        elif kind is types.BuiltinFunctionType:
            self.has_hidden_state |= _asks_the_system(value)
        elif not hasattr(kind, "__get__") and not _is_open(kind):
            self.has_hidden_state = True

    def _read_attributes(self, holder: _Holder) -> None:
        present = set().union(*holder.tables)
        wanted = self._names & present
        if not self._names.isdisjoint(_BY_STRING):
            # An attribute that is absent may come to be, but hardly on a function.
            is_function = isinstance(holder.value, SourceFunction | types.FunctionType)
            wanted |= self._words & present if is_function else self._words
            if not holder.is_platform and not _is_own_module(holder.value):
                wanted |= self._guessed(present, isinstance(holder.value, types.ModuleType | None))
        if _computes_attributes(holder.value):
            wanted |= self._names
        for name in sorted(wanted - holder.followed):
            holder.followed.add(name)
            for scope, table in zip(holder.scopes, holder.tables, strict=True):
                # Such as `sys.modules`, which leads everywhere.
                is_registry = holder.is_platform and isinstance(table.get(name), dict | list | set)
                self.is_opaque |= is_registry
                self.has_hidden_state |= is_registry and table[name] is not sys.modules
                self._read(scope, name, follows=not is_registry)
            if _is_computed(holder, name):
                self._probe(holder.value, name)
            elif name in _SETTINGS and holder.value is sys.modules.get("torch", self):
                self._watch_result(getattr(holder.value, name))

    def _guessed(self, present: set[Any], is_module: bool) -> set[str]:
        """The names that code could make of the strings in its reach."""
        names = {name for name in present if isinstance(name, str) and not name.startswith("__")}
        if not is_module and not self._names.isdisjoint(_THROUGH_ALL):
            return names
        words = tuple(word.lower() for word in self._words)
        return {n for n in names if n.lower().startswith(words) or n.lower().endswith(words)}

    def _watch_result(self, function: Callable[[], Any]) -> None:
        result = function()
        self.reads.add_probe(functools.partial(lambda: _is_same(function(), result)))
        self._add("result", [result])

    def _probe(self, holder: Any, name: str) -> None:
        with contextlib.suppress(Exception):
            value = getattr(holder, name)
            is_mock = _root(type(value).__module__) == "unittest"  # it has every attribute
            if not is_mock and _still_has(holder, name, value):
                self.reads.add_probe(functools.partial(_still_has, holder, name, value))
                self._add(name, [value])


def parts_of_constant(value: Any) -> tuple[Any, ...] | None:
    """What the launcher compares in place of a constant that `==` and `hash` will not do for."""
    kind = type(value)
    if kind is functools.partial:
        return kind, value.func, value.args, value.keywords
    if kind.__hash__ is not None:
        return None
    if _is_array(value):
        return (
            kind,
            repr(getattr(value, "dtype", "")),
            getattr(value, "shape", ()),
            _bytes_of(value),
        )
    if isinstance(value, set):
        return kind, *sorted(value, key=repr)
    slots = [
        name
        for each in kind.__mro__
        for name, member in vars(each).items()
        if isinstance(member, types.MemberDescriptorType) and not name.startswith("__")
    ]
    attributes = {name: getattr(value, name, None) for name in slots} | (
        _attributes_of(value) or {}
    )
    if isinstance(value, dict | list | collections.deque):
        return kind, attributes, *(value.items() if isinstance(value, dict) else value)
    return kind, attributes or repr(value)


def _literals_of(code: types.CodeType) -> list[Any]:
    """In a form whose `repr` is the same in every process."""
    literals = [each for each in code.co_consts if not isinstance(each, types.CodeType)]
    return [sorted(each, key=repr) if type(each) is frozenset else each for each in literals]


def _root(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def _is_platform(kind: type) -> bool:
    return _root(kind.__module__) in _PLATFORM


def _is_open(kind: type) -> bool:
    """Whether the search sees all the state that Python's or PyTorch's classes give an instance."""
    if _root(kind.__module__) in _OPEN_MODULES or kind.__module__ == "torch":  # such as a dtype
        return True
    return all(
        each in _OPEN_CLASSES or _root(each.__module__) in _OPEN_MODULES
        for each in filter(_is_platform, kind.__mro__)
    )


def _asks_the_system(function: Any) -> bool:
    home = _root(getattr(function, "__module__", None))
    if home in ("numpy", "torch"):
        return bool(function.__name__.startswith(_SYSTEM_NAMES)) or _reads_a_setting(function)
    return home in _SYSTEM_MODULES and function not in (os.getenv, type(os.environ))


def _reads_a_setting(function: Any) -> bool:
    """Whether it is one of PyTorch's that is not watched, such as `get_num_threads`."""
    name = function.__name__
    is_getter = name.startswith("get_") or name.endswith("_enabled")
    return function.__module__ == "torch" and is_getter and name not in _SETTINGS


def _is_generator_of_numbers(kind: type) -> bool:
    return any(
        _is_platform(each) and ("random" in each.__module__ or each.__name__ == "Generator")
        for each in kind.__mro__
    )


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_own_module(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and _root(vars(value).get("__name__")) in _OWN


def is_of_the_language(value: Any) -> bool:
    """Whether it is one of Despina's modules, or one of the language's functions or classes."""
    return _is_own_module(value) or _language_name(value) is not None


def _is_opaque_code(function: Any) -> bool:
    home = _root(getattr(function, "__globals__", {"__name__": "builtins"}).get("__name__"))
    return home in _OWN or home in _PLATFORM


def _is_inert(value: Any) -> bool:
    """Whether an instance of one of Despina's classes is no more than the search finds in it."""
    return isinstance(value, enum.Enum) or "fn" in (_attributes_of(value) or ())


def _language_name(value: Any) -> str | None:
    """The full name, if `value` is one of the language's own functions or classes."""
    if not isinstance(value, types.FunctionType | type) and "fn" not in (
        _attributes_of(value) or ()
    ):
        return None
    home, name = str(getattr(value, "__module__", "")), getattr(value, "__name__", "")
    if home.startswith("triton."):  # as it is under the alias
        home = home.replace("triton", "despina", 1)
    is_named = home.startswith("despina.") and getattr(sys.modules.get(home), name, None) is value
    return f"{home}.{name}" if is_named and home.startswith("despina.language") else None


def _attributes_of(value: Any) -> dict[str, Any] | None:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return attributes if isinstance(attributes, dict) else None


def _classes_of(kind: type) -> list[type]:
    """Those of its classes that a program may edit."""
    mutable = [each for each in kind.__mro__ if not each.__flags__ & _IMMUTABLE_TYPE]
    return [each for each in mutable if _root(each.__module__) not in _OWN]


def _computes_attributes(value: Any) -> bool:
    """Whether it has a `__getattr__` that the search cannot read, as `torch.nn.Module` does."""
    if isinstance(value, threading.local):
        return True
    method = getattr(type(value), "__getattr__", None)
    return method is not None and not isinstance(value, type) and _is_opaque_code(method)


def _is_computed(holder: _Holder, name: str) -> bool:
    """Whether the attribute is a slot, or comes from code that the search cannot read."""
    if isinstance(holder.value, type | tuple | enum.Enum) or name.startswith("__"):
        return False
    found = [table[name] for table in holder.tables if name in table]
    if not found:
        return _computes_attributes(holder.value)
    member = found[-1]
    if isinstance(member, property):
        return _is_opaque_code(member.fget)
    return hasattr(type(member), "__set__") and not isinstance(member, types.GetSetDescriptorType)


def _still_has(holder: Any, name: str, value: Any) -> bool:
    return _is_same(getattr(holder, name, _still_has), value)


def _is_same(now: Any, value: Any) -> bool:
    return now is value or (type(now) is type(value) and type(now) in _PLAIN and now == value)


def _value_of(variable: contextvars.ContextVar[Any]) -> Any:
    with contextlib.suppress(LookupError):
        return variable.get()


def _is_array(value: Any) -> bool:
    return isinstance(value, bytearray | array.array) or hasattr(type(value), "__array_interface__")


def _bytes_of(value: Any) -> bytes:
    return bytes(value) if isinstance(value, bytearray) else bytes(value.tobytes())
