"""Layouts in registers: which thread holds each element of a tile.

A layout is checked when a tile takes it, since a library may make layouts for other GPUs.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from despina.language._constexpr import constexpr_type, static_ints, unwrap
from despina.language._gluon import pictures
from despina.language._gluon.bits import (
    WARP_SIZE,
    Axes,
    Bases,
    Dealer,
    Images,
    Shape,
    Spread,
    is_power_of_2,
    powers_below,
    union,
)


def _plain(value: Any) -> Any:
    value = unwrap(value)
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    return value.__index__() if is_integer else value


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """A compile-time value, which two layouts share if they are spelled alike."""

    _is_primitive = True
    #: It never changes, and its `repr` is all that there is to it.
    _is_layout = True

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            object.__setattr__(self, each.name, _plain(getattr(self, each.name)))
        if getattr(self, "cga_layout", []) is None:
            object.__setattr__(self, "cga_layout", [])

    @functools.cached_property
    def _spelling(self) -> str:
        values = (f"{each.name}={getattr(self, each.name)!r}" for each in dataclasses.fields(self))
        return f"{type(self).__name__}({', '.join(values)})"

    def __repr__(self) -> str:
        return self._spelling

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, Layout) and self._spelling == other._spelling

    def __hash__(self) -> int:
        return hash(self._spelling)

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self)

    def mangle(self) -> str:
        return self._spelling

    def _require(self, holds: object, need: str) -> None:
        if not holds:
            raise ValueError(f"{self} needs {need}")

    def _require_order(self, order: Sequence[int]) -> None:
        self._require(sorted(order) == [*range(len(order))], "an order that names each axis once")

    def _require_bases(self, name: str, bases: Bases, rank: int) -> None:
        self._require(
            all(len(basis) == rank for basis in bases), f"{rank} coordinates in each of its {name}"
        )

    def _require_single_bits(self, name: str, bases: Bases, rank: int) -> None:
        self._require_bases(name, bases, rank)
        steps = [(axis, step) for basis in bases for axis, step in enumerate(basis) if step]
        self._require(
            len(set(steps)) == len(steps) == sum(map(any, bases))
            and all(is_power_of_2(step) for _, step in steps),
            f"each of its {name} to be zero, or a different power of two along one axis",
        )

    def _require_cga_layout(self, bases: Bases, rank: int) -> None:
        self._require_single_bits("cga_layout bases", bases, rank)
        for steps in zip(*bases, strict=True):
            self._require(is_power_of_2(sum(steps) + 1), "a cga_layout that leaves no gaps")


@dataclass(frozen=True, eq=False, repr=False)
class DistributedLayout(Layout):
    """A layout in registers."""

    @property
    def rank(self) -> int:
        raise ValueError(f"{self} has no rank until the compiler chooses it")

    def _deal(self, shape: Shape) -> Spread:
        raise ValueError(f"{self} is chosen by the compiler, and is not known here")

    def format_tensor_view(self, shape: Sequence[int]) -> str:
        """A picture of the tile, in which `T5:2` is register 2 of thread 5."""
        extents = static_ints(shape, "an extent")
        return pictures.holders(spread_of(self, extents), extents)

    def format_hardware_view(self, shape: Sequence[int]) -> str:
        """A line for each thread, with the coordinates of what its registers hold."""
        extents = static_ints(shape, "an extent")
        return pictures.registers(spread_of(self, extents), extents)


@functools.lru_cache(maxsize=4096)
def spread_of(layout: DistributedLayout, shape: Shape) -> Spread:
    if layout.rank != len(shape):
        sliced = "\nhelp: gl.SliceLayout(dim, layout) is that layout without its axis `dim`"
        raise ValueError(
            f"{layout} has rank {layout.rank}, so it does not fit a tile of shape {list(shape)}"
            + sliced * (layout.rank > len(shape))
        )
    return layout._deal(shape)


@dataclass(frozen=True, eq=False, repr=False)
class AutoLayout(DistributedLayout):
    """Leaves the choice to the compiler, which takes the layout of the tiles that it meets."""


@dataclass(frozen=True, eq=False, repr=False)
class CoalescedLayout(DistributedLayout):
    """Leaves the choice to the compiler, which takes the one that suits the loads and stores."""


@dataclass(frozen=True, eq=False, repr=False)
class BlockedLayout(DistributedLayout):
    """Each thread holds a block of elements, each warp a block of threads, and so on.

    `order` lists the axes from the one along which neighbours are dealt out first. The pattern
    repeats to cover a larger tile, and holds copies of a smaller one.
    """

    size_per_thread: list[int]
    threads_per_warp: list[int]
    warps_per_cta: list[int]
    order: list[int]
    cga_layout: list[list[int]] = field(default_factory=list)

    @property
    def rank(self) -> int:
        return len(self.order)

    def _check(self) -> None:
        self._require_order(self.order)
        self._require_cga_layout(self.cga_layout, self.rank)
        for counts in (self.size_per_thread, self.threads_per_warp, self.warps_per_cta):
            self._require(
                len(counts) == self.rank and all(map(is_power_of_2, counts)),
                f"a power of two for each of its {self.rank} axes, got {counts}",
            )
        self._require(
            math.prod(self.threads_per_warp) == WARP_SIZE,
            f"threads_per_warp to multiply to {WARP_SIZE}",
        )

    def _deal(self, shape: Shape) -> Spread:
        self._check()
        dealer = Dealer(shape, self.cga_layout)
        registers, lanes, warps = (
            dealer.take_each(self.order, counts)
            for counts in (self.size_per_thread, self.threads_per_warp, self.warps_per_cta)
        )
        return Spread(registers + dealer.take_rest(self.order), lanes, warps, dealer.blocks)


@dataclass(frozen=True, eq=False, repr=False)
class SliceLayout(DistributedLayout):
    """`parent` without its axis `dim`: what a reduction gives, and what `[:, None]` undoes."""

    dim: int
    parent: DistributedLayout

    @property
    def rank(self) -> int:
        return self.parent.rank - 1

    @property
    def cga_layout(self) -> list[list[int]]:
        bases = getattr(self.parent, "cga_layout", [])
        return [basis[: self.dim] + basis[self.dim + 1 :] for basis in bases]

    def _deal(self, shape: Shape) -> Spread:
        self._require(0 <= self.dim <= len(shape), f"a dim from 0 to {len(shape)}")
        whole = spread_of(self.parent, (*shape[: self.dim], 1, *shape[self.dim :]))
        return whole._replace(registers=tuple(filter(None, whole.registers)))


def _single_bits(bases: Bases) -> list[list[int]]:
    """The compiler's layouts have one bit in each basis, so a swizzled one keeps its highest that
    no other needs. That changes which thread holds an element, and never a value.
    """
    bits = [
        [
            (axis, bit)
            for axis, step in enumerate(basis)
            for bit in powers_below(2 * step)
            if step & bit
        ]
        for basis in bases
    ]
    kept, taken = [[0] * len(basis) for basis in bases], set()
    for number in sorted(range(len(bases)), key=lambda number: len(bits[number])):
        if free := [each for each in bits[number] if each not in taken]:
            axis, kept[number][axis] = free[-1]
            taken.add(free[-1])
    return kept


@dataclass(frozen=True, eq=False, repr=False)
class DistributedLinearLayout(DistributedLayout):
    """Any layout: for each bit of a register, lane, warp and block, the coordinates it adds."""

    reg_bases: list[list[int]]
    lane_bases: list[list[int]]
    warp_bases: list[list[int]]
    block_bases: list[list[int]]
    shape: list[int]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @staticmethod
    def _of(spread: Spread, shape: Shape) -> DistributedLinearLayout:
        axes = Axes(shape)
        registers, lanes, warps, blocks = ([*map(axes.coordinates, part)] for part in spread)
        return DistributedLinearLayout(registers, lanes, warps, blocks, list(shape))

    def _deal(self, shape: Shape) -> Spread:
        parts = self.reg_bases, self.lane_bases, self.warp_bases, self.block_bases
        self._require_bases("bases", [basis for part in parts for basis in part], self.rank)
        self._require(1 << len(self.lane_bases) == WARP_SIZE, "5 lane_bases")
        axes = Axes(shape)
        single = iter(_single_bits([basis for part in parts for basis in part]))
        spread = Spread(*(tuple(axes.number(next(single)) for _ in part) for part in parts))
        rest = (bit for bit in powers_below(axes.size) if not bit & union(sum(spread, ())))
        return spread._replace(registers=(*spread.registers, *rest))


@dataclass(frozen=True, eq=False, repr=False)
class NVMMADistributedLayout(DistributedLayout):
    """The accumulator of `mma_v2`, for `version` [2, 0], or of `warpgroup_mma`, for [3, 0]."""

    version: list[int]
    warps_per_cta: list[int]
    instr_shape: list[int]
    cga_layout: list[list[int]] = field(default_factory=list)

    @property
    def rank(self) -> int:
        return len(self.warps_per_cta)

    def _warp_order(self) -> list[int]:
        """A warpgroup's four warps lie down the rows."""
        self._require(self.version[:1] in ([2], [3]), "a version of [2, 0] or [3, 0]")
        self._require(
            self.rank in (2, 3) and all(map(is_power_of_2, self.warps_per_cta)),
            "a power of two of warps along each of 2 or 3 axes",
        )
        self._require_cga_layout(self.cga_layout, self.rank)
        n, m, *batch = reversed(range(self.rank))
        return [m, n, *batch] if self.version[0] == 3 else [n, m, *batch]

    def _deal(self, shape: Shape) -> Spread:
        order = self._warp_order()
        m, n = self.rank - 2, self.rank - 1
        dealer = Dealer(shape, self.cga_layout)
        registers = dealer.take(n, 2)
        lanes = dealer.take(n, 4) + dealer.take(m, 8)
        registers += dealer.take(m, 2)
        if self.version[0] == 3:
            columns = self.instr_shape[1] if len(self.instr_shape) == 3 else 0
            self._require(
                is_power_of_2(columns // 8) and columns <= 256,
                "an instr_shape of [16, n, k], where n is a power of two from 8 to 256",
            )
            registers += dealer.take(n, columns // 8)
        warps = dealer.take_each(order, self.warps_per_cta)
        registers += dealer.take_rest(range(n, -1, -1))
        return Spread(registers, lanes, warps, dealer.blocks)


@dataclass(frozen=True, eq=False, repr=False)
class DotOperandLayout(DistributedLayout):
    """Operand 0 or 1 of a product whose accumulator has the layout `parent`.

    A thread holds `k_width` neighbours along K; for a blocked parent, it holds all of K.
    """

    operand_index: int
    parent: DistributedLayout
    k_width: int

    @property
    def rank(self) -> int:
        return self.parent.rank

    @property
    def _k_axis(self) -> int:
        return self.rank - 1 - self.operand_index

    @property
    def cga_layout(self) -> list[list[int]]:
        return [
            [step * (axis != self._k_axis) for axis, step in enumerate(basis)]
            for basis in getattr(self.parent, "cga_layout", [])
        ]

    def _deal(self, shape: Shape) -> Spread:
        self._require(self.operand_index in (0, 1) and self.rank >= 2, "an operand_index of 0 or 1")
        parent, k = self.parent, self._k_axis
        dealer = Dealer(shape, self.cga_layout)

        def along_others(order: Sequence[int], counts: Sequence[int]) -> Images:
            """Threads that differ along the accumulator's other axis need the same elements."""
            copies = (0,) * len(powers_below(counts[k]))
            return sum(
                (copies if axis == k else dealer.take(axis, counts[axis]) for axis in order), ()
            )

        if isinstance(parent, BlockedLayout):
            parent._check()
            registers = dealer.take_each(
                parent.order,
                [*parent.size_per_thread[:k], shape[k], *parent.size_per_thread[k + 1 :]],
            )
            lanes = along_others(parent.order, parent.threads_per_warp)
            warps = along_others(parent.order, parent.warps_per_cta)
            return Spread(registers + dealer.take_rest(parent.order), lanes, warps, dealer.blocks)
        if not isinstance(parent, NVMMADistributedLayout):
            raise ValueError(f"{self} needs a BlockedLayout or an NVMMADistributedLayout as parent")
        self._require(is_power_of_2(self.k_width), "a k_width that is a power of two")
        outer = 2 * self.rank - 3 - k
        registers = dealer.take(k, self.k_width)
        lanes = dealer.take(k, 4) + dealer.take(outer, 8)
        registers += dealer.take(outer, 2 - self.operand_index) + dealer.take(k, 2)
        warps = along_others(parent._warp_order(), parent.warps_per_cta)
        registers += dealer.take_rest([k, outer, *range(self.rank - 2)])
        return Spread(registers, lanes, warps, dealer.blocks)


def bases_per_dim(bases: Bases, rank: int, skip_broadcast: bool = True) -> list[int]:
    """How many places the bases give along each axis.

    Without `skip_broadcast`, a zero basis counts for the axis of the one before it.
    """
    counts, axis = [1] * rank, 0
    for basis in bases:
        axis = next((each for each, step in enumerate(basis) if step), axis)
        counts[axis] *= 2 if any(basis) or not skip_broadcast else 1
    return counts


def warps_per_cta(layout: Any, shape: Sequence[int]) -> list[int]:
    """The warps along each axis of the layout that `layout` was made from."""
    while hasattr(layout, "parent"):
        layout = layout.parent
    if isinstance(layout, DistributedLinearLayout):
        return bases_per_dim(layout.warp_bases, len(shape))
    return list(layout.warps_per_cta)
