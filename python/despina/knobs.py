"""Hooks for profilers and other tools, and a view of the settings that Triton also has.

A setting lives in the environment, so assigning to one here sets its variable. docs/settings.md
lists them all.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import importlib
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from despina import _C
from despina._base.errors import NotOfferedError
from despina._base.unavailable import NO_TRITON_IR

__all__ = [
    "AutotuneListener", "HookChain", "NvidiaTool", "amd", "autotuning", "base_knobs", "cache",
    "compilation", "language", "nvidia", "runtime",
]  # fmt: skip

_Hook = Callable[..., Any]
_Knobs = TypeVar("_Knobs", bound="base_knobs")

#: For code that saves and restores Triton's flag. Here assignments always reach the environment.
propagate_env = True

_WHEELS_PROGRAMS = ("nvidia/cu13/bin", "triton/backends/nvidia/bin")
_SWITCH = {"1": True, "true": True, "on": True, "yes": True}
_SWITCH |= {"0": False, "false": False, "off": False, "no": False}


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


class AutotuneListener(Protocol):
    """What `autotuning.listener` is told of each choice. `duration` is None for a cached one."""

    def __call__(
        self,
        *,
        fn: Any,
        key: tuple[Any, ...],
        best_config: Any,
        configs_timings: dict[Any, list[float]],
        duration: float | None,
        cache_hit: bool,
    ) -> None: ...


@dataclasses.dataclass(frozen=True)
class NvidiaTool:
    """One of NVIDIA's programs, and its CUDA release, such as "13.0"."""

    path: str
    version: str

    @staticmethod
    def from_path(path: str) -> NvidiaTool | None:
        """None unless the program runs and names its release."""
        import subprocess

        try:
            banner = subprocess.check_output([path, "--version"], text=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        release = re.search(r"release (\d+\.\d+)", banner)
        return NvidiaTool(path, release[1]) if release else None

    @staticmethod
    def _ptxas_for(chip: int) -> NvidiaTool:
        if found := _C.ptxas(chip):
            return NvidiaTool(found[0], ".".join(found[1].split(".")[:2]))
        raise RuntimeError("Despina finds no ptxas. `despina doctor` says how to get one")


class _Setting:
    """An environment variable. One of Despina's falls back to Triton's of the same name."""

    def __init__(self, key: str) -> None:
        self.key = key

    def __get__(self, knobs: object, owner: type | None = None) -> Any:
        return self if knobs is None else self._value()

    def _value(self) -> Any:
        return self._variable()[1] or None

    def _variable(self) -> tuple[str, str]:
        name = self.key if os.getenv(self.key) else self.key.replace("DESPINA_", "TRITON_")
        return name, os.getenv(name, "")

    def __set__(self, knobs: object, value: object) -> None:
        if value is None:
            os.environ.pop(self.key, None)
        else:
            os.environ[self.key] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, knobs: object) -> None:
        self.__set__(knobs, None)


class _Parsed(_Setting):
    """One that the extension reads into its settings' `field`."""

    def __init__(self, key: str, field: str) -> None:
        super().__init__(key)
        self._field = field

    def _value(self) -> Any:
        return getattr(_C.settings(), self._field)


class _Switch(_Setting):
    """One that only Python reads. It is off by default."""

    def _value(self) -> bool:
        name, text = self._variable()
        if text and text.lower() not in _SWITCH:
            raise ValueError(f"{name} must be 0 or 1, got '{text}'")
        return _SWITCH.get(text.lower(), False)


class _Class(_Setting):
    """A class, which the variable names as `module:name`."""

    def _value(self) -> Any:
        module, _, name = self._variable()[1].partition(":")
        return getattr(importlib.import_module(module), name) if module else None

    def __set__(self, knobs: object, value: object) -> None:
        is_class = isinstance(value, type)
        super().__set__(knobs, f"{value.__module__}:{value.__name__}" if is_class else value)  # type: ignore[attr-defined]


class _Ptxas(_Setting):
    def __init__(self, chip: int) -> None:
        super().__init__("DESPINA_PTXAS_PATH")
        self._chip = chip

    def _value(self) -> NvidiaTool:
        return NvidiaTool._ptxas_for(self._chip)


class _Program(_Setting):
    """One of NVIDIA's other programs: where its variable says, in a wheel, or on the path."""

    def __init__(self, name: str) -> None:
        super().__init__(f"TRITON_{name.upper()}_PATH")
        self._name = name

    def _value(self) -> NvidiaTool:
        import shutil

        wheels = [os.path.join(root, folder) for root in sys.path for folder in _WHEELS_PROGRAMS]
        folders = os.pathsep.join([*wheels, *os.get_exec_path()])
        path = super()._value() or shutil.which(self._name, path=folders)
        if tool := NvidiaTool.from_path(path or self._name):
            return tool
        advice = f"Run `pip install nvidia-cuda-{self._name}`, or set {self.key}"
        raise RuntimeError(f"cannot find {self._name}. {advice}")


