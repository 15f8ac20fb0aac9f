"""Triton's hook for scratch memory."""

from __future__ import annotations

from collections.abc import Callable


def set_allocator(allocator: Callable[[int, int, int | None], object]) -> None:
    """Accepts `allocator(size, alignment, stream)`, and never calls it.

    Triton needs memory for the tensor descriptors that a kernel makes. Despina's launcher builds
    them on the host instead.
    """
