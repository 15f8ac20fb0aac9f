"""Keeps Gluon from PyTorch's node for Triton kernels, which would define it again as Triton."""

from __future__ import annotations

import functools
from typing import Any

from despina._launch.function import KernelInterface, innermost
from despina._torch.subscript import make_traceable


def trace_as_operator(builder: Any) -> None:
    """Has Dynamo take a Gluon kernel for any other object. `builder` is its module of that name."""
    wrap = builder.VariableBuilder._wrap

    @functools.wraps(wrap)
    def wrap_value(self: Any, value: Any) -> Any:
        if not issubclass(type(value), KernelInterface) or not innermost(value).is_gluon():
            return wrap(self, value)
        make_traceable()
        return self.wrap_user_defined(value)

    builder.VariableBuilder._wrap = wrap_value
