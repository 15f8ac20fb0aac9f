"""Interpreter mode, under the module name that Triton gives it."""

from __future__ import annotations

from despina._base.names import publish
from despina._base.unavailable import unavailable
from despina._launch.interpreter import InterpretedFunction

__all__ = ["InterpretedFunction"]
publish(__name__, InterpretedFunction)

_COMPILED = "its interpreter mode compiles a kernel, and does not run it as Python"
_patch_lang = unavailable("_patch_lang", _COMPILED)
interpreter_builder = unavailable("interpreter_builder", _COMPILED)
