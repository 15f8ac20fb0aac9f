"""A program's place in the grid, promises to the compiler, and debugging."""

from __future__ import annotations

from typing import Any

from despina._base.errors import CompileTimeAssertionFailure
from despina.language import _semantics, _types
from despina.language._constexpr import static_int, static_ints
from despina.language._functions import primitive
from despina.language._shapes import Integers
from despina.language._tensor import Operand, tensor, to_tensor
from despina.language._text import pieces_of


@primitive
def program_id(axis: int) -> tensor:
    """This program's index along `axis` of the grid: 0, 1 or 2."""
    return _semantics.program_id(static_int(axis, "a grid axis"))


@primitive
def num_programs(axis: int) -> tensor:
    """The grid's extent along `axis`."""
    return _semantics.num_programs(static_int(axis, "a grid axis"))


def _promise(input: Operand, promise: str, values: Integers) -> Operand:
    amounts = static_ints(values, f"a promise of {promise}")
    return _semantics.hint(input, promise, amounts) if isinstance(input, tensor) else input


@primitive
def multiple_of(input: Operand, values: Integers) -> Operand:
    """Promises, per axis, a divisor of the first element of each run of consecutive values.

    For pointers it is in bytes. Like every promise, it is not checked.
    """
    return _promise(input, "divisibility", values)


@primitive
def max_contiguous(input: Operand, values: Integers) -> Operand:
    """Promises, per axis, that each aligned group of that many elements counts up by one."""
    return _promise(input, "contiguity", values)


@primitive
def max_constancy(input: Operand, values: Integers) -> Operand:
    """Promises, per axis, that each aligned group of that many elements is one value."""
    return _promise(input, "constancy", values)


@primitive
def assume(cond: Operand) -> None:
    """Promises that `cond` holds."""
    _semantics.assume(cond)


@primitive
def expect_zero(x: tensor, mask: Operand) -> tensor:
    """`x`, with the claim that it is zero where `mask` is true. Debug mode checks that."""
    device_assert(x == 0, "expect_zero met a value that is not zero", mask)
    return x


@primitive
def debug_barrier() -> None:
    """Waits for all of the program's threads."""
    _semantics.barrier()


@primitive
def static_assert(cond: Any, msg: str = "") -> None:
    """Stops compilation unless `cond`, which is known at compile time, holds."""
    if not cond:
        reason = f"static assertion failed: {msg}" if msg else "static assertion failed"
        raise CompileTimeAssertionFailure(None, None, reason)


@primitive
def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Prints while the kernel is compiled. A tensor shows its type."""
    print(*values, sep=sep, end=end, file=file, flush=flush)


@primitive
def device_assert(cond: Operand, msg: str = "", mask: Operand | None = None) -> None:
    """In debug mode, stops the launch unless `cond` holds wherever `mask` is true."""
    holds = to_tensor(cond).to(_types.int1)
    if mask is not None:
        holds |= ~to_tensor(mask).to(_types.int1)
    _semantics.device_assert(holds, str(msg))


@primitive
def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    """Prints at run time, a line for each element."""
    items = [piece for item in (prefix, *args) for piece in pieces_of(item)]
    values = [item for item in items if isinstance(item, tensor | int | float)]
    words = [str(item) for item in items if not isinstance(item, tensor | int | float)]
    label = " ".join(word.strip() for word in words).strip()
    if label and values:
        label = label.removesuffix(":") + ":"
    _semantics.device_print(f" {label} " if values else f" {label}", values, bool(hex))
