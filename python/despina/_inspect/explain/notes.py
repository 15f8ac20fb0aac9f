"""Puts the compiler's report and remarks into words, a note for each decision."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from despina._compile.remarks import Remark
from despina._inspect.explain.library_calls import LibraryCalls, is_step
from despina._inspect.explain.report import Op, Place, Report, Tile, byte_size
from despina._inspect.words import counted

_WIDEST_BYTES = 16
#: The fast paths whose success the note on an op already tells, with more detail.
_TOLD_BY_OPS = (
    "tma",
    "tma-stores",
    "consumer-tma",
    "producer-copies",
    "pipeline",
    "partial-vectors",
    "tcgen05",
    "wgmma",
    "mma",
)


class Note(NamedTuple):
    topic: str
    text: str
    is_declined: bool = False
    remedy: str = ""


def notes_by_place(
    report: Report | None, remarks: Iterable[Remark], calls: LibraryCalls
) -> dict[Place, list[Note]]:
    """Each note once, though unrolling, inlining and pipelining repeat a line's ops."""
    notes = defaultdict[Place, list[Note]](list)
    steps = defaultdict[tuple[Place, int], list[Op]](list)
    for op in report.ops if report else ():
        if is_step(op, calls):
            steps[op.place, op.details["column"]].append(op)
        elif report and (describe := _DESCRIBERS.get(op.name)):
            notes[op.place] += describe(op, report)
    for site, ops in steps.items():
        notes[site[0]].insert(0, _library_call(calls[site], ops))
    told = {place for place, here in notes.items() if here}
    for remark in remarks:
        note = Note(remark.fast_path, remark.message, remark.declined, remark.remedy)
        place = Place(remark.file, remark.line)
        is_repeated = remark.fast_path in _TOLD_BY_OPS and place in told
        is_repeated |= (place, remark.column) in calls
        # These are told as facts of the whole kernel.
        is_repeated |= remark.fast_path in ("persist", "even-rounds") or remark.id == "starts-early"
        if note.is_declined or not is_repeated:
            notes[place].append(note)
    return {place: list(_without_repeats(here)) for place, here in notes.items() if here}


def _without_repeats(notes: list[Note]) -> Iterator[Note]:
    """What was done comes first. One cause may stop several fast paths, and has one remedy."""
    remedies: set[str] = set()
    for note in sorted(dict.fromkeys(notes), key=lambda note: note.is_declined):
        yield note._replace(remedy="") if note.remedy in remedies else note
        remedies.add(note.remedy)


# Memory


def _access(op: Op, report: Report) -> Iterator[Note]:
    verb = "load" if op.name == "tile.load" else "store"
    if "vector" not in op.details:
        yield Note(verb, "a scalar")
        return
    tile = op.results[0] if verb == "load" else op.operands[1]
    yield Note(verb, f"{tile}, {_width(op, tile)}")
    yield from _why_narrow(op, tile, report)


def _async_copy(op: Op, report: Report) -> Iterator[Note]:
    stage = op.filled_ring
    assert stage
    who = "the producer warps" if op.in_producer else "the same warps"
    yield Note("load", f"{stage} by cp.async from {who}, {_width(op, stage)}, {_ring(stage)}")
    yield from _why_narrow(op, stage, report)


def _tma_load(op: Op, report: Report) -> Iterator[Note]:
    stage = op.filled_ring
    assert stage
    who = "the producer warp" if op.in_producer else "the same warps"
    who = "one thread" if report.is_by_hand else who
    yield Note("load", f"{stage} by TMA from {who}, {_ring(stage)}")


def _warp_store(op: Op, report: Report) -> Iterator[Note]:
    tile, stage = op.operands[:2]
    yield Note("store", f"{tile} by TMA from each warp, {_ring(stage)}")


def _ring(stage: Tile) -> str:
    return f"through {counted(stage.stages, 'stage')} of {byte_size(stage.stage_bytes)}"


def _width(op: Op, tile: Tile) -> str:
    vector = op.details["vector"]
    edge = ", in pieces where the mask ends within one" if vector["partial"] else ""
    if vector["length"] == 1:
        return "one element at a time"
    return f"in vectors of {vector['length']} ({vector['length'] * tile.element_bytes} bytes){edge}"


