"""Triton's hook for scratch memory."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

Allocator = Callable[[int, int, int | None], object]


class NullAllocator:
    """What a program passes to `set_allocator` to say that it has no memory to give."""

    def __call__(self, size: int, alignment: int, stream: int | None) -> object:
        raise RuntimeError("no allocator is set")


_NONE = NullAllocator()
#: Libraries look here before they set their own.
_allocator: ContextVar[Allocator] = ContextVar("despina_allocator", default=_NONE)


def set_allocator(allocator: Allocator) -> None:
    """Accepts `allocator(size, alignment, stream)`, and never calls it.

    Triton needs memory for the tensor descriptors that a kernel makes. Despina's launcher builds
    them on the host instead.
    """
    _allocator.set(allocator)
