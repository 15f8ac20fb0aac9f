"""Refuses, in a graph, a launch that an integer argument takes from one tensor into another.

`kernel[grid](a, (b.data_ptr() - a.data_ptr()) // 4)` touches `b`, and the graph does not know it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

#: How many arguments of `CompiledKernel.run` precede the kernel's own.
LEADING = 9


def require_within_storage(kernel: Any, grid: Sequence[int], args: Sequence[Any]) -> None:
    """Only a bound that misses a storage altogether is proof: one that overhangs may be loose."""
    for reach in kernel._reach(grid, args):
        begin, end = reach.storage
        low, high = reach.bound or (0, 0)
        is_written = reach.parameter in kernel._native.effects[1]
        first, last = reach.written if is_written else reach.read
        if begin < end and low < high and first == last and not begin <= low < high <= end:
            raise RuntimeError(
                f"kernel '{kernel.name}' goes from one of its tensors to memory outside that "
                "tensor's storage, which a graph cannot follow. Pass it the tensor that it touches"
            )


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
    require_within_storage(kernel, given[:3], given[LEADING:])
    scope["runner"] = kernel.run
    kernel.run(*given)
