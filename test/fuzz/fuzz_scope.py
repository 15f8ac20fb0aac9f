"""The state of a kernel that is being written, and the bounds that keep its arithmetic exact."""

import contextlib
import dataclasses
import itertools
import math
import random

from fuzz_types import ANY, BOOL, EXACT, FLOAT8, bits, is_float, is_signed

#: Stands for a `+` that may round. A dot may take over the sum that it goes into, and then rounds
#: in another order, so in a kernel with a dot this becomes a `-`.
INEXACT_PLUS = "<plus>"


@dataclasses.dataclass
class Tile:
    """A variable whose elements are whole numbers no larger than `bound`, unless that is ANY."""

    name: str
    shape: tuple
    dtype: str
    bound: float
    room: int = 0  # for an accumulator, how much more may be added to it
    is_result: bool = False  # whether the end of its block must store it

    def __str__(self):
        return self.name


@dataclasses.dataclass
class Counter:
    """A scalar that is `step` times a number below `count`, such as a loop's index."""

    name: str
    count: int
    step: int = 1

    def times(self, factor):
        if factor == self.step:
            return self.name
        number = self.name if self.step == 1 else f"{self.name} // {self.step}"
        return number if factor == 1 else f"{number} * {factor}"


@dataclasses.dataclass
class Block:
    kind: str  # "function", "loop" or "branch"
    counter: Counter | None = None
    before: list = dataclasses.field(default_factory=list)  # goes ahead of the block's header
    lines: list = dataclasses.field(default_factory=list)
    after: list = dataclasses.field(default_factory=list)  # ends each trip
    tiles: list = dataclasses.field(default_factory=list)
    returned: Tile | None = None  # for a function, a tile like those that it returns


