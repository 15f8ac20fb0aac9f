"""Calls that a compilation made into Python whose state the search for dependencies cannot see.

Such a call is made again at each launch, and the kernel is stale once its result has changed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from despina import _C
from despina._base.source import SourceFunction
from despina._compile.dependencies import Dependencies
from despina.language import tensor
from despina.language._aggregates import Aggregate
from despina.language._functions import PythonCall
from despina.language._lambdas import Lambda

Replay = Callable[[], object]
_CONSTANT = _C.Signature("", [_C.Parameter("value", (), "constexpr", False, False)])


def replays_of(calls: Iterable[PythonCall], dependencies: Dependencies) -> dict[object, Replay]:
    """One for each distinct call that may read hidden state, and that gives a steady result."""
    if not dependencies.has_hidden_state:
        return {}
    distinct = {_identity(call): call for call in calls if not _is_of_the_compilation(call)}
    replays: dict[object, Replay] = {}
    for key, call in distinct.items():
        reached = Dependencies(call.function, [call.args, call.kwargs], within=dependencies)
        if reached.has_hidden_state and reached.is_repeatable:
            # The compilation's own result will not do to compare with: it may have seen the target.
            replay = functools.partial(_outcome, call)
            if replay() == replay():
                replays[key] = replay
    return replays


def kept_replays(kernel: SourceFunction) -> dict[object, Replay]:
    """Those of all the kernel's compilations, for a guard that stands for them all."""
    kept: dict[object, Replay] = vars(kernel).setdefault("_replays", {})
    return kept


def _key(value: object) -> object:
    return _CONSTANT.key((value,))


def _identity(call: PythonCall) -> object:
    try:
        return call.function, _key((call.args, call.kwargs))
    except RecursionError:  # an argument holds itself
        return object()


def _outcome(call: PythonCall) -> object:
    """In a set, so that hashes are compared first, as in the launcher's cache."""
    try:
        return {_key(call.function(*call.args, **call.kwargs))}
    except Exception as error:  # the next compilation reports it, at the kernel's line
        return type(error)


def _is_of_the_compilation(value: Any) -> bool:
    """Whether `value` holds something that means nothing once the frontend has ended."""
    if isinstance(value, tuple | list | dict):
        return any(
            map(_is_of_the_compilation, value.values() if isinstance(value, dict) else value)
        )
    return isinstance(value, tensor | Aggregate | Lambda)
