"""Debug mode's check that the kernel's own integer arithmetic does not wrap."""

from __future__ import annotations

import ast
from collections.abc import Callable

from despina.language import _semantics, _types
from despina.language._tensor import Operand, tensor

_CHECKED: dict[type[ast.operator], tuple[str, Callable[[Operand, Operand], tensor]]] = {
    ast.Add: ("add", _semantics.add),
    ast.Sub: ("sub", _semantics.subtract),
    ast.Mult: ("mul", _semantics.multiply),
}


def check_overflow(operator: type[ast.operator], x: Operand, y: Operand, result: tensor) -> None:
    """Asserts that `result`, if it is an integer of fewer than 64 bits, is exactly `x op y`."""
    dtype = result.dtype
    if operator not in _CHECKED or not dtype.is_int() or dtype.int_bitwidth == 64:
        return
    options = _semantics.options()
    if dtype is _types.int32 and options and options.widens_addresses:
        return  # it may be an address, which does not wrap
    name, compute = _CHECKED[operator]
    left, right = (_semantics.cast(each, dtype, False).to(_types.int64) for each in (x, y))
    message = f"int{dtype.int_bitwidth} overflow detected for operation {name}"
    _semantics.device_assert(compute(left, right) == result.to(_types.int64), message)


def sanitized(
    operator: type[ast.operator], x: Operand, y: Operand, sanitize_overflow: bool
) -> tensor:
    """`x op y`, checked if both the caller and the launch ask for that."""
    result = _CHECKED[operator][1](x, y)
    options = _semantics.options()
    if sanitize_overflow and options and options.checks_overflow:
        check_overflow(operator, x, y, result)
    return result
