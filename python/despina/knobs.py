"""Hooks for profilers and other tools. Settings are environment variables: see docs/settings.md."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from despina import _C

__all__ = ["HookChain", "runtime"]

_Hook = Callable[..., Any]


class HookChain:
    """Several hooks that are called as one: in the order they were added, or in reverse."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[_Hook] = []
        self.reversed = reversed

    def add(self, hook: _Hook) -> None:
        if hook not in self.calls:
            self.calls.append(hook)
        runtime._publish()

    def remove(self, hook: _Hook) -> None:
        if hook in self.calls:
            self.calls.remove(hook)
        runtime._publish()

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self.calls[:: -1 if self.reversed else 1]:
            hook(*args, **kwargs)

    def __bool__(self) -> bool:
        return bool(self.calls)


class _RuntimeKnobs:
    """`launch_enter_hook` and `launch_exit_hook` get each launch's metadata.

    Add to them, or replace either with a function or None.
    """

    launch_enter_hook: _Hook | None = HookChain()
    launch_exit_hook: _Hook | None = HookChain(reversed=True)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        self._publish()

    def _publish(self) -> None:
        """A launch tests one flag, so that hooks cost nothing until they are set."""
        _C.observe_launches(bool(self.launch_enter_hook or self.launch_exit_hook))


runtime = _RuntimeKnobs()
