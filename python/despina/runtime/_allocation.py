"""Triton's hook for scratch memory."""

from __future__ import annotations

from collections.abc import Callable


def set_allocator(allocator: Callable[[int, int, int | None], object]) -> None:
    """Accepts `allocator(size, alignment, stream)`, and never calls it.

    Triton needs memory for the tensor descriptors that a kernel makes. Despina's launcher builds
    them on the host instead.
    """


class NullAllocator:
    """What a program passes to `set_allocator` to say that it has no memory to give."""

    def __call__(self, size: int, alignment: int, stream: int | None) -> object:
        raise RuntimeError("no allocator is set")