def _why_narrow(op: Op, tile: Tile, report: Report) -> Iterator[Note]:
    vector = op.details["vector"]
    # A thread that moves all it holds at once has nothing to gain.
    if vector["length"] * tile.element_bytes >= _WIDEST_BYTES or (
        vector["length"] >= op.operands[0].held
    ):
        return
    limit = vector.get("limit") if vector["length"] >= vector["allowed"] else "layout"
    names = ", ".join(f"`{report.parameters[number]}`" for number in vector.get("unaligned", ()))
    culprits = f", and these arguments in them are not multiples of 16: {names}" if names else ""
    reasons = {
        "layout": ("the tile has the layout that its other uses need", ""),
        "extent": ("the tile is no longer along its dense axis", ""),
        "lookup": ("each element's address depends on data", ""),
        "contiguity": (
            f"neighbouring addresses are not known to be consecutive{culprits}",
            "give one axis a stride of 1. For indices that are divided, promise their "
            "runs with tl.max_contiguous and tl.multiple_of",
        ),
        "alignment": (
            f"the addresses are not known to be aligned{culprits}",
            "pad the rows so that 16 divides each stride, or promise an offset's alignment with "
            "tl.multiple_of"
            if names
            else "",
        ),
        "mask": (
            "the mask may switch on and off within a vector",
            "mask with a bound such as `i < n`, and apply the rest with tl.where",
        ),
    }
    if limit in reasons:
        reason, remedy = reasons[limit]
        yield Note("vectors", f"no wider: {reason}", True, remedy)


def _atomic(op: Op, report: Report) -> Iterator[Note]:
    what = str(op.results[0]) if op.results else "a scalar"
    shared = "; other warps get the result through shared memory" if _scratch(op) else ""
    yield Note("atomic", what + shared)


def _shared_store(op: Op, report: Report) -> Iterator[Note]:
    yield Note("shared", f"{op.operands[0]} is written to shared memory {_transfer(op, 'st')}")
    yield from _conflicts(op)


def _shared_load(op: Op, report: Report) -> Iterator[Note]:
    if report.is_by_hand:  # otherwise the note on its user or its load tells of it
        yield Note("shared", f"{op.results[0]} is read from shared memory {_transfer(op, 'ld')}")
        yield from _conflicts(op)


def _transfer(op: Op, verb: str) -> str:
    transfer = op.details["transfer"]
    instruction = verb + ("matrix" if transfer["is_matrix"] else ".shared")
    clean = ", without bank conflicts" * (transfer["conflicts"] == 1)
    return f"by {instruction}, {byte_size(transfer['bytes'])} a thread at a time{clean}"


def _conflicts(op: Op) -> Iterator[Note]:
    if (ways := op.details["transfer"]["conflicts"]) > 1:
        remedy = "swizzle or pad the buffer, so that neighbouring lanes use different banks"
        yield Note("banks", f"{ways}-way bank conflicts", True, remedy)


def _tma_store(op: Op, report: Report) -> Iterator[Note]:
    yield Note("store", f"{op.operands[0]} from shared memory by TMA")


def _fork(op: Op, report: Report) -> Iterator[Note]:
    registers = op.details["registers"]
    for number, role in enumerate(op.details["roles"]):
        warps = (
            counted(op.details["warps"][number - 1], "more warp")
            if number
            else "the kernel's warps"
        )
        held = f", with {registers[number]} registers a thread" if registers else ""
        yield Note("role", f"`{role}` runs on {warps}{held}")


# Arithmetic on whole tiles