class Scope:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.arguments, self.stand_ins, self.options = {}, {}, {}
        programs = Counter("pid", self.pick(1, 1, 2, 3, 6))
        self.blocks = [Block("function", programs)]
        # A portable kernel uses nothing that Triton refuses or leaves undefined.
        self.portable = self.chance(0.3)
        self.tidy = False  # whether to leave out what `odd` would add
        self.loose_zeros = False
        self.wraps_offset = False
        self.length = 0
        self._numbers = itertools.count()

    # Chance

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def odd(self, probability):
        return not self.tidy and self.chance(probability)

    def extension(self, probability):
        return not self.portable and self.chance(probability)

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    # Writing

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def argument(self, stem, value):
        name = self.fresh(stem)
        self.arguments[name] = value
        return name

    def number(self, value):
        """`value` as an argument or as a literal."""
        if self.chance(0.6):
            return self.argument("n", value)
        return str(value) if value >= 0 else f"({value})"

    def write(self, line):
        self.length += 1
        self.blocks[-1].lines.append(line)

    def assign(self, stem, expression):
        name = self.fresh(stem)
        self.write(f"{name} = {expression}")
        return name

    def define(self, expression, shape, dtype, bound):
        bound = 1 if dtype == BOOL else bound if bound <= EXACT[dtype] else ANY
        tile = Tile(self.assign("v", expression), tuple(shape), dtype, bound)
        self.blocks[-1].tiles.append(tile)
        self.stand_ins[tile.name] = stand_ins(tile)
        return tile

    def like(self, tile, expression, shape):
        """Defines a rearrangement of `tile`."""
        return self.define(expression, shape, tile.dtype, tile.bound)

    @contextlib.contextmanager
    def block(self, header, kind, counter=None):
        self.blocks.append(Block(kind, counter))
        yield self.blocks[-1]
        block = self.blocks.pop()
        body = [f"    {line}" for line in block.lines + block.after or ["pass"]]
        self.blocks[-1].lines += [*block.before, header, *body]

    @contextlib.contextmanager
    def outside(self):
        """Write ahead of the innermost block, if that is a loop."""
        innermost = self.blocks.pop() if self.blocks[-1].kind == "loop" else None
        yield
        self.blocks += [innermost] if innermost else []

    # What is in scope

    def own_blocks(self):
        """The blocks of the innermost function."""
        first = max(n for n, block in enumerate(self.blocks) if block.kind == "function")
        return self.blocks[first:]

    def tiles(self):
        return [tile for block in self.blocks for tile in block.tiles]

    def counters(self):
        return [block.counter for block in self.blocks if block.counter]

    def repeats(self):
        """How often the current statement may run, over all programs."""
        return math.prod(counter.count for counter in self.counters())

    # Conversions

    def fit(self, tile, dtype, bound=ANY):
        """`tile` as whole numbers of `dtype`, reduced by a remainder if they may be too large."""
        bound = min(bound, EXACT[dtype])
        if tile.dtype == dtype and tile.bound <= bound:
            return tile
        text = tile.name + ".to(tl.float16)" * (tile.dtype in FLOAT8)
        if tile.bound == ANY and is_float(tile.dtype):
            text = f"tl.where(tl.abs({text}) < 30000.0, {text}, 1.0)"
        if tile.bound > bound:
            modulus = min(bound + 1, self.pick(3, 5, 13, 61))
            text, bound = f"({text}.to(tl.int32) % {modulus})", modulus - 1
        if not is_signed(dtype) and (is_signed(tile.dtype) or tile.bound == ANY):
            text = f"tl.abs({text})"
        text += ".to(tl.float32)" * (dtype in FLOAT8)
        return self.define(f"{text}.to(tl.{dtype})", tile.shape, dtype, min(bound, tile.bound))

    def convert(self, tile, dtype):
        """`tile` cast to `dtype`, with whatever rounding or wrapping the language defines."""
        if tile.dtype == dtype:
            return tile
        text, exact = tile.name, is_signed(dtype) or not is_signed(tile.dtype)
        exact = exact and tile.bound <= EXACT[dtype]
        if is_float(tile.dtype) and not is_float(dtype) and dtype != BOOL and not exact:
            if self.portable or bits(dtype) < 32:
                return self.fit(tile, dtype)
            if tile.bound == ANY and 64 in (bits(dtype), bits(tile.dtype)):
                text = self.settled(tile).name
        elif dtype == "float8e4b15":
            text = self.settled(tile).name
        if self.portable and (tile.dtype in FLOAT8 or dtype in FLOAT8):
            text += ".to(tl.float32)"
        return self.define(
            f"{text}.to(tl.{dtype})", tile.shape, dtype, tile.bound if exact else ANY
        )

    def conform(self, tile, dtype, bound):
        return self.convert(tile, dtype) if bound == ANY else self.fit(tile, dtype, bound)

    def settled(self, tile):
        """`tile` with no NaN and no negative zero, whose bits back ends may choose."""
        if not is_float(tile.dtype):
            return tile
        wide = tile.name + ".to(tl.float16)" * (tile.dtype in FLOAT8)
        text = f"tl.where(tl.abs({wide}) > 0, {wide}, 0.0).to(tl.{tile.dtype})"
        return self.like(tile, text, tile.shape)


def plus(dtype, bound):
    """The operator for a sum of this type and bound."""
    return INEXACT_PLUS if is_float(dtype) and bound > EXACT[dtype] else "+"


def resolved(lines):
    operator = "-" if any("tl.dot" in line or " @ " in line for line in lines) else "+"
    return tuple(line.replace(INEXACT_PLUS, operator) for line in lines)


def stand_ins(tile):
    """Simple values that the shrinker may give a variable."""
    values = [f"tl.full({tile.shape}, {min(tile.bound, 1)}, tl.float32).to(tl.{tile.dtype})"]
    if tile.shape:
        ramp = f"(tl.arange(0, {math.prod(tile.shape)}) % {min(tile.bound + 1, 7)})"
        values.append(f"{ramp}.reshape({tile.shape}).to(tl.float32).to(tl.{tile.dtype})")
    return values
