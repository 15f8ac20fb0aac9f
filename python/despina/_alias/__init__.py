"""Makes `import triton` give Despina.

`path/` holds a real package named `triton`, so a child process needs only to inherit the search
path. It has its own version number and `_C`. Every other submodule is Despina's very module.
`versions/` has a folder for the path with the metadata of each version that it may report.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType

from despina.language._rules import rules

_HOME = os.path.dirname(os.path.abspath(__file__))
_PATH = os.path.join(_HOME, "path")


def install_as_triton() -> None:
    """Makes `import triton` give Despina, in this process and in those that it starts.

    Call it before anything imports Triton or PyTorch's compiler. Calling it again does nothing.
    """
    present = sys.modules.get("triton")
    # PyTorch's compiler looks for Triton once, and remembers if it found none.
    too_early = [name for name in ("triton", "torch._dynamo") if sys.modules.get(name)]
    if too_early and not getattr(present, "_is_despina", False):
        raise RuntimeError(
            f"it is too late for Despina to stand in for Triton: '{too_early[-1]}' is already "
            "imported. Call despina.install_as_triton() before importing anything that uses Triton "
            "or torch.compile, or start the program with 'python -m despina run'"
        )
    ours = [_PATH, os.path.join(_HOME, "versions", rules().version)]
    sys.path[:] = [*ours, *_without_alias(sys.path)]
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join([*ours, *_without_alias(inherited)])
    importlib.import_module("triton")


def _without_alias(entries: Iterable[str]) -> list[str]:
    return [entry for entry in entries if not str(entry).startswith(_HOME + os.sep)]


def _original(alias: str) -> str:
    return "despina" + alias.removeprefix("triton")


class _Redirector:
    """Finds and loads `triton.x` by importing `despina.x`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("triton.") or name.startswith("triton._C."):
            return None
        original = importlib.util.find_spec(_original(name))
        if original is None:
            return None
        is_package = original.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=original.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_original(module.__name__))


def _rename_language() -> None:
    """Has the language's functions say that they come from `triton`.

    Inductor defines a user's kernel again from its source. Of the names that were imported for it,
    as in `from triton.language.extra.libdevice import tanh`, it keeps only those that say so.
    """
    from despina import language

    extra = language.extra
    for module in (language, language.math, language.core, extra.cuda, extra.libdevice):
        for value in (getattr(module, name) for name in module.__all__):
            home = getattr(value, "__module__", "")
            if isinstance(value, FunctionType | type) and home.startswith("despina.language"):
                value.__module__ = "triton" + home.removeprefix("despina")


def _redirect_submodules() -> None:
    sys.meta_path.insert(0, _Redirector())
    # Importing a submodule binds it in its parent, which would replace `runtime.driver`, the
    # object, with `runtime.driver`, the module. Those that are listed here are not imported.
    for name, module in list(sys.modules.items()):
        if name.startswith("despina.") and name.split(".")[1] != "_C":
            sys.modules["triton" + name.removeprefix("despina")] = module
