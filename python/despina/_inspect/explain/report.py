"""Reads the compiler's report on a GPU kernel. csrc/gpu/report/Report.h gives its format."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, NamedTuple


class Place(NamedTuple):
    file: str
    line: int


class Layout(NamedTuple):
    """The element whose number is the XOR of these, over the set bits of each index."""

    registers: tuple[int, ...]
    lanes: tuple[int, ...]
    warps: tuple[int, ...]


class Tile(NamedTuple):
    """In registers it has a layout. In shared memory it is one of the `stages` of a `ring`."""

    shape: tuple[int, ...]
    element: str
    element_bytes: int
    layout: Layout | None
    #: What the listing calls that layout.
    layout_name: str
    #: How many elements a thread holds.
    held: int
    ring: int | None
    stages: int
    stage_bytes: int

    def __str__(self) -> str:
        element = "pointer" if self.element.startswith("!") else self.element
        return f"{element}[{', '.join(map(str, self.shape))}]"

    @property
    def axis_bits(self) -> list[int]:
        return [(extent - 1).bit_length() for extent in self.shape]

    def spread_along(self, axis: int, images: tuple[int, ...]) -> int:
        """How many registers, lanes or warps, as `images` gives them, share out one axis."""
        low = sum(self.axis_bits[axis + 1 :])
        high = low + self.axis_bits[axis]
        return 1 << sum(low < image.bit_length() <= high for image in images)


@dataclass(frozen=True)
class Op:
    number: int
    name: str
    place: Place
    #: The number of the innermost loop around it.
    loop: int | None
    in_producer: bool
    #: The operands and results that are tiles.
    operands: list[Tile]
    results: list[Tile]
    attributes: dict[str, int]
    #: The whole entry, with the fields that only some ops have.
    details: dict[str, Any]

    @property
    def filled_ring(self) -> Tile | None:
        """The stage that it starts to fill, if it is a TMA load or an asynchronous copy."""
        if self.name not in ("gpu.tma_load", "gpu.async_copy"):
            return None
        return next(tile for tile in self.operands if tile.ring is not None)


class Report(NamedTuple):
    #: The name of each kernel parameter.
    parameters: list[str]
    ops: list[Op]
    #: For each listing, the place of each of its lines, counted from 1, that has one.
    lines: dict[str, dict[int, Place]]
    #: Whether the kernel is written in Gluon.
    is_by_hand: bool

    @classmethod
    def parse(cls, text: str, parameters: list[str]) -> Report:
        whole = json.loads(text)
        places = [Place(*place) for place in whole["places"]]
        lines = {
            stage: {line: places[place] for line, place in pairs}
            for stage, pairs in whole["lines"].items()
        }
        ops = [_op(number, entry, places) for number, entry in enumerate(whole["ops"])]
        return cls(parameters, ops, lines, whole["by_hand"])

    def named(self, *names: str) -> list[Op]:
        return [op for op in self.ops if op.name in names]


def _op(number: int, entry: dict[str, Any], places: list[Place]) -> Op:
    return Op(
        number,
        entry["name"],
        places[entry["place"]],
        entry.get("loop"),
        entry["in_producer"],
        [_tile(value) for value in entry["operands"] if value],
        [_tile(value) for value in entry["results"] if value],
        entry["attributes"],
        entry,
    )


def _tile(value: dict[str, Any]) -> Tile:
    maps = value.get("layout")
    return Tile(
        tuple(value["shape"]),
        value["element"],
        value["element_bytes"],
        Layout(*(tuple(maps[name]) for name in Layout._fields)) if maps else None,
        value.get("layout_name", ""),
        value.get("held", 0),
        value.get("ring"),
        value.get("stages", 0),
        value.get("stage_bytes", 0),
    )


def byte_size(count: int) -> str:
    if count < 1024:
        return f"{count} byte{'s' * (count != 1)}"
    return f"{count / 1024:.1f} KiB".replace(".0 ", " ")
