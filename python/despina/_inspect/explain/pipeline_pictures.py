"""Draws a loop's pipeline, and the map of shared memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from despina._inspect.explain.markup import Markup, tag
from despina._inspect.explain.notes import is_in_inner_loop
from despina._inspect.explain.report import Op, Place, Report, byte_size
from despina._inspect.words import counted

_COLOURS = 8
_WIDTH, _LABELS, _ROW, _GAP = 1040, 330, 28, 5
_TRIPS_SHOWN = 4
_INSTRUCTIONS = {
    "gpu.tensor_mma": "tcgen05.mma",
    "gpu.wgmma": "wgmma",
    "gpu.mma": "mma.sync",
    "gpu.fma_dot": "multiply-adds",
}
_AREAS = {"gpu.convert_layout": "a change of layout", "tile.reduce": "a reduction"}

#: Gives the value of `data-place` that links an element to a line of the source.
Linker = Callable[[Place], str | None]


def pipelines(report: Report, link: Linker) -> Iterator[Markup]:
    """One picture for each loop whose tiles arrive through rings."""
    fills = defaultdict[Place, dict[tuple[Place, int | None], Op]](dict)
    for op in report.ops:
        if (stage := op.filled_ring) and op.loop is not None and is_in_inner_loop(op, report):
            # The producer has its own copy of a loop, from the same line.
            fills[report.ops[op.loop].place].setdefault((op.place, stage.ring), op)
    for loop, ops in fills.items():
        products = {
            (op.place, str(op.operands[2])): op
            for op in report.named(*_INSTRUCTIONS)
            if op.loop is not None and report.ops[op.loop].place == loop
        }
        yield _pipeline(loop, list(ops.values()), list(products.values()), link)


def _pipeline(loop: Place, fills: list[Op], products: list[Op], link: Linker) -> Markup:
    stages = max(stage.stages for op in fills if (stage := op.filled_ring))
    steps = stages - 1 + _TRIPS_SHOWN
    step_width = (_WIDTH - _LABELS) / steps

    def row(number: int, label: str, place: Place, first: int, ring: int, verb: str) -> Markup:
        top = number * (_ROW + _GAP)
        shapes = [tag("text", label, class_="label", x=0, y=top + _ROW / 2)]
        for trip in range(steps - first):
            left = _LABELS + (first + trip) * step_width
            box = {"x": left, "y": top, "width": step_width - _GAP, "height": _ROW, "rx": 5}
            hint = tag("title", f"iteration {trip}, in stage {trip % ring}")
            shapes.append(tag("rect", hint, class_=f"c{trip % ring % _COLOURS}", **box))
            middle = left + (step_width - _GAP) / 2
            shapes.append(tag("text", f"{verb} {trip}", x=middle, y=top + _ROW / 2))
        return tag("g", shapes, data_place=link(place))

    rows: list[Markup] = []
    for op in fills:
        stage = op.filled_ring
        assert stage
        how = "TMA" if op.name == "gpu.tma_load" else "cp.async"
        label = f"{'Producer: ' * op.in_producer}{how} {stage}, line {op.place.line}"
        rows.append(row(len(rows), label, op.place, stages - stage.stages, stage.stages, "load"))
    has_producer = any(op.in_producer for op in fills)
    uses = [(f"{_INSTRUCTIONS[op.name]} {op.operands[2]}", op.place) for op in products]
    for what, place in uses or [("the loop's body", loop)]:
        label = f"{'Consumers: ' * has_producer}{what}, line {place.line}"
        rows.append(row(len(rows), label, place, stages - 1, stages, "use"))

    caption = (
        f"The loop at line {loop.line} has {counted(stages, 'stage')}, each in its own colour. "
        f"Loads run {'up to ' * has_producer}{counted(stages - 1, 'iteration')} ahead of use. "
        "From left to right is the order of events, not a measured time."
    )
    return _figure(rows, len(rows) * (_ROW + _GAP) - _GAP, caption)


def shared_memory(report: Report, total: int, link: Linker) -> Markup:
    """A bar for each area at its offset, but for the few bytes of mbarriers."""
    # Rings that are filled together are all made at the first one's line.
    fillers = {tile.ring: op.place for op in report.ops if (tile := op.filled_ring)}
    areas = {
        (
            op.details["shared_offset"],
            op.details["shared_bytes"],
            op.name,
            fillers.get(op.number, op.place),
        ): op
        for op in report.ops
        if "shared_bytes" in op.details and (op.results or op.name != "gpu.alloc")
    }
    scale, height = (_WIDTH - _LABELS - 2) / total, _ROW * 2 // 3
    rows = []
    for number, ((offset, size, name, place), op) in enumerate(sorted(areas.items())):
        top = number * (height + _GAP)
        stages = op.results[0].stages if name == "gpu.alloc" else 1
        what = _AREAS.get(name) or name.rpartition(".")[2]
        if name == "gpu.alloc":
            what = f"{stages} of {op.results[0]}"
        label = f"{byte_size(size)}: {what}, line {place.line}"
        track = {"x": _LABELS, "y": top, "width": _WIDTH - _LABELS, "height": height, "rx": 3}
        shapes = [
            tag("text", label, class_="label", x=0, y=top + height / 2),
            tag("rect", class_="track", **track),
        ]
        for stage in range(stages):
            start = offset + stage * size // stages
            box = {**track, "x": _LABELS + start * scale, "width": max(size / stages * scale, 3)}
            hint = tag("title", f"{size // stages} bytes from offset {start}")
            shapes.append(tag("rect", hint, class_=f"cell c{stage % _COLOURS}", **box))
        rows.append(tag("g", shapes, data_place=link(place)))
    caption = f"Offsets from 0 to {byte_size(total)}. Areas that overlap are never in use at once."
    return _figure(rows, len(rows) * (height + _GAP) - _GAP, caption)


def _figure(rows: list[Markup], height: int, caption: str) -> Markup:
    box = f"0 0 {_WIDTH} {height}"
    picture = tag("svg", rows, class_="wide", viewBox=box, role="img", aria_label=caption)
    return tag("figure", picture, tag("figcaption", caption), class_="card")
