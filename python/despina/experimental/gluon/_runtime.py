"""`@gluon.jit`."""

from __future__ import annotations

from typing import Any

from despina import _C
from despina._base.messages import at_caller
from despina._compile.source import ASTSource as GluonASTSource
from despina._launch.function import JITFunction
from despina.language._functions import constexpr_function
from despina.language._gluon.bits import is_power_of_2
from despina.language._gluon.descriptors import host_descriptor
from despina.language._gluon.program import Program
from despina.language._rules import followed_minor

__all__ = ["GluonASTSource", "GluonJITFunction", "constexpr_function", "jit"]

_MOST_BLOCKS = 16


class GluonJITFunction(JITFunction[Any]):
    """What `gluon.jit` makes: a kernel to launch, or a function for Gluon kernels to call."""

    def is_gluon(self) -> bool:
        return True

    def _gluon_program(self, warps: int, blocks: int, target: _C.Target) -> Program:
        if not is_power_of_2(blocks) or blocks > _MOST_BLOCKS:
            rule = f"must be a power of 2 up to {_MOST_BLOCKS}, got {blocks}"
            raise ValueError(at_caller(f"num_ctas of kernel '{self.__name__}' {rule}"))
        # Before Triton 3.9, every proxy fence was the author's duty.
        keeps_faults = not target.is_card and followed_minor() < 9
        return Program(warps, blocks, target.arch, keeps_faults, host_descriptor)


def jit(fn: Any = None, **options: Any) -> Any:
    """Marks a function as written in Gluon. It takes the options of `despina.jit`."""
    return GluonJITFunction(fn, **options) if fn else lambda later: jit(later, **options)
