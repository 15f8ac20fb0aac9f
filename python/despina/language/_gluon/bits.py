"""The numbers behind layouts. `LinearMap.h` explains them.

A tile's elements are numbered in row-major order, so each bit of a number belongs to one axis. A
layout says which of those bits each bit of a register, lane, warp or block stands for.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Shape = tuple[int, ...]
Images = tuple[int, ...]
#: For each bit, the coordinates that it stands for.
Bases = Sequence[Sequence[int]]

WARP_SIZE = 32


def is_power_of_2(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def powers_below(end: int) -> list[int]:
    """1, 2, 4, ... up to, but not including, `end`."""
    return [1 << bit for bit in range((end - 1).bit_length())]


def union(images: Iterable[int]) -> int:
    return functools.reduce(operator.or_, images, 0)


def apply(images: Sequence[int], number: int) -> int:
    chosen = (image for bit, image in enumerate(images) if number >> bit & 1)
    return functools.reduce(operator.xor, chosen, 0)


def invert(images: Sequence[int]) -> dict[int, int] | None:
    """For each bit that the images set, the input that gives it. None unless there is just one."""
    rows: dict[int, tuple[int, int]] = {}
    for bit, image in enumerate(images):
        source = 1 << bit
        while image and (top := image.bit_length()) in rows:
            image, source = image ^ rows[top][0], source ^ rows[top][1]
        if not image:
            return None
        rows[top] = image, source
    inverse: dict[int, int] = {}
    for top, (image, source) in sorted(rows.items()):
        for lower in powers_below(1 << top - 1):
            if image & lower and lower not in inverse:
                return None
            source ^= inverse[lower] if image & lower else 0
        inverse[1 << top - 1] = source
    return inverse


def without_bits(number: int, dropped: int) -> int:
    """`number`, with the bits that are left moved down."""
    kept = [bit for bit in powers_below(number + 1) if not bit & dropped]
    return sum(1 << place for place, bit in enumerate(kept) if number & bit)


class Axes:
    """Which bits of an element's number belong to each axis."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.extents = [1 << (extent - 1).bit_length() for extent in shape]
        self.steps = [
            functools.reduce(operator.mul, self.extents[axis + 1 :], 1)
            for axis in range(len(shape))
        ]
        self.size = functools.reduce(operator.mul, self.extents, 1)

    def at(self, axis: int, coordinate: int) -> int:
        """A coordinate past the extent wraps, so a layout that is too large holds copies."""
        return coordinate % self.extents[axis] * self.steps[axis]

    def mask(self, axis: int) -> int:
        return self.at(axis, -1)

    def number(self, coordinates: Sequence[int]) -> int:
        return sum(self.at(axis, each) for axis, each in enumerate(coordinates))

    def coordinates(self, number: int) -> list[int]:
        return [
            number // step % extent for step, extent in zip(self.steps, self.extents, strict=True)
        ]

    def permuted(self, order: Sequence[int]) -> Images:
        """From an element to its number in the tile whose axis `i` is this one's `order[i]`."""
        other = Axes([self.extents[axis] for axis in order])
        places = (self.coordinates(bit) for bit in powers_below(self.size))
        return tuple(other.number([place[axis] for axis in order]) for place in places)


def shape_per_block(shape: Sequence[int], cga_layout: Bases) -> Shape:
    return tuple(
        max(extent >> sum(basis[axis] != 0 for basis in cga_layout), 1)
        for axis, extent in enumerate(shape)
    )


def block_images(shape: Sequence[int], cga_layout: Bases) -> Images:
    """The bases of a `cga_layout` count in what one block holds."""
    axes, own = Axes(shape), shape_per_block(shape, cga_layout)
    return tuple(
        axes.number([count * extent for count, extent in zip(basis, own, strict=True)])
        for basis in cga_layout
    )


class Spread(NamedTuple):
    """A layout in registers, for a tile of one shape."""

    registers: Images
    lanes: Images
    warps: Images
    blocks: Images

    @property
    def threads(self) -> tuple[Images, ...]:
        """What tells layouts apart. The order of a thread's registers does not."""
        return self.lanes, self.warps, self.blocks

    def through(self, images: Sequence[int]) -> Spread:
        return Spread(*(tuple(apply(images, each) for each in part) for part in self))

    def with_blocks(self, blocks: Images) -> Spread:
        """The nearest layout in which the blocks hold those bits."""
        taken = union(blocks)
        lanes, warps = (tuple(bit & ~taken for bit in part) for part in (self.lanes, self.warps))
        return Spread((), lanes, warps, blocks)

    def text(self, shape: Shape) -> str:
        """As the IR has it, where a cluster's blocks count as warps until it is split."""
        taken = union(self.lanes + self.warps + self.blocks)
        registers = [bit for bit in powers_below(Axes(shape).size) if not bit & taken]
        warps = [*self.warps, *self.blocks]
        return f"#gpu.layout<registers {registers} lanes {list(self.lanes)} warps {warps}>"


class Dealer:
    """Hands out the bits of what one block holds of a tile, lowest first along each axis."""

    def __init__(self, shape: Shape, cga_layout: Bases) -> None:
        self.blocks = block_images(shape, cga_layout)
        self._axes = Axes(shape)
        self._limits = shape_per_block(self._axes.extents, cga_layout)
        self._dealt = [1] * len(shape)

    def take(self, axis: int, count: int) -> Images:
        """The bits for `count` more places along `axis`; zeros once the tile runs out."""
        first, self._dealt[axis] = self._dealt[axis], self._dealt[axis] * count
        steps = (first * step for step in powers_below(count))
        return tuple(self._axes.at(axis, step) * (step < self._limits[axis]) for step in steps)

    def take_each(self, order: Sequence[int], counts: Sequence[int]) -> Images:
        return sum((self.take(axis, counts[axis]) for axis in order), ())

    def take_rest(self, order: Sequence[int]) -> Images:
        left = [
            max(limit // dealt, 1) for limit, dealt in zip(self._limits, self._dealt, strict=True)
        ]
        return self.take_each(order, left)


class Arrangement(NamedTuple):
    """A layout in shared memory, for a tile of one shape. `Placement.h` explains the last three."""

    #: From an element to its place. The bits that blocks stand for have none.
    offsets: Images
    skew: int = 0
    padding: tuple[tuple[int, int], ...] = ()
    blocks: Images = ()

    def padded(self, offset: int) -> int:
        return offset + sum(offset // interval * unused for interval, unused in self.padding)

    @property
    def span(self) -> int:
        """The elements from its start to its end."""
        return self.padded(union(self.offsets)) + 1

    def in_one_block(self) -> Arrangement:
        return self._replace(offsets=tuple(filter(None, self.offsets)), blocks=())

    def text(self) -> str:
        padding = "".join(f" padding [{interval}, {unused}]" for interval, unused in self.padding)
        blocks = f" blocks {list(self.blocks)}" if self.blocks else ""
        return f"offsets {list(self.offsets)} skew {self.skew}{padding}{blocks}"
