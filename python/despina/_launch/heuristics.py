"""A wrapper that computes some of a kernel's arguments from the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from despina._launch.function import KernelInterface


class Heuristics(KernelInterface[Any]):
    """What `@heuristics` makes."""

    def __init__(
        self, fn: Any, arg_names: Sequence[str], values: dict[str, Callable[[Any], Any]]
    ) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
        """Adds each rule's value to the arguments, and launches."""
        return self.fn.run(*args, grid=grid, warmup=warmup, **self._extended(args, kwargs))

    def _extended(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        keywords = dict(kwargs)
        named = {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
        for name, rule in self.values.items():
            named[name] = keywords[name] = rule(named)
        return keywords