class _IrHook:
    """A hook into Triton's passes. A program that sets one must not go on unaware."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, knobs: object, owner: type | None = None) -> None:
        return None

    def __set__(self, knobs: object, hook: object) -> None:
        if hook is not None:
            raise NotOfferedError(f"the knob {self._name}", NO_TRITON_IR)


class base_knobs:
    """A group of settings and hooks."""

    @property
    def knob_descriptors(self) -> dict[str, _Setting]:
        members = vars(type(self)).items()
        return {name: member for name, member in members if isinstance(member, _Setting)}

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.knob_descriptors}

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
    dir = _Parsed("DESPINA_CACHE_DIR", "cache_directory")
    dump_dir = _Setting("DESPINA_DUMP_DIR")
    manager_class = _Class("TRITON_CACHE_MANAGER")


class _AutotuningKnobs(base_knobs):
    cache = _Parsed("DESPINA_CACHE_AUTOTUNING", "cache_autotuning")
    print = _Parsed("DESPINA_PRINT_AUTOTUNING", "print_autotuning")
    listener: AutotuneListener | None = None


class _CompilationKnobs(base_knobs):
    """Libraries read these to make their own cache keys. None of them changes a kernel here."""

    always_compile = _Switch("TRITON_ALWAYS_COMPILE")
    disable_line_info = _Switch("TRITON_DISABLE_LINE_INFO")
    dump_ir = _Switch("TRITON_KERNEL_DUMP")
    fpsan_homomorphic_casts = _Switch("TRITON_FPSAN_HOMOMORPHIC_CASTS")
    front_end_debugging = _Switch("TRITON_FRONT_END_DEBUGGING")
    override = _Switch("TRITON_KERNEL_OVERRIDE")
    store_binary_only = _Switch("TRITON_STORE_BINARY_ONLY")
    instrumentation_mode = ""
    listener = _IrHook()


class _LanguageKnobs(base_knobs):
    fp32_default = _Parsed("DESPINA_F32_DEFAULT", "dot_precision")
    default_fp_fusion = _Parsed("DESPINA_DEFAULT_FP_FUSION", "fuse_multiply_add")
    force_disable_fp_fusion = _Switch("DESPINA_FORCE_DISABLE_FP_FUSION")

    def fp_fusion_enabled(self, requested: bool | None) -> bool:
        """Whether a launch whose `enable_fp_fusion` is `requested` may fuse."""
        wish = self.default_fp_fusion if requested is None else requested
        return bool(wish) and not self.force_disable_fp_fusion


class _NvidiaKnobs(base_knobs):
    ptxas = _Ptxas(90)
    ptxas_blackwell = _Ptxas(100)
    cuobjdump = _Program("cuobjdump")
    nvdisasm = _Program("nvdisasm")
    #: PyTorch sets it. Despina's libdevice is built in.
    libdevice_path = _Setting("TRITON_LIBDEVICE_PATH")


class _AmdKnobs(base_knobs):
    """Libraries set these around a launch on any GPU. Nothing here reads them."""

    use_async_copy: bool | None = None
    use_buffer_ops = True


class _RuntimeKnobs(base_knobs):
    """docs/runtime.md says what each hook is given. Any may be replaced by a function or None."""

    debug = _Parsed("DESPINA_DEBUG", "debug")
    interpret = _Switch("DESPINA_INTERPRET")
    add_stages_inspection_hook = _IrHook()
    launch_enter_hook: Any = HookChain()
    launch_exit_hook: Any = HookChain(reversed=True)
    kernel_load_start_hook: Any = HookChain()
    kernel_load_end_hook: Any = HookChain(reversed=True)
    kernel_unload_hook: Any = HookChain()
    jit_cache_hook: _Hook | None = None
    jit_post_compile_hook: _Hook | None = None

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _assigned.add(self)
        _publish_launch_hooks()


def get_cache_invalidating_env_vars() -> dict[str, str]:
    """The variables that are set and may change a kernel's code, for another cache's keys."""
    prefixes = ("DESPINA_", "TRITON_")
    harmless = ("CACHE", "DUMP_DIR", "HOME", "PRINT_AUTOTUNING")
    return {
        name: text
        for name, text in sorted(os.environ.items())
        if name.startswith(prefixes) and not name.partition("_")[2].startswith(harmless)
    }


def _publish_launch_hooks() -> None:
    """A launch tests one flag, so that hooks cost nothing until they are set."""
    # A copy counts too, since it may be put in the place of `runtime` at any time.
    groups = [runtime, *_assigned]
    has_hook = any(group.launch_enter_hook or group.launch_exit_hook for group in groups)
    _C.observe_launches(has_hook or _launch_scope is not None)


#: While PyTorch's profiler runs: makes the context that it shows under a kernel's name.
_launch_scope: Callable[[str], Any] | None = None


def _set_launch_scope(scope: Callable[[str], Any] | None) -> None:
    global _launch_scope
    _launch_scope = scope
    _publish_launch_hooks()


_assigned: weakref.WeakSet[_RuntimeKnobs] = weakref.WeakSet()
amd = _AmdKnobs()
autotuning = _AutotuningKnobs()
cache = _CacheKnobs()
compilation = _CompilationKnobs()
language = _LanguageKnobs()
nvidia = _NvidiaKnobs()
runtime = _RuntimeKnobs()
