"""Operators and attributes that a kernel applies to a user's object, which count as calls."""

from __future__ import annotations

import ast
import enum
import operator
from collections.abc import Callable
from typing import Any

from despina.language._functions import note_call

_FUNCTIONS: dict[object, Callable[..., Any]] = {
    "bool": bool, "format": format, "getattr": getattr, "getitem": operator.getitem, "iter": tuple,
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.MatMult: operator.matmul, ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.BitXor: operator.xor, ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt,
    ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge, ast.USub: operator.neg,
    ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.In: operator.contains,
    ast.NotIn: operator.contains,
}  # fmt: skip


def note_use(operation: str | ast.AST, *operands: Any) -> None:
    kind = operation if isinstance(operation, str) else type(operation)
    if kind in _FUNCTIONS and any(map(_is_users, operands)):
        note_call(_FUNCTIONS[kind], operands[::-1] if kind in (ast.In, ast.NotIn) else operands)


def _is_users(value: Any) -> bool:
    home = str(type(value).__module__).partition(".")[0]
    return home not in ("builtins", "despina", "triton") and not isinstance(value, type | enum.Enum)
