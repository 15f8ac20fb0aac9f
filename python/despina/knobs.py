"""Hooks for profilers and other tools, and a view of the settings that Triton also has.

A setting lives in the environment, so assigning to one here sets its variable. docs/settings.md
lists them all.
"""

from __future__ import annotations

import contextlib
import copy
import os
import re
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from despina import _C

__all__ = ["HookChain", "autotuning", "base_knobs", "cache", "language", "nvidia", "runtime"]

_Hook = Callable[..., Any]
_Knobs = TypeVar("_Knobs", bound="base_knobs")

#: For code that saves and restores Triton's flag. Here assignments always reach the environment.
propagate_env = True


class HookChain:
    """Several hooks that are called as one: in the order they were added, or in reverse."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[_Hook] = []
        self.reversed = reversed

    def add(self, hook: _Hook) -> None:
        """Appends `hook`, unless it is there already."""
        if hook not in self.calls:
            self.calls.append(hook)
        _publish_launch_hooks()

    def remove(self, hook: _Hook) -> None:
        """Takes `hook` out, if it is there."""
        if hook in self.calls:
            self.calls.remove(hook)
        _publish_launch_hooks()

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self.calls[:: -1 if self.reversed else 1]:
            hook(*args, **kwargs)

    def __bool__(self) -> bool:
        return bool(self.calls)


class _Setting:
    """The environment variable `key`, as the extension reads it into its settings' `field`."""

    def __init__(self, key: str, field: str) -> None:
        self.key = key
        self._field = field

    def __get__(self, knobs: object, owner: type | None = None) -> Any:
        return self if knobs is None else getattr(_C.settings(), self._field)

    def __set__(self, knobs: object, value: object) -> None:
        if value is None:
            os.environ.pop(self.key, None)
        else:
            os.environ[self.key] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, knobs: object) -> None:
        self.__set__(knobs, None)


class base_knobs:
    """A group of settings and hooks."""

    @property
    def knob_descriptors(self) -> dict[str, _Setting]:
        members = vars(type(self)).items()
        return {name: member for name, member in members if isinstance(member, _Setting)}

    def copy(self: _Knobs) -> _Knobs:
        return copy.copy(self)

    def reset(self: _Knobs) -> _Knobs:
        """Drops the hooks that were assigned to the group."""
        vars(self).clear()
        _publish_launch_hooks()
        return self

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undoes, on leaving, every assignment that was made to the group."""
        hooks = dict(vars(self))
        texts = {setting: os.getenv(setting.key) for setting in self.knob_descriptors.values()}
        try:
            yield
        finally:
            vars(self.reset()).update(hooks)
            _publish_launch_hooks()
            for setting, text in texts.items():
                setting.__set__(self, text)


class _CacheKnobs(base_knobs):
    dir = _Setting("DESPINA_CACHE_DIR", "cache_directory")


class _AutotuningKnobs(base_knobs):
    cache = _Setting("DESPINA_CACHE_AUTOTUNING", "cache_autotuning")
    print = _Setting("DESPINA_PRINT_AUTOTUNING", "print_autotuning")
    listener: _Hook | None = None


class _LanguageKnobs(base_knobs):
    fp32_default = _Setting("DESPINA_F32_DEFAULT", "dot_precision")
    default_fp_fusion = _Setting("DESPINA_DEFAULT_FP_FUSION", "fuse_multiply_add")


class _Ptxas:
    @property
    def path(self) -> str:
        """Empty if there is none."""
        return _C.ptxas_path()

    @property
    def version(self) -> str:
        """Its CUDA release, such as "13.0"."""
        import subprocess

        banner = subprocess.check_output([self.path or "ptxas", "--version"], text=True)
        return str(re.findall(r"release (\d+\.\d+)", banner)[0])


class _NvidiaKnobs(base_knobs):
    ptxas = _Ptxas()


class _RuntimeKnobs(base_knobs):
    """docs/runtime.md says what each hook is given. Any may be replaced by a function or None."""

    debug = _Setting("DESPINA_DEBUG", "debug")
    launch_enter_hook: Any = HookChain()
    launch_exit_hook: Any = HookChain(reversed=True)
    kernel_load_start_hook: Any = HookChain()
    kernel_load_end_hook: Any = HookChain(reversed=True)
    jit_cache_hook: _Hook | None = None
    jit_post_compile_hook: _Hook | None = None

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _assigned.add(self)
        _publish_launch_hooks()


def _publish_launch_hooks() -> None:
    """A launch tests one flag, so that hooks cost nothing until they are set."""
    # A copy counts too, since it may be put in the place of `runtime` at any time.
    groups = [runtime, *_assigned]
    _C.observe_launches(any(group.launch_enter_hook or group.launch_exit_hook for group in groups))


_assigned: weakref.WeakSet[_RuntimeKnobs] = weakref.WeakSet()
autotuning = _AutotuningKnobs()
cache = _CacheKnobs()
language = _LanguageKnobs()
nvidia = _NvidiaKnobs()
runtime = _RuntimeKnobs()
