"""Loads, stores and atomics. Within a program they happen in program order."""

from __future__ import annotations

from typing import Any

from despina.language import _semantics
from despina.language._blocks import block_pointer
from despina.language._functions import primitive
from despina.language._shapes import Integers
from despina.language._tensor import Operand, method, tensor


def _word(value: Any, parameter: str) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{parameter} must be a string, got {value!r}")
    return value or ""


@primitive
def load(
    pointer: tensor | block_pointer,
    mask: Operand | None = None,
    other: Operand | None = None,
    boundary_check: Integers = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """Reads through a pointer, a tile of pointers, or a block pointer.

    Where `mask` is false nothing is read, and the result is `other`, or zero. A block pointer has
    no mask: along the axes in `boundary_check`, what is out of bounds reads as `padding_option`,
    `"zero"` or `"nan"`. `cache_modifier` is `".ca"`, `".cg"` or `".cv"`, and `eviction_policy` is
    `"evict_first"` or `"evict_last"`, as in PTX.
    """
    if isinstance(pointer, block_pointer):
        if mask is not None or other is not None:
            raise ValueError("a block pointer takes boundary_check, not mask or other")
        return pointer._read(boundary_check, padding_option)
    if boundary_check or padding_option:
        raise ValueError("boundary_check and padding_option need a block pointer; use a mask")
    cache = _word(cache_modifier, "cache_modifier")
    eviction = _word(eviction_policy, "eviction_policy")
    return _semantics.load(pointer, mask, other, cache, eviction, bool(volatile))


@method
def store(
    pointer: tensor | block_pointer,
    value: Operand,
    mask: Operand | None = None,
    boundary_check: Integers = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Writes `value`, converted to the pointee's type, where `mask` is true.

    Through a block pointer, it skips what is out of bounds along the axes in `boundary_check`.
    `cache_modifier` is `".wb"`, `".cg"`, `".cs"` or `".wt"`, as in PTX.
    """
    if isinstance(pointer, block_pointer):
        if mask is not None:
            raise ValueError("a block pointer takes boundary_check, not mask")
        return pointer._box(boundary_check).write(value)
    if boundary_check:
        raise ValueError("boundary_check needs a block pointer; use a mask")
    cache = _word(cache_modifier, "cache_modifier")
    return _semantics.store(pointer, value, mask, cache, _word(eviction_policy, "eviction_policy"))


block_pointer.store = store  # type: ignore[attr-defined]


def _atomic(kind: str, effect: str) -> Any:
    def update(
        pointer: tensor,
        val: Operand,
        mask: Operand | None = None,
        sem: str | None = None,
        scope: str | None = None,
    ) -> tensor:
        return _semantics.atomic(kind, pointer, val, mask, _word(sem, "sem"), _word(scope, "scope"))

    update.__name__ = update.__qualname__ = f"atomic_{kind}"
    update.__doc__ = f"""Atomically {effect}, where `mask` is true. Gives the old values.

    `sem` is `"acq_rel"` (the default), `"acquire"`, `"release"` or `"relaxed"`, and `scope` is
    `"gpu"` (the default), `"cta"` or `"sys"`.
    """
    return method(update)


atomic_add = _atomic("add", "adds `val` to memory")
atomic_and = _atomic("and", "clears the bits of memory that `val` lacks")
atomic_or = _atomic("or", "sets the bits of memory that `val` has")
atomic_xor = _atomic("xor", "flips the bits of memory that `val` has")
atomic_max = _atomic("max", "raises memory to at least `val`")
atomic_min = _atomic("min", "lowers memory to at most `val`")
atomic_xchg = _atomic("xchg", "replaces memory with `val`")


@method
def atomic_cas(
    pointer: tensor, cmp: Operand, val: Operand, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically stores `val` where memory holds the bits of `cmp`. Gives the old values."""
    return _semantics.compare_exchange(pointer, cmp, val, _word(sem, "sem"), _word(scope, "scope"))
