"""The memory that one launch may touch through each of its tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

from despina._device.tensors import Range

_UNBOUNDED = (0, 2**64 - 1)


class Reach(NamedTuple):
    """A range is empty if there is no such access. Pointers that are loaded count for nothing."""

    #: The number of the kernel parameter, of which a descriptor makes several.
    parameter: int
    #: The argument, or a descriptor's base.
    tensor: Any
    storage: Range
    #: What the whole grid may read, and write, within the storage.
    read: Range
    written: Range
    #: What it may read or write, even outside the storage. None if that has no known bound.
    bound: Range | None

    @staticmethod
    def of(parameter: int, tensor: Any, storage: Range, read: Range, written: Range) -> Reach:
        def within(accessed: Range) -> Range:
            begin, end = (min(max(address, storage[0]), storage[1]) for address in accessed)
            return begin, end

        begins, ends = zip(*[r for r in (read, written) if r[0] < r[1]] or [(0, 0)], strict=True)
        bound = None if _UNBOUNDED in (read, written) else (min(begins), max(ends))
        return Reach(parameter, tensor, storage, within(read), within(written), bound)

    def conflicts_with(self, other: Reach) -> bool:
        """Whether one of the two may be written where the other is read or written."""
        pairs = (
            (self.written, other.written),
            (self.written, other.read),
            (self.read, other.written),
        )
        return any(max(a[0], b[0]) < min(a[1], b[1]) for a, b in pairs)
