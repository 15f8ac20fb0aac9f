"""A launch taken apart into Triton's steps: bind the arguments, derive a key, look it up.

vLLM's warm-up and Helion's tuner take those steps themselves. Each asks the launcher, so a key here
is the one that the launch will use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from despina import _C
from despina._compile.backend import DIVISIBLE, make_backend
from despina._device.driver import driver
from despina._device.target import GPUTarget

#: Options that Triton's own launch adds to the user's, and that its imitators therefore add too.
_ADDED_OPTIONS = ("debug", "fpsan_homomorphic_casts", "instrumentation_mode")


class _CurrentTarget:
    """The active driver's GPUTarget. Asking for it starts CUDA, so a launch never does."""

    _known: GPUTarget | None = None

    def settle(self) -> GPUTarget:
        self._known = driver.active.get_current_target()
        return self._known

    def _get(self) -> GPUTarget:
        return self._known or self.settle()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._get(), name)

    def __eq__(self, other: object) -> bool:
        return other == self._get()

    def __hash__(self) -> int:
        return hash(self._get())

    def __repr__(self) -> str:
        return repr(self._get())


class Specialization(list[Any]):
    """For each parameter, its type and a key for `parse_attr`, or "constexpr" and its value."""

    def __init__(self, descriptions: Sequence[Any], key: Hashable, options: object) -> None:
        super().__init__(map(_split, descriptions))
        #: The launcher's own account, which also has descriptors' alignment and tensors' size.
        self.descriptions = descriptions
        self._key = key
        self._options = str(options)


def new_device_cache(function: Any) -> tuple[Any, ...]:
    """Its compiled kernels by key, a store for `compute_cache_key`, target, back end and binder."""

    def bind(*args: Any, **kwargs: Any) -> tuple[dict[str, Any], Specialization, dict[str, Any]]:
        target.settle()  # Helion goes on to compile in a forked child, which cannot ask CUDA
        options = {name: value for name, value in kwargs.items() if name not in function.arg_names}
        is_debugged = bool(function.debug) or _C.settings().debug
        for name in options.keys() & _ADDED_OPTIONS:
            if bool(options[name]) == (name == "debug" and is_debugged):
                del kwargs[name]
        key, named, descriptions = _what_would_compile(function, args, kwargs)
        bound = {name: named[name] for name in function.arg_names}
        return bound, Specialization(descriptions, key, options), options

    target: Any = _CurrentTarget()
    return {}, {}, target, make_backend(target), bind


def _what_would_compile(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Warms up a function of the same signature that has no kernels, and declines to compile."""
    requests: list[tuple[Any, ...]] = []
    twin = SimpleNamespace(
        _binder=function._binder,
        pre_run_hooks=(),
        device_caches=defaultdict(lambda: ({},)),
        _compile=lambda *request: requests.append(request),
    )
    _C.run(twin, None, True, args, kwargs)
    return requests[0][:3]


def compute_cache_key(
    kernel_key_cache: object, specialization: Sequence[Any], options: Mapping[str, Any]
) -> Hashable:
    """The key, in the first item of `device_caches[device]`, of what the binder returned."""
    if not isinstance(specialization, Specialization):
        return f"{specialization}{options}"
    added = specialization[len(specialization.descriptions) :]
    if added or str(options) != specialization._options:
        return specialization._key, f"{added}{options}"
    return specialization._key


def native_specialize_impl(
    backend: object, arg: Any, is_const: bool, specialize_value: bool, align: bool
) -> tuple[Any, Any]:
    """The type of `arg`, with its value if it is a constant or else a key for `parse_attr`."""
    annotation = "*k" if is_const else ""
    parameter = _C.Parameter("arg", (), annotation, specialize_value, specialize_value and align)
    return _split(_C.Signature("specialize", [parameter]).describe((arg,))[0])


def _split(description: Any) -> tuple[Any, Any]:
    if isinstance(description, list):
        parts = [_split(part) for part in description]
        return tuple(kind for kind, _ in parts), tuple(key for _, key in parts)
    kind, detail, *_ = description
    if kind == "constexpr":
        return kind, detail
    return kind, DIVISIBLE if detail == 16 else ""
