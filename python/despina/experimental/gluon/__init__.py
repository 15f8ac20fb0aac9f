"""Gluon, as far as a file that defines Gluon kernels needs it to be imported. None can be launched.

Such a file makes layouts and decorates functions as it is imported, so Gluon's names accept
anything, and only a launch raises.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from typing import Any

from despina import language as _language
from despina._base.errors import NotOfferedError
from despina._base.unavailable import Unavailable
from despina._launch.function import JITFunction
from despina.experimental._probes import AbsentWhenProbed
from despina.language._aggregates import aggregate
from despina.language._functions import builtin, constexpr_function, must_use_result

__all__ = ["GluonJITFunction", "aggregate", "constexpr_function", "jit", "must_use_result"]

_REASON = "it cannot compile Gluon. Choose the library's plain Triton kernel, if it has one"

_MODULES = """
    _compiler _runtime amd amd.gfx1250 nvidia nvidia.blackwell nvidia.hopper
    language language._core language._layouts language._math language._semantic language._standard
    language.extra language.extra.libdevice language.fpsan
    language.amd language.amd._layouts language.amd.cdna3 language.amd.cdna4
    language.amd.cdna4.async_copy language.amd.gfx1250 language.amd.gfx1250.async_copy
    language.amd.gfx1250.mbarrier language.amd.gfx1250.tdm language.amd.rdna3 language.amd.rdna4
    language.nvidia language.nvidia.ampere language.nvidia.ampere.async_copy
    language.nvidia.ampere.mbarrier language.nvidia.blackwell language.nvidia.blackwell.clc
    language.nvidia.blackwell.float2 language.nvidia.blackwell.tma language.nvidia.hopper
    language.nvidia.hopper.cluster language.nvidia.hopper.mbarrier language.nvidia.hopper.tma
    language.nvidia.rubin language.nvidia.rubin.mbarrier
"""


class GluonJITFunction(JITFunction[Any]):
    """What `gluon.jit` makes."""

    def is_gluon(self) -> bool:
        return True

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        place = f"{self._file}:{self.starting_line_number}"
        raise NotOfferedError(f"the Gluon kernel '{self.__name__}' at {place}", _REASON)


def jit(fn: Any = None, **options: Any) -> Any:
    """Marks a function as written in Gluon. It takes the options of `triton.jit`."""
    return GluonJITFunction(fn, **options) if fn else lambda later: jit(later, **options)


class _Inert(Unavailable):
    """One of Gluon's own functions or classes, or whatever is made from one."""

    _is_primitive = False

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls

    def __getattr__(cls, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else cls


class _Module(AbsentWhenProbed):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        shared = getattr(_language, name, None)
        # The host makes constants and types, and those are Triton's own.
        if not (isinstance(shared, _language.dtype) or shared is _language.constexpr):
            shared = _Inert(f"gluon.{name}", (), {"_reason": _REASON})
        return vars(self).setdefault(name, shared)


def _add_submodule(path: str) -> None:
    module = _Module(f"{__name__}.{path}")
    module.__spec__ = ModuleSpec(module.__name__, None, is_package=True)
    module.__path__ = []
    sys.modules[module.__name__] = module
    parent, _, name = module.__name__.rpartition(".")
    setattr(sys.modules[parent], name, module)


for _path in _MODULES.split():
    _add_submodule(_path)
vars(sys.modules[f"{__name__}._runtime"]).update({name: globals()[name] for name in __all__})
vars(sys.modules[f"{__name__}.language._core"]).update(builtin=builtin)
sys.modules[__name__].__class__ = AbsentWhenProbed
