"""Gluon's modules for GPUs that Despina does not compile for.

A library makes layouts and decorates functions from them as it is imported, so outside a kernel
their names accept anything. In a kernel, each raises an error that says why.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from despina._base.unavailable import NO_AMD, Unavailable
from despina.language import _semantics

_AMD = """
    amd amd.cdna5 amd.gfx1250 language.amd language.amd._layouts language.amd._ops
    language.amd.cdna3 language.amd.cdna4 language.amd.cdna4.async_copy language.amd.cdna5
    language.amd.cdna5._layouts language.amd.cdna5.async_copy language.amd.cdna5.cluster
    language.amd.cdna5.mbarrier language.amd.cdna5.tdm language.amd.gfx1250
    language.amd.gfx1250.async_copy language.amd.gfx1250.cluster language.amd.gfx1250.mbarrier
    language.amd.gfx1250.tdm language.amd.hint language.amd.rdna3 language.amd.rdna4
    language.amd.slice language.amd.warp_pipeline
"""
_REASONS = {
    **dict.fromkeys(_AMD.split(), NO_AMD),
    "language.nvidia.rubin": "it does not compile for Rubin GPUs",
    "language.nvidia.rubin.mbarrier": "it does not compile for Rubin GPUs",
    "language.nvidia.blackwell.clc": "it has no cluster launch control",
    "language.nvidia.blackwell.float2": "its Gluon has no packed pairs of floats",
    "language.fpsan": "it has no sanitiser of floating-point arithmetic",
    "language._semantic": "it belongs to Triton's own frontend",
    "_compiler": "it belongs to Triton's own frontend",
}


class _Inert(Unavailable):
    """A function or a class of such a module, or whatever the host has made from one."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__call__() if _semantics.options() else cls

    def __getattr__(cls, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else cls


def inert(name: str, reason: str) -> Any:
    return _Inert(f"gluon.{name}", (), {"_reason": reason})


class _Module(ModuleType):
    _reason: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, inert(name, self._reason))


def add_modules(package: str) -> None:
    for path, reason in _REASONS.items():
        module = _Module(f"{package}.{path}")
        module.__spec__ = ModuleSpec(module.__name__, None, is_package=True)
        module.__path__ = []
        module._reason = reason
        sys.modules[module.__name__] = module
        parent, _, name = module.__name__.rpartition(".")
        setattr(sys.modules[parent], name, module)
