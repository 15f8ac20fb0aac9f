"""The state of a kernel that is being written, and the bounds that keep its arithmetic exact."""

import contextlib
import dataclasses
import itertools
import math
import random

# Each type holds every whole number up to this size.
EXACT = {
    "float8e5": 8,
    "float8e4nv": 16,
    "int8": 127,
    "bfloat16": 256,
    "float16": 2048,
    **dict.fromkeys(("float32", "float64", "int32", "int64"), 2**24),
}


@dataclasses.dataclass
class Tile:
    """A variable whose elements are whole numbers no larger than `bound`."""

    name: str
    shape: tuple
    dtype: str
    bound: int
    room: int = 0  # for an accumulator, how much more may be added to it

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
    counter: Counter | None
    before: list = dataclasses.field(default_factory=list)  # goes ahead of the block's header
    lines: list = dataclasses.field(default_factory=list)
    after: list = dataclasses.field(default_factory=list)  # ends each trip
    tiles: list = dataclasses.field(default_factory=list)


class Scope:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.arguments = {}
        self.stand_ins = {}
        self.blocks = [
            Block(Counter("pid", self.pick(1, 1, 2, 3, 5)), lines=["pid = tl.program_id(0)"])
        ]
        # Any one oddity switches a whole fast path off, so half of the kernels have none.
        self.tidy = self.chance(0.5)
        self._numbers = itertools.count()

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def odd(self, probability):
        return not self.tidy and self.chance(probability)

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def argument(self, stem, value):
        name = self.fresh(stem)
        self.arguments[name] = value
        return name

    def write(self, line):
        self.blocks[-1].lines.append(line)

    def assign(self, stem, expression):
        name = self.fresh(stem)
        self.write(f"{name} = {expression}")
        return name

    def define(self, expression, shape, dtype, bound):
        assert bound <= EXACT[dtype], expression
        tile = Tile(self.assign("v", expression), tuple(shape), dtype, bound)
        self.blocks[-1].tiles.append(tile)
        self.stand_ins[tile.name] = f"tl.full({tile.shape}, {min(bound, 1)}, tl.{dtype})"
        return tile

    @contextlib.contextmanager
    def block(self, header, counter=None):
        self.blocks.append(Block(counter))
        yield self.blocks[-1]
        block = self.blocks.pop()
        body = [f"    {line}" for line in block.lines + block.after or ["pass"]]
        self.blocks[-1].lines += [*block.before, header, *body]

    @contextlib.contextmanager
    def outside(self):
        """Write ahead of the innermost block, if that is a loop."""
        innermost = self.blocks.pop() if len(self.blocks) > 1 and self.blocks[-1].counter else None
        yield
        self.blocks += [innermost] if innermost else []

    def tiles(self):
        return [tile for block in self.blocks for tile in block.tiles]

    def counters(self):
        return [block.counter for block in self.blocks if block.counter]

    def repeats(self):
        """How often the current statement may run, over all programs."""
        return math.prod(counter.count for counter in self.counters())

    def fit(self, tile, dtype, bound=math.inf):
        """`tile` as `dtype`, reduced by a remainder if it would be too large."""
        bound = min(bound, EXACT[dtype])
        if tile.dtype == dtype and tile.bound <= bound:
            return tile
        expression = tile.name
        if tile.dtype.startswith("float8"):
            expression += ".to(tl.float16)"
        if tile.bound > bound:
            modulus = min(bound + 1, self.pick(3, 5))
            expression, bound = f"({expression}.to(tl.int32) % {modulus})", modulus - 1
        if dtype.startswith("float8"):
            expression += ".to(tl.float32)"
        return self.define(
            f"{expression}.to(tl.{dtype})", tile.shape, dtype, min(bound, tile.bound)
        )


def along(expression, axis, rank):
    """A vector laid along one axis of a tile."""
    subscript = ", ".join(":" if other == axis else "None" for other in range(rank))
    return expression if rank == 1 else f"({expression})[{subscript}]"
