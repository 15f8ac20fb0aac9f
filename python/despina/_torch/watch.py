"""Gives kernels a `[grid]` that Dynamo can trace, if and when a program imports Dynamo.

Dynamo cannot see into the extension's `[grid]`, and one written in Python slows every launch a
little. Under the alias none is needed, because Dynamo then knows the kernels' classes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from despina import _C, _alias
from despina.runtime.jit import KernelInterface

_DYNAMO = "torch._dynamo"
_subscript = _C.Launchable.__getitem__


def watch_for_dynamo() -> None:
    if _DYNAMO in sys.modules:
        _make_traceable()
    else:
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    """Sees each import, and finds nothing."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == _DYNAMO:
            _make_traceable()


def _make_traceable() -> None:
    # In a child process the alias is on the path, but Dynamo may be the first to import it.
    if _alias._PATH in sys.path:
        return
    from torch.compiler import is_dynamo_compiling

    def subscript(kernel: KernelInterface[Any], grid: Any) -> Callable[..., Any]:
        if is_dynamo_compiling():
            from despina._torch.tracing import traced_launcher

            return traced_launcher(kernel, grid)
        return _subscript(kernel, grid)

    KernelInterface.__getitem__ = subscript  # type: ignore[assignment, method-assign]
