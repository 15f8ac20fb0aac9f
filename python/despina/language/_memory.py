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
    `"zero"` or `"nan"`. `cache_modifier` is `".ca"`, `".cg"`, `".cs"` or `".cv"`, and
    `eviction_policy` is `"evict_first"` or `"evict_last"`, as in PTX.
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


def _atomic(
    kind: str,
    pointer: tensor,
    val: Operand,
    mask: Operand | None,
    sem: str | None,
    scope: str | None,
) -> tensor:
    return _semantics.atomic(kind, pointer, val, mask, _word(sem, "sem"), _word(scope, "scope"))


def _one_way(sem: str | None, default: str, operation: str) -> str:
    if sem not in (None, "", default, "relaxed"):
        raise ValueError(f"sem of tl.{operation} must be '{default}' or 'relaxed', got {sem!r}")
    return sem or default


@method
def atomic_load(
    pointer: tensor, mask: Operand | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Reads each element atomically, and afresh. Where `mask` is false the result is zero.

    `sem` is `"acquire"` (the default) or `"relaxed"`, and `scope` is as for `atomic_add`.
    """
    order = _one_way(sem, "acquire", "atomic_load")
    return _semantics.atomic_load(pointer, mask, order, _word(scope, "scope"))


@method
def atomic_store(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> None:  # fmt: skip
    """Writes each element atomically, where `mask` is true.

    `sem` is `"release"` (the default) or `"relaxed"`, and `scope` is as for `atomic_add`.
    """
    _atomic("store", pointer, val, mask, _one_way(sem, "release", "atomic_store"), scope)


@method
def atomic_add(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> tensor:  # fmt: skip
    """Atomically adds `val` to memory, where `mask` is true. Gives the old values.

    `sem` is `"acq_rel"` (the default), `"acquire"`, `"release"` or `"relaxed"`, and `scope` is
    `"gpu"` (the default), `"cta"` or `"sys"`.
    """
    return _atomic("add", pointer, val, mask, sem, scope)


@method
def atomic_and(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> tensor:  # fmt: skip
    """Like `atomic_add`, but clears the bits of memory that `val` lacks."""
    return _atomic("and", pointer, val, mask, sem, scope)


@method
def atomic_or(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> tensor:  # fmt: skip
    """Like `atomic_add`, but sets the bits of memory that `val` has."""
    return _atomic("or", pointer, val, mask, sem, scope)


@method
def atomic_xor(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> tensor:  # fmt: skip
    """Like `atomic_add`, but flips the bits of memory that `val` has."""
    return _atomic("xor", pointer, val, mask, sem, scope)


@method
def atomic_max(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> tensor:  # fmt: skip
    """Like `atomic_add`, but raises memory to at least `val`."""
    return _atomic("max", pointer, val, mask, sem, scope)


@method
def atomic_min(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> tensor:  # fmt: skip
    """Like `atomic_add`, but lowers memory to at most `val`."""
    return _atomic("min", pointer, val, mask, sem, scope)


@method
def atomic_xchg(
    pointer: tensor, val: Operand, mask: Operand | None = None,
    sem: str | None = None, scope: str | None = None,
) -> tensor:  # fmt: skip
    """Like `atomic_add`, but replaces memory with `val`."""
    return _atomic("xchg", pointer, val, mask, sem, scope)


@method
def atomic_cas(
    pointer: tensor, cmp: Operand, val: Operand, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically stores `val` where memory holds the bits of `cmp`. Gives the old values."""
    return _semantics.compare_exchange(pointer, cmp, val, _word(sem, "sem"), _word(scope, "scope"))
