"""Refuses, in a graph, a launch that goes to memory which the graph does not know that it touches.

`kernel[grid](a, (b.data_ptr() - a.data_ptr()) // 4)` touches `b`. And a kernel that is given a view
which is an input of the graph may read past it, though the graph may give it a copy of the view.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from despina._device.tensors import span

#: How many arguments of `CompiledKernel.run` precede the kernel's own.
LEADING = 9
#: The names of kernels and parameters that were traced with such a view. None stands for a base.
_given_views: set[tuple[str, str | None]] = set()
#: Those of them that the graph updates before the launch, and so may compute afresh.
_updated_views: set[tuple[str, str | None]] = set()
#: The names of kernels that were traced with an integer that may differ from call to call.
_given_symbols: set[str] = set()
_MOST_CHECKED = 4096
#: A reach this long tells only the type of a loaded index.
_UNKNOWN_BYTES = 2**31


def note_input_view(kernel: str, parameter: str, is_updated: bool = False) -> None:
    keys = [(kernel, parameter), (f"{kernel}_on_views", None)]
    _given_views.update(keys)
    _updated_views.update(keys if is_updated else ())


def updated_view_count() -> int:
    """Graphs share their launches, so each that updates a view outdates the checks made so far."""
    return len(_updated_views)


def note_symbols(kernel: str, values: Iterable[Any]) -> None:
    if any(type(value).__name__ == "SymInt" for value in values):
        _given_symbols.update([kernel, f"{kernel}_on_views"])


def remember(checked: set[Any], launch: object) -> None:
    if len(checked) == _MOST_CHECKED:
        checked.clear()
    checked.add(launch)


def require_within_storage(kernel: Any, grid: Sequence[int], args: Sequence[Any]) -> bool:
    """Says whether later launches need the check too, since the kernel goes past an input view.

    Of any other, only a bound that misses a storage is proof: one that overhangs may be loose.
    """
    function, goes_past_view = kernel.src.fn, False
    names = [function.arg_names[leaf.path[0]] for leaf in kernel._leaves for _ in leaf.divisors]
    for reach in kernel._reach(grid, args):
        begin, end = reach.storage
        low, high = reach.bound or (0, 0)
        is_outside = begin < end and low < high and not begin <= low < high <= end
        is_written = reach.parameter in kernel._native.effects[1]
        first, last = reach.written if is_written else reach.read
        if is_outside and first == last:
            raise RuntimeError(
                f"kernel '{kernel.name}' goes from one of its tensors to memory outside that "
                "tensor's storage, which a graph cannot follow. Pass it the tensor that it touches"
            )
        name = names[reach.parameter]
        key = function.__name__, None if name.startswith("despina_base") else name
        if key not in _given_views:
            continue
        view, is_known = span(reach.tensor), reach.bound is not None and high - low < _UNKNOWN_BYTES
        if view == reach.storage and (is_outside if is_known else key in _updated_views):
            raise RuntimeError(
                f"kernel '{kernel.name}' {'reads' if is_known else 'may read'} past a view that is "
                "an input of the compiled function, and the graph has copied only that view. Pass "
                "the whole tensor, and slice it inside the function"
            )
        if is_known:
            goes_past_view |= low < high and (low < view[0] or high > view[1])
        else:
            goes_past_view |= key in _updated_views
    return goes_past_view


def check_first_launches(heuristics: Any) -> None:
    """`heuristics` is Inductor's module of that name."""
    make_launchers = heuristics.CachingAutotuner._make_launchers

    @functools.wraps(make_launchers)
    def make_checked_launchers(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        result = make_launchers(tuner, *args, **kwargs)
        for launcher in tuner.launchers if tuner.custom_kernel else ():
            if "bin" in (scope := launcher.__globals__):
                scope["runner"] = functools.partial(_run_checked, scope)
        return result

    heuristics.CachingAutotuner._make_launchers = make_checked_launchers


def _run_checked(scope: dict[str, Any], *given: Any) -> None:
    kernel = scope["bin"]
    if not require_within_storage(kernel, given[:3], given[LEADING:]):
        integers = [at for at in range(LEADING, len(given)) if type(given[at]) is int]
        is_dynamic = integers and kernel.src.fn.__name__ in _given_symbols
        scope["runner"] = _checking_new(kernel, integers) if is_dynamic else kernel.run
    kernel.run(*given)


def _checking_new(kernel: Any, integers: list[int]) -> Callable[..., None]:
    """A runner that checks each combination of the arguments at those places once."""
    checked: set[Any] = set()
    pick, launch = operator.itemgetter(*integers), kernel.run

    def run(*given: Any) -> None:
        if pick(given) not in checked:
            require_within_storage(kernel, given[:3], given[LEADING:])
            remember(checked, pick(given))
        launch(*given)

    return run
