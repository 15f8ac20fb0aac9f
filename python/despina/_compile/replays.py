"""Calls that a compilation made into Python whose state the search for dependencies cannot see.

Such a call is made again at each launch, and the kernel is stale once its result has changed. One
that takes tiles gets stand-ins. If those will not do, or its results cannot be compared, the whole
frontend runs again instead. A call that could never be followed, since it reads a clock or uses up
an iterator, is refused.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from despina._base.source import SourceFunction
from despina._compile.constants import key_of
from despina._compile.dependencies import Dependencies
from despina._compile.stand_ins import notes_on
from despina.language import constexpr, tensor
from despina.language._aggregates import Aggregate
from despina.language._functions import PythonCall, observing_calls
from despina.language._lambdas import Lambda

Replay = Callable[[], object]
_METHODS = types.MethodType, types.BuiltinMethodType


def replays_of(
    calls: Iterable[PythonCall], dependencies: Dependencies, lower: Callable[[], str]
) -> dict[object, Replay]:
    """One for each distinct call that may read hidden state. `lower` gives the kernel's IR."""
    if not dependencies.has_hidden_state:
        return {}
    replays: dict[object, Replay] = {}
    unsteady = []
    #: The calls whose every read a search of their own has found.
    searched: dict[object, Dependencies] = {}
    distinct = {_identity(call): call for call in calls}
    for key, call in distinct.items():
        function, *given = _outside_the_compilation(call)
        reached = Dependencies(function, given, within=dependencies)
        if not reached.has_hidden_state:
            searched[key] = reached
            continue
        # A search that has wandered through a whole program finds iterators that nobody uses.
        if reached.consumables & dependencies.consumables and not reached.is_cut_short:
            _refuse(call, "takes values from an iterator, a file or a random generator", lower)
        # The compilation's own result will not do to compare with: it may have seen the target.
        if needs_compiler := _is_of_the_compilation(call):
            replay = functools.partial(_outcome, PythonCall(notes_on, (call, _is_temporary), {}))
        else:
            replay = functools.partial(_outcome, call)
        if _is_steady(replay) and not (needs_compiler and isinstance(replay(), type)):
            replays[key] = replay
        else:
            unsteady.append(call)
    if not unsteady:
        if dependencies.is_cut_short:
            replays |= _beyond_the_search(dependencies, distinct.values(), searched)
        return replays
    whole = functools.partial(_outcome, PythonCall(lower, (), {}))
    if not _is_steady(whole):
        _refuse(unsteady[0], "gives another result each time", lower)
    return {(None, lower()): whole}


def _beyond_the_search(
    kernel: Dependencies, calls: Iterable[PythonCall], searched: dict[object, Dependencies]
) -> dict[object, Replay]:
    """Watches what the calls reach, and what the kernel's own code does, even in their results."""
    results = []
    for call in calls:
        if not _is_of_the_compilation(call):
            with contextlib.suppress(Exception):  # it may have needed the target
                results.append(call.function(*call.args, **call.kwargs))
    function, *constants = kernel.roots
    own = Dependencies(function, [*constants, *results], within=kernel, enters_python=False)
    searches = {**searched, (None, _identity(PythonCall(id, tuple(constants), {}))): own}
    for search in searches.values():
        search.reads.forget_changed()  # such as a log that the calls write
    return {key: search.reads.are_current for key, search in searches.items()}


def kept_replays(kernel: SourceFunction) -> dict[object, Replay]:
    """Those of all the kernel's compilations, for a guard that stands for them all."""
    kept: dict[object, Replay] = vars(kernel).setdefault("_replays", {})
    return kept


def _identity(call: PythonCall) -> object:
    try:
        given = tuple(_outside_the_compilation(call)) if _is_of_the_compilation(call) else call
        return key_of(given)
    except RecursionError:  # an argument holds itself
        return object()


def _is_steady(replay: Replay) -> bool:
    """A third try allows for state that changes just now."""
    first, second = replay(), replay()
    return first == second or second == replay()


def _refuse(culprit: PythonCall, reason: str, lower: Callable[[], str]) -> NoReturn:
    """Runs the frontend up to the call, so that the error has its line."""
    name = getattr(culprit.function, "__name__", type(culprit.function).__name__)
    error = ValueError(
        f"{name}() {reason}, so no compiled kernel could stay true to it\n"
        "help: call it on the host, and pass its result as an argument"
    )

    def stop(call: PythonCall) -> None:
        if call.function == culprit.function:
            raise error

    with observing_calls(stop):
        lower()
    raise error


def _outcome(call: PythonCall) -> object:
    try:
        return key_of(call.function(*call.args, **call.kwargs))
    except Exception as error:  # the next compilation reports it, at the kernel's line
        return type(error)


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _members(member)
    else:
        yield value.value if isinstance(value, constexpr) else value


def _is_temporary(value: Any) -> bool:
    """Whether it means nothing once the frontend has ended."""
    owner = getattr(value, "__self__", None) if isinstance(value, _METHODS) else value
    return isinstance(owner, tensor | Aggregate | Lambda | zip | enumerate | reversed | map)


def _is_of_the_compilation(call: PythonCall) -> bool:
    return "_semantic" in call.kwargs or any(map(_is_temporary, _members(call)))


def _outside_the_compilation(call: PythonCall) -> Iterator[Any]:
    named = {name: value for name, value in call.kwargs.items() if name != "_semantic"}
    function = call.function
    yield getattr(function, "__func__", None) if _is_temporary(function) else function
    yield from (each for each in _members([call.args, named]) if not _is_temporary(each))
