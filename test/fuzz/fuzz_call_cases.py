"""Generated calls of a small kernel, and what each must do to memory, worked out with NumPy.

The kernel moves a matrix from one place to another, several times. All its ways of writing an
address name the same elements, so the expected result owes nothing to Despina.
"""

import dataclasses
import random
from typing import NamedTuple

import numpy as np

#: The tiles' rows, for each config.
BLOCKS = (4, 8)
SMALL_ARENA = 1 << 14
#: A large tensor starts this far into its arena, so that an offset that wraps lands in memory.
LARGE_START = 2**31 + 2**12
LARGE_ARENA = LARGE_START + 2**32

_TILE = "t * @_advance + r * @_pitch + c * @_step"
#: Tiles of pointers, where `@` is the parameter. `block` is a block pointer.
ADDRESSES = {
    "plain": f"@ + ({_TILE})",
    "carried": "@_tile",
    "block": "tl.make_block_ptr(@ + t * @_advance, (rows, columns), (@_pitch, @_step), "
    "(tl.program_id(0) * BLOCK, 0), (BLOCK, 32), (1, 0))",
    "cast": "@ + t * @_advance + (r * @_pitch).to(tl.int64) + c * @_step",
    "divided": "@ + t * @_advance + flat // columns * @_pitch + flat % columns * @_step",
    "shifted": "@ + t * @_advance + (r * (@_pitch >> 1) << 1) + r * (@_pitch & 1) + c * @_step",
    "indexed": "@ + t * @_advance + tl.load(table + r, r < rows, 0) * @_pitch + c * @_step",
    "loaded": f"tl.load(table + 63).to(@.dtype) + ({_TILE})",
}
#: With these, views that the kernel keeps apart must keep their fast code.
BOUNDED = ("plain", "carried", "block", "cast", "divided")


class Constant(NamedTuple):
    """A way for the kernel to read a factor of 2, and the statement that makes that 3."""

    definition: str
    use: str
    change: str


_REBIND = "GAIN = tl.constexpr(3)"
CONSTANTS = {
    "global": Constant("GAIN = tl.constexpr(2)", "x * GAIN", _REBIND),
    "helper": Constant(
        "GAIN = tl.constexpr(2)\n@jit\ndef scaled(x):\n    return x * GAIN", "scaled(x)", _REBIND
    ),
    "constexpr function": Constant(
        "GAIN = 2\n@constexpr_function\ndef gain():\n    return GAIN", "x * gain()", "GAIN = 3"
    ),
    "lambda": Constant(
        "GAIN = 2\ninner = lambda: GAIN\n@constexpr_function\ndef gain():\n    return inner()",
        "x * gain()",
        "GAIN = 3",
    ),
    "class": Constant(
        "class Settings:\n    GAIN = tl.constexpr(2)", "x * Settings.GAIN", f"Settings.{_REBIND}"
    ),
    "module": Constant(
        "settings = ModuleType('settings')\nsettings.GAIN = tl.constexpr(2)",
        "x * settings.GAIN",
        f"settings.{_REBIND}",
    ),
    "dictionary": Constant(
        "GAINS = {'x': 2}\n@constexpr_function\ndef gain():\n    return GAINS['x']",
        "x * gain()",
        "GAINS['x'] = 3",
    ),
    "event": Constant(
        "import threading\nMORE = threading.Event()\ngain = lambda: 2 + MORE.is_set()",
        "x * gain()",
        "MORE.set()",
    ),
    "tensor's data": Constant(
        "import torch\nGAIN = torch.tensor(2)\nscaled = lambda x: x * int(GAIN)",
        "scaled(x)",
        "GAIN.data.add_(1)",
    ),
}

_KERNEL = """\
{definition}

@jit({options})
def kernel(
    source, target, table, rows, columns, steps, source_advance, source_pitch, source_step,
    target_advance, target_pitch, target_step, BLOCK: tl.constexpr
):
    r = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    c = tl.arange(0, 32)[None, :]
    flat, inside = r * columns + c, (r < rows) & (c < columns)
    source_tile = source + (r * source_pitch + c * source_step)
    target_tile = target + (r * target_pitch + c * target_step)
    for t in range(steps):
        x = {load}
        tl.store({pointers}, ({use} + {old}).to(x.dtype), {limit})
        source_tile += source_advance
        target_tile += target_advance
"""


#: Most cases are not compiled apart for their sizes, so that they share code and cost little.
_UNSPECIALIZED = (
    "do_not_specialize=(3, 4, 5, 6, 7, 9, 10), do_not_specialize_on_alignment=(0, 1, 2, 8, 11)"
)


class Place(NamedTuple):
    """Element (t, r, c) is at `start + t * advance + r * pitch + c * step` of the arena."""

    start: int
    advance: int
    pitch: int
    step: int
    address: str
    #: What the kernel is given: the first "element" or "row", the "whole", or the arena's "rest".
    view: str


