"""The names that libraries use to extend the language. It answers for the language's own too."""

from typing import Any

from despina.language._aggregates import Aggregate as base_value
from despina.language._aggregates import aggregate as _aggregate
from despina.language._blocks import tensor_descriptor as tensor_descriptor_base
from despina.language._constexpr import constexpr
from despina.language._constexpr import unwrap as _unwrap_if_constexpr
from despina.language._elementwise import extern_elementwise
from despina.language._functions import builtin, must_use_result
from despina.language._functions import builtin as extern
from despina.language._types import get_int_dtype

__all__ = [
    "_aggregate", "_unwrap_if_constexpr", "base_value", "builtin", "extern", "extern_elementwise",
    "get_int_dtype", "must_use_result", "tensor_descriptor_base",
]  # fmt: skip

CONSTEXPR_0 = constexpr(0)


def _unwrap_iterable(x: Any) -> Any:
    """The items of `f(*x)`, whether it was called as `f(1, 2)` or as `f((1, 2))`."""
    only = _unwrap_if_constexpr(x[0]) if len(x) == 1 else None
    return only if isinstance(only, tuple | list) else x


def _unwrap_shape(shape: Any) -> list[Any]:
    return [_unwrap_if_constexpr(extent) for extent in _unwrap_if_constexpr(shape)]
