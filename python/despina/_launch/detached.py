"""What is left of a `@jit` function when one of Inductor's workers sends it back."""

from __future__ import annotations

from typing import Any

from despina import _C
from despina._compile.function import KernelFunction


def reduce_detached(function: KernelFunction) -> tuple[Any, ...]:
    """Pickles a function whose `fn` and globals Inductor has removed.

    The result describes the kernel and cannot be compiled. Inductor sees that by its `fn`, and
    imports the source again if it needs another config.
    """
    kept = ("__name__", "src", "arg_names", "params", "constexprs", "repr")
    state = {name: getattr(function, name) for name in kept}
    return _DetachedFunction, (), {**state, "cache_key": _C.digest(function.src)}


class _DetachedFunction:
    fn = None
    launch_metadata = None
