"""Lets Dynamo trace `kernel[grid]`, which is in the extension, where it cannot see."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from despina import _C
from despina._launch.function import KernelInterface

_subscript = _C.Launchable.__getitem__


@functools.cache
def make_traceable(problem: str | None = None) -> None:
    """It makes each launch a little slower. `problem` says why this PyTorch cannot trace one."""
    from torch.compiler import is_dynamo_compiling

    def subscript(kernel: KernelInterface[Any], grid: Any) -> Callable[..., Any]:
        if is_dynamo_compiling():
            if problem:  # without `fullgraph`, Dynamo then leaves the function uncompiled
                raise RuntimeError(problem)
            from despina._torch.tracing import traced_launcher

            return traced_launcher(kernel, grid)
        return _subscript(kernel, grid)

    KernelInterface.__getitem__ = subscript  # type: ignore[assignment, method-assign]
