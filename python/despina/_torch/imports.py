"""Acts on one of PyTorch's modules once it is imported, since importing it early takes seconds."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def after_import(name: str, act: Callable[[Any], None]) -> None:
    """Calls `act` with the module, which may be now."""
    if _Finder not in map(type, sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    _waiting.setdefault(name, []).append(act)
    _serve()


def _serve(finished: str = "") -> None:
    for name in list(_waiting):
        module = sys.modules.get(name)
        # One that is itself importing Despina is served at the first import after its own.
        is_ready = name == finished or not getattr(
            getattr(module, "__spec__", 0), "_initializing", 1
        )
        for act in _waiting.pop(name, ()) if is_ready else ():
            act(module)


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        _serve()
        if name not in _waiting or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.remove(name)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _serve(self.name)