@dataclasses.dataclass(frozen=True)
class Case:
    seed: int
    shape: tuple
    source: Place
    target: Place
    #: Whether the two have "one" storage, "two", or one "large" one.
    storage: str
    is_numpy: bool
    is_specialized: bool
    #: Whether it adds to what the target holds, and whether a hash masks some loads.
    accumulates: bool
    is_hashed: bool
    #: None, "timed" by the autotuner, or "counted" by a `do_bench` that runs each config once.
    tuning: str | None
    constant: str
    #: Whether it is launched again, after its constant has changed.
    is_changed: bool
    #: Whether the target's storage lacks the last element that is written.
    overhangs: bool

    def places(self, place):
        t, r, c = np.indices(self.shape)
        return place.start + t * place.advance + r * place.pitch + c * place.step

    def text(self):
        def access(name, place, more=""):
            limit = "boundary_check=(0, 1)" if place.address == "block" else f"mask=inside{more}"
            pointers = ADDRESSES[place.address].replace("@", name)
            padding = ", other=0" * (place.address != "block")
            return pointers, limit, f"tl.load({pointers}, {limit}{padding})"

        hashed = " & (flat * 1103515245 + 12345 > 0)" * self.is_hashed
        pointers, limit, old = access("target", self.target)
        return _KERNEL.format(
            **CONSTANTS[self.constant]._asdict(),
            load=access("source", self.source, hashed)[2],
            options="" if self.is_specialized else _UNSPECIALIZED,
            pointers=pointers,
            limit=limit,
            old=old if self.accumulates else 1,
        )

    def apply(self, memory, where, gain):
        """Does the launch on `memory`, which holds the arena's elements at the sorted `where`."""
        reads, writes = (np.searchsorted(where, self.places(p)) for p in (self.source, self.target))
        flat = np.arange(reads[0].size, dtype=np.int32).reshape(reads[0].shape)
        is_read = flat * np.int32(1103515245) + np.int32(12345) > 0 if self.is_hashed else True
        for read, written in zip(reads, writes, strict=True):
            old = memory[written] if self.accumulates else 1
            memory[written] = np.where(is_read, memory[read], 0) * gain + old

    def has_race(self):
        """Whether one program writes what another reads or writes."""
        reads, writes = self.places(self.source), self.places(self.target)
        program = np.indices(self.shape)[1] // min(BLOCKS)
        return any(
            np.isin(writes[program == one], [reads[program != one], writes[program != one]]).any()
            for one in range(program.max() + 1)
        )

    def must_be_fast(self):
        reads, writes = self.places(self.source), self.places(self.target)
        is_bounded = {self.source.address, self.target.address} <= set(BOUNDED)
        are_apart = reads.max() < writes.min() or writes.max() < reads.min()
        return is_bounded and are_apart and self.storage != "large"


def _draw_place(draw, shape, addresses):
    """It starts at 0. No two elements of one matrix share a place."""
    _, rows, columns = shape
    step = draw.choice((1, 1, 1, 2, -1))
    pitch = (columns * abs(step) + draw.choice((0, 0, 3, 16))) * draw.choice((1, 1, 1, -1))
    if draw.random() < 0.15:
        pitch, step = 1, rows + draw.choice((0, 1))
    advance = draw.choice((0, 1, pitch, -pitch, rows * pitch, rows * pitch))
    view = draw.choice(("element", "row", "row", "whole", "rest"))
    return Place(0, advance, pitch, step, draw.choice(addresses), view)


def _arrange(case, draw):
    """Puts the target at, near, against or far from the source."""
    reads, writes = case.places(case.source), case.places(case.target)
    above, below = reads.max() + 1 - writes.min(), reads.min() - 1 - writes.max()
    near = (0, 1, -1, case.source.pitch, case.source.advance, above - 1, below + 1)
    distance = draw.choice((*near, above, above, below, above + 40))
    if case.storage == "two":
        distance = above + 64
    start = LARGE_START if case.storage == "large" else SMALL_ARENA // 2 + draw.choice((0, 0, 3))
    if case.storage == "large":
        distance = draw.choice((0, 1, 2048))
    return dataclasses.replace(
        case,
        source=case.source._replace(start=start),
        target=case.target._replace(start=start + int(distance)),
    )


def generate(seed, device="cpu"):
    draw = random.Random(seed)
    storage = draw.choice(("one", "one", "one", "two" if device == "cpu" else "one", "large"))
    is_large = storage == "large"
    rows = draw.choice((3, 4) if is_large else (1, 3, 4, 4, 7, 12))
    shape = draw.choice((1, 2, 3)), rows, draw.choice((1, 5, 16, 29, 32, 32))
    source = _draw_place(draw, shape, [name for name in ADDRESSES if name != "loaded"])
    alike = [source.address] * 7 + ["loaded"]
    target = _draw_place(draw, shape, alike if draw.random() < 0.9 else list(ADDRESSES))
    if is_large:
        # A pointer that is loaded brings no tensor whose size could be seen.
        target = target._replace(address=target.address.replace("loaded", "plain"))
        far = {"pitch": 2**30 + draw.choice((0, 16, 77)), "step": 1, "advance": 64}
        sides = draw.choice(("source", "target", "source and target"))
        source = source._replace(**far, view="rest") if "source" in sides else source
        target = target._replace(**far, view="rest") if "target" in sides else target
    tuning = None if is_large else draw.choices((None, "counted", "timed"), (30, 9, 1))[0]
    is_changed = draw.random() < 0.2
    if is_changed:
        source, target = (side._replace(address="plain") for side in (source, target))
    may_overhang = storage == "two" and not tuning and target.address != "loaded"
    case = Case(
        seed,
        shape,
        source,
        target,
        storage,
        is_numpy=device == "cpu" and draw.random() < 0.3,
        is_specialized=draw.random() < 0.05,
        accumulates=draw.random() < (0.8 if tuning else 0.2),
        is_hashed=source.address != "block" and draw.random() < 0.5 * is_large,
        tuning=tuning,
        constant=draw.choice(list(CONSTANTS)) if is_changed else "global",
        is_changed=is_changed,
        overhangs=may_overhang and draw.random() < 0.5,
    )
    case = _arrange(case, draw)
    if case.has_race():
        case = dataclasses.replace(case, shape=(shape[0], min(rows, *BLOCKS), shape[2]))
    if case.places(case.target).max() == case.target.start:  # the view itself must exist
        case = dataclasses.replace(case, overhangs=False)
    return case
