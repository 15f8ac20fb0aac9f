"""The kinds of Python function, other than `@jit`, that a kernel may call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from types import MethodType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from despina._base.source import SourceFunction
from despina.language import _semantics
from despina.language._advice import unexpected_keyword
from despina.language._constexpr import unwrap

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class PythonCall(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Observation(threading.local):  # Dynamo can trace this, and not a ContextVar
    observer: Callable[[PythonCall], None] | None = None


_observation = _Observation()


@contextlib.contextmanager
def observing_calls(observer: Callable[[PythonCall], None] | None) -> Iterator[None]:
    """Has `observer` see each call from a kernel into ordinary Python, before it is made."""
    outer, _observation.observer = _observation.observer, observer
    try:
        yield
    finally:
        _observation.observer = outer


def note_call(function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    """For one that the frontend makes itself."""
    if observer := _observation.observer:
        observer(PythonCall(function, args, {}))


def call_python(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    observer = _observation.observer
    if observer is None:
        return function(*args, **kwargs)
    observer(PythonCall(function, args, kwargs))
    with observing_calls(None):  # what it calls in turn is part of it
        return function(*args, **kwargs)


#: For a keyword that a function lacks, the one that it may have in its place.
_SYNONYMS = {"dim": "axis", "axis": "dim", "keepdim": "keep_dims", "keepdims": "keep_dims"}


def _with_own_keywords(
    name: str, parameters: Mapping[str, inspect.Parameter], given: dict[str, Any]
) -> dict[str, Any]:
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return given
    own: dict[str, Any] = {}
    for keyword, value in given.items():
        meant = keyword if keyword in parameters else _SYNONYMS.get(keyword, keyword)
        if meant not in parameters:
            raise TypeError(f"{name}() {unexpected_keyword(keyword, parameters)}")
        if meant in own:
            raise TypeError(f"{name}() got '{meant}' twice, under two names")
        own[meant] = value
    return own


def primitive(fn: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Marks one of the language's own functions, which runs while its caller is compiled."""

    parameters = functools.cache(lambda: inspect.signature(fn).parameters)

    @functools.wraps(fn)
    def call(*args: Any, _semantic: Any = None, _generator: Any = None, **kwargs: Any) -> _Result:
        if _semantic is not None:  # The caller is another library's `builtin`.
            args = _semantics.normalize(args)
            kwargs = {name: _semantics.normalize(value) for name, value in kwargs.items()}
        if kwargs:
            kwargs = _with_own_keywords(fn.__name__, parameters(), kwargs)
        try:
            return fn(*args, **kwargs)
        except AttributeError as error:  # such as the `shape` of what is no tensor
            given = ", ".join([*map(repr, args), *(f"{k}={v!r}" for k, v in kwargs.items())])
            raise TypeError(f"{fn.__name__}() cannot take ({given}): {error}") from None

    vars(call).update(_is_primitive=True)
    return call


def _plain_primitive(fn: _Function) -> _Function:
    """A primitive with no wrapper, for the functions that a grid calls at every launch."""
    vars(fn).update(_is_primitive=True)
    return fn


def builtin(fn: _Function) -> _Function:
    """Makes `fn` callable in kernels. It runs as Python while its caller is compiled.

    It receives compile-time arguments as `tl.constexpr`, and `_semantic` if it declares that.
    """
    vars(fn).update(__triton_builtin__=True)
    return fn


class ConstexprFunction:
    """A Python function that works on the host, and at compile time in kernels."""

    _is_primitive = True

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn = fn

    def __call__(self, *args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        plain = {name: unwrap(each) for name, each in kwargs.items()}
        return call_python(self.fn, tuple(map(unwrap, args)), plain)

    @property
    def src(self) -> str:
        """The function's text from `def` onward, from which Inductor defines it again."""
        return SourceFunction(self.fn).src

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Lets kernels call `fn` on compile-time values. Its body is ordinary Python."""
    return ConstexprFunction(fn)


def must_use_result(x: Any, s: bool | str = True) -> Any:
    """Makes it a mistake for a kernel to drop the function's result. A string adds advice."""
    if isinstance(x, str):
        return lambda fn: must_use_result(fn, x)
    x._must_use_result = s
    return x


@_plain_primitive
def cdiv(x: int, y: int) -> int:
    """`x / y`, rounded up."""
    return (x + (y - 1)) // y


@_plain_primitive
def next_power_of_2(n: int) -> int:
    """The least power of two that is at least `n`; 0 if `n` is not positive."""
    if not n > 0:
        return 0
    try:
        return 1 << (int(n) - 1).bit_length()
    except TypeError:  # `export` passes an integer that has no value until the launch
        return 1 << (n - 1).bit_length()