def _dot(op: Op, report: Report) -> Iterator[Note]:
    left, right, total = op.operands[:3]
    instruction = {"gpu.wgmma": "wgmma", "gpu.mma": "mma.sync"}.get(op.name, "scalar multiply-adds")
    homes = ["registers" if tile.layout else "shared memory" for tile in (left, right)]
    sources = homes[0] if homes[0] == homes[1] else f"{homes[0]} (left) and {homes[1]} (right)"
    registers = -(-total.element_bytes * total.held // 4)
    yield Note(
        "dot",
        f"{left} @ {right} by {instruction}, from {sources}; "
        f"the {total.element} result takes {counted(registers, 'register')} a thread",
    )


def _tensor_dot(op: Op, report: Report) -> Iterator[Note]:
    left, right, total = op.operands[:3]
    source = "shared memory" if left.ring is not None else "tensor memory (left) and shared memory"
    yield Note(
        "dot",
        f"{left} @ {right} by tcgen05.mma, from {source}; "
        f"the {total.element} result is in tensor memory",
    )


def _wgmma_wait(op: Op, report: Report) -> Iterator[Note]:
    if pending := op.attributes["pending"]:
        yield Note("dot", f"waits with {counted(pending, 'wgmma')} still in flight")


def _combine(op: Op, report: Report) -> Iterator[Note]:
    tile, axis = op.operands[0], op.attributes["axis"]
    assert tile.layout
    registers, lanes, warps = (tile.spread_along(axis, images) for images in tile.layout)
    steps = [
        f"{registers} elements in each thread" * (registers > 1),
        f"{lanes} lanes by shuffles" * (lanes > 1),
        f"{warps} warps through shared memory" * (warps > 1),
    ]
    how = ", then ".join(filter(None, steps)) or "nothing to combine"
    yield Note(op.name.removeprefix("tile."), f"{tile} along axis {axis}: {how}")


def _library_call(name: str, ops: list[Op]) -> Note:
    routes = Counter(map(_route, ops))
    steps = ", ".join(f"{count} {route}" for route, count in routes.items())
    return Note(name, f"its steps are {steps}")


def _route(op: Op) -> str:
    """The furthest that an op moves any element."""
    tile = op.operands[0]
    if _scratch(op):
        return "through shared memory"
    if tile.layout and op.name in ("tile.reduce", "tile.scan"):
        is_local = tile.spread_along(op.attributes["axis"], tile.layout.lanes) == 1
        return "in registers" if is_local else "by shuffles"
    return "by shuffles" if "gpu.shuffled" in op.attributes else "in registers"


def _through_scratch(op: Op, report: Report) -> Iterator[Note]:
    topic = op.name.removeprefix("tile.")
    route = (
        f"through {byte_size(_scratch(op))} of shared memory" if _scratch(op) else "in registers"
    )
    yield Note(topic, f"{op.operands[0]} {route}")


def _convert(op: Op, report: Report) -> Iterator[Note]:
    pieces = f" in {op.details['pieces']} pieces" if op.details["pieces"] > 1 else ""
    waits = "within each warp" if op.details["within_warps"] else "with barriers between warps"
    route = f"through {byte_size(_scratch(op))} of shared memory{pieces}, {waits}"
    if not _scratch(op):
        route = "in registers, within each warp"
    often = ", on every iteration of its loop" if is_in_inner_loop(op, report) else ""
    cost = (
        f"; about {counted(op.details['cycles'], 'cycle')} a warp" if op.details["cycles"] else ""
    )
    yield Note("layout", f"{op.results[0]} changes layout {route}{often}{cost}")


def _scratch(op: Op) -> int:
    return int(op.details.get("shared_bytes", 0))


def is_in_inner_loop(op: Op, report: Report) -> bool:
    """The loop with which a persistent kernel runs its programs is not the user's."""
    return op.loop is not None and "gpu.programs" not in report.ops[op.loop].attributes


_DESCRIBERS: dict[str, Callable[[Op, Report], Iterable[Note]]] = {
    "tile.load": _access,
    "tile.store": _access,
    "tile.atomic": _atomic,
    "tile.compare_exchange": _atomic,
    "tile.reduce": _combine,
    "tile.scan": _combine,
    "tile.slice": _through_scratch,
    "tile.gather": _through_scratch,
    "tile.histogram": _through_scratch,
    "gpu.async_copy": _async_copy,
    "gpu.tma_load": _tma_load,
    "gpu.tma_store": _tma_store,
    "gpu.shared_load": _shared_load,
    "gpu.warp_store": _warp_store,
    "gpu.shared_store": _shared_store,
    "gpu.fork": _fork,
    "gpu.wgmma": _dot,
    "gpu.mma": _dot,
    "gpu.tensor_mma": _tensor_dot,
    "gpu.fma_dot": _dot,
    "gpu.wgmma_wait": _wgmma_wait,
    "gpu.convert_layout": _convert,
}
