"""`tl.atomic_poll`. It needs a loop, so its body is compiled like a `@jit` function's."""

from __future__ import annotations

from typing import Any

from despina._base.source import SourceFunction
from despina.language import _semantics, _types
from despina.language._functions import primitive
from despina.language._memory import atomic_load
from despina.language._reductions import max, min
from despina.language._shapes import arange, broadcast_to
from despina.language._tensor import Operand, method, tensor, to_tensor


@method
def atomic_poll(
    pointer: tensor,
    expected_value: Operand,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Operand | None = None,
) -> tensor:
    """Waits until each address has been seen to hold `expected_value`, as by `tl.atomic_load`.

    It gives up after `timeout_ns` nanoseconds, and at least one look. The result says which
    addresses were seen to hold it.
    """
    element = getattr(pointer.dtype, "element_ty", _types.void)
    if not element.is_int() or element.int_bitwidth < 16:
        raise TypeError(
            f"tl.atomic_poll needs pointers to integers of 16 to 64 bits, got {pointer}"
        )
    if timeout_ns is not None:
        limit = to_tensor(timeout_ns)
        if limit.shape or not limit.dtype.is_int() or (_semantics.known_value(limit) or 0) < 0:
            raise ValueError(f"timeout_ns must be an integer scalar, at least 0, got {timeout_ns}")
        timeout_ns = limit.to(_types.uint64)
    expected = broadcast_to(to_tensor(expected_value).to(element), pointer.shape)
    seen: tensor = _semantics.call(_poll, (pointer, expected, sem, scope, timeout_ns), {})
    return seen


@primitive
def _now() -> tensor:
    """The clock as one thread read it, so that all leave the loop together."""
    read = "mov.u64 $0, %globaltimer;"
    clocks = _semantics.inline_asm(read, "=l,r", [arange(0, 1024)], [_types.uint64], False, 1)
    latest: tensor = max(clocks[0])
    return latest


@primitive
def _waits(seen: tensor) -> tensor:
    return (min(seen) if seen.shape else seen) == 0


@SourceFunction
def _poll(pointer: Any, expected: Any, sem: Any, scope: Any, timeout: Any) -> Any:
    if timeout is not None:
        start = _now()
    seen = atomic_load(pointer, None, sem, scope) == expected
    while _waits(seen):
        if timeout is not None and _now() - start >= timeout:
            break
        seen |= atomic_load(pointer, ~seen, sem, scope) == expected
    return seen
