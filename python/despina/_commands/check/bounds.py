"""The addresses that a kernel may touch through one tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

from despina._compile.reach import Reach
from despina._device.tensors import span, tensors_in

#: No storage is this large, unless its extent is not known.
_BOUNDLESS = 2**62


class Bounds(NamedTuple):
    #: Its first byte, counted from the tensor's pointer, and the bytes from there to its end.
    start: int
    size: int
    #: Where a view has gaps, from the outermost axis in: a period, and its bytes before the gap.
    levels: tuple[tuple[int, int], ...] = ()
    #: The shape and strides, if these are a view's bounds and not its storage's.
    view: tuple[tuple[int, ...], tuple[int, ...]] | None = None

    def contains(self, reach: Reach, pointer: int) -> bool:
        """Whether the launcher's own analysis proves every access to be within them."""
        if reach.bound is None:
            return False
        begin, end = (address - pointer - self.start for address in reach.bound)
        return begin >= end or (not self.levels and begin >= 0 and end <= self.size)

    def arguments(self, pointer: int) -> list[int]:
        return [pointer + self.start, self.size, *(n for level in self.levels for n in level)]

    def describe(self, element_bytes: int) -> str:
        if self.view:
            return "which is outside its view of shape {} and strides {}".format(*self.view)
        if not self.size:
            return "which has no elements"
        first, end = self.start // element_bytes, (self.start + self.size) // element_bytes
        return f"whose storage holds offsets {first} to {end - 1}"


def bounds_of(reach: Reach, is_strict: bool) -> tuple[int, Bounds | None]:
    """The tensor's pointer, and its bounds unless they are unknown."""
    (tensor,) = tensors_in([reach.tensor])
    pointer = tensor.data_ptr()
    begin, end = span(tensor) if is_strict else reach.storage
    if end - begin > _BOUNDLESS:
        return pointer, None
    if not is_strict:
        return pointer, Bounds(begin - pointer, end - begin)
    view = tuple(tensor.shape), tuple(tensor.stride())
    return pointer, Bounds(begin - pointer, end - begin, _gaps(tensor), view)


def _gaps(tensor: Any) -> tuple[tuple[int, int], ...]:
    size = covered = tensor.element_size()
    axes = zip(tensor.stride(), tensor.shape, strict=True)
    levels: list[tuple[int, int]] = []
    for step, extent in sorted((abs(s) * size, n) for s, n in axes if s and n > 1):
        if step > covered or (step == covered and levels):
            levels.insert(0, (step, covered))
        else:  # axes that interleave leave gaps of no one period, so none within them is checked
            levels.clear()
        covered += (extent - 1) * step
    return tuple(levels)
