"""Gluon: kernels whose authors choose layouts, buffers, waits and warp roles. See docs/gluon.md."""

from despina.experimental.gluon import _foreign, language, nvidia
from despina.experimental.gluon._runtime import GluonASTSource, GluonJITFunction, jit
from despina.language._aggregates import aggregate
from despina.language._functions import constexpr_function, must_use_result

__all__ = [
    "GluonASTSource", "GluonJITFunction", "aggregate", "constexpr_function", "jit", "language",
    "must_use_result", "nvidia",
]  # fmt: skip

_foreign.add_modules(__name__)
