"""Writes a random, valid kernel for each seed.

Most kernels are small, and range over the whole language. One in six is built round products of
tiles that are large enough for tensor cores, pipelines and a producer warp.
"""

import math

import fuzz_arithmetic as arithmetic
import fuzz_combining as combining
import fuzz_control as control
import fuzz_dots as dots
import fuzz_shapes as shapes
import fuzz_stores as stores
from fuzz_arrays import shared_rows
from fuzz_coverage import FAST_PATHS
from fuzz_loads import load
from fuzz_program import Program
from fuzz_scope import Scope, resolved
from fuzz_types import ANY, DTYPES, NUMBERS
from fuzz_workspace import Workspace

POWERS_OF_TWO = (1, 1, 2, 2, 4, 4, 8, 8, 16, 16, 16, 32, 32, 64, 64, 128, 256, 1024)
ODD_EXTENTS = (3, 3, 5, 6, 7, 9, 10, 12, 15, 17, 24, 31, 33, 40, 48, 65, 80, 96, 100, 192, 1000)
#: More programs than a card runs at once, so that a persistent kernel goes round its loop.
CROWD = 140
RANKS = {0: 1, 1: 4, 2: 7, 3: 2.5, 4: 1}
KINDS = {
    **arithmetic.KINDS,
    **shapes.KINDS,
    **combining.KINDS,
    **dots.KINDS,
    **{stores.exchanged: 1, stores.update_in_place: 0.4, control.called: 1},
}
SORTS = (combining.sorted_tile, combining.searched)
# Beside products, the expressions that matmul and attention kernels use get most of the weight.
KINDS_BESIDE_PRODUCTS = {
    **{kind: weight / 12 for kind, weight in KINDS.items() if kind not in SORTS},
    **{dots.product: 5, shapes.permuted: 1.5, combining.normalised: 2, combining.reduced: 1.5},
    **{arithmetic.selection: 1, arithmetic.float_arithmetic: 1.5, shapes.sliced: 0.8},
}


def padded(shape):
    return math.prod(1 << (extent - 1).bit_length() for extent in shape)


class Generator(Scope):
    def __init__(self, seed, may_crowd):
        super().__init__(seed)
        self.seed = seed
        self.multiplies = self.chance(1 / 6)
        # Any one oddity switches a whole fast path off, so plain kernels have few.
        self.is_plain = self.multiplies and self.chance(0.65)
        self.tidy = self.chance(0.75 if self.is_plain else 0.3)
        if self.chance(0.07) and self.is_plain and may_crowd:  # drawn first, so seeds stay alike
            self.counters()[0].count = CROWD
        self.has_odd_extents = self.extension(0.65)
        self.fuses = self.chance(0.6)
        self.attends = self.chance(0.45)
        self.pending = None  # a tile that the next expression of its shape should be
        self.dtypes = [each for each in DTYPES if each != "float8e4b15" or not self.portable]
        # A few types and extents for the whole kernel, so that tiles can be reused.
        self.palette = [self.pick(*self.dtypes), self.pick(*NUMBERS), self.pick("float32", "int32")]
        self.operand_type = self.weighted(dots.OPERAND_TYPES)
        (self.size_for_products if self.multiplies else self.size_small)()
        has_rows = self.chance(0.5 if self.multiplies else 0.2)
        self.rows = shared_rows(self, self.extents[0]) if has_rows else None
        self.workspace = None
        if self.extension(0.2) and not self.tidy and not self.is_plain:
            kind = ("float16", 4) if self.multiplies else (self.palette[1], ANY)
            self.workspace = Workspace(self, *kind)

    def size_small(self):
        self.warps = self.weighted({1: 4, 2: 3, 4: 5, 8: 1.5, 16: 0.4, 32: 0.1})
        per_thread = self.weighted({1: 2, 2: 3, 4: 4, 8: 3, 16: 1})
        self.most_elements = min(32 * self.warps * per_thread, 4096)
        self.extents = [self.extent(limit) for limit in (1024, 64, 32)]
        self.longest = self.pick(10, 16, 16, 24, 32)

    def size_for_products(self):
        self.warps = self.pick(4, 8, 8) if self.is_plain else self.pick(1, 2, 4, 4, 8, 16)
        self.extents = [16 * max(self.warps, 2), self.pick(16, 32, 32, 64), self.pick(16, 32, 64)]
        if self.chance(0.12) and self.operand_type != "float64":
            self.extents[self.pick(0, 1)] = self.pick(72, 96, 160) if self.has_odd_extents else 128
        if self.has_odd_extents and self.chance(0.7):
            self.extents[self.pick(1, 2)] = self.pick(20, 24, 40, 48, 48, 72, 80, 96, 96)
        if self.odd(0.4) and not self.is_plain:
            self.extents[self.pick(0, 0, 1, 2)] = self.extent(100)
        self.most_elements = padded([max(self.extents), max(self.extents[1:])]) * self.pick(1, 2)
        self.palette = [self.operand_type]
        self.longest = self.pick(16, 24, 40)

    def program(self):
        grid = self.grid()
        (self.write_products if self.multiplies else self.write_small)()
        if self.tiles() and self.chance(0.3):
            self.pick(*self.tiles()).is_result = True
        control.store_results(self)
        if self.chance(0.15):
            stores.store(self, *arithmetic.approximate(self, self.shape(), 1))
        options = {
            "num_warps": self.warps,
            "num_stages": self.pick(1, 2, 2, 2, 3, 3, 3, 4, 5),
            **self.options,
        }
        if self.odd(0.03) and self.warps <= 8:
            options["maxnreg"] = self.pick(96, 128, 168)
        if not self.fuses:
            options["enable_fp_fusion"] = False
        return Program(
            seed=self.seed,
            lines=resolved(self.blocks[0].lines),
            arguments=self.arguments,
            grid=grid,
            options=options,
            disabled=tuple(path for path in FAST_PATHS if self.chance(0.03)),
            helpers=arithmetic.HELPERS + combining.HELPERS,
            stand_ins=self.stand_ins,
            loose_zeros=self.loose_zeros,
            widens=self.extension(0.12) and not self.wraps_offset,
            portable=self.portable,
        )

    def grid(self):
        """Defines `pid`, which numbers the programs of a grid of one to three axes."""
        programs = self.counters()[0].count
        if self.chance(0.85 if programs < 6 else 0.3):
            self.write("pid = tl.program_id(0)")
            return (programs,)
        rows = "tl.program_id(1) + tl.num_programs(1) * tl.program_id(2)"
        self.write(f"pid = tl.program_id(0) + tl.num_programs(0) * ({rows})")
        return tuple(self.random.sample([2, 3, 1] if programs == 6 else [programs, 1, 1], 3))

    def write_small(self):
        if self.chance(0.07):
            self.workspace = Workspace(self, self.palette[1], ANY)
            return control.passes(self)
        if self.chance(0.5):
            return control.store_or_add(self, self.tile(self.shape(), self.pick(2, 3, 3, 4)))
        if self.chance(0.15):
            dots.accumulator(self)
        else:
            control.variable(self)
        if self.chance(0.1):
            control.leave(self)
        self.pick(control.loop, control.loop, control.branch)(self)
        if self.has_room():
            control.statement(self)

    def write_products(self):
        for _ in range(self.pick(0, 0, 1, 2)):
            self.tile(self.matrix_shape(), self.pick(0, 0, 1))
        for _ in range(self.pick(1, 1, 2)):
            dots.accumulator(self)
        control.loop(self)
        while self.has_room() and self.chance(0.4):
            self.pick(control.loop, control.statement)(self)

    def has_room(self):
        return self.length < self.longest

    # Shapes

    def holds(self, shape, slack=1):
        return padded(shape) <= self.most_elements * slack

    def extent(self, limit):
        choices = ODD_EXTENTS if self.has_odd_extents and self.chance(0.6) else POWERS_OF_TWO
        return self.pick(*[extent for extent in choices if extent <= limit] or [max(limit, 1)])

    def extent_beside(self, shape):
        """An extent for one more axis of a tile of this shape."""
        limit = self.most_elements // padded(shape)
        extent = self.pick(*self.extents)
        return extent if extent <= limit and self.chance(0.7) else self.extent(limit)

    def shape(self, rank=None):
        if rank is None and self.multiplies:
            return self.matrix_shape()
        if rank is None and self.tiles() and self.chance(0.5):  # so that a tile has several uses
            known = self.pick(*self.tiles()).shape
            return self.pick(known, known, known[::-1], known[:-1], known[1:])
        shape = []
        for _ in range(self.weighted(RANKS) if rank is None else rank):
            shape.append(self.extent_beside(shape))
        self.random.shuffle(shape)
        return tuple(shape)

    def matrix_shape(self):
        if not self.multiplies:
            return self.shape(self.pick(2, 2, 2, 3))
        rows = self.extents[0] if self.chance(0.8) else self.pick(*self.extents)
        shape = (rows, self.pick(*self.extents[1:]))
        batched = (self.extent(4), *shape)
        return batched if self.odd(0.15) and self.holds(batched) else shape

    # Expressions

    def tile(self, shape, depth, among=None, bound=ANY):
        """A tile from an expression about `depth` deep, with one of these types and this bound."""
        tile = self.expression(tuple(shape), depth, among or self.dtypes, bound)
        return self.conform(tile, self.dtype_among(among or self.dtypes, tile.dtype), bound)

    def dtype_among(self, among, *preferred):
        for wishes in (preferred, self.palette * self.chance(0.8), among):
            if choices := [dtype for dtype in wishes if dtype in among]:
                return self.pick(*choices)

    def expression(self, shape, depth, among, bound):
        known = [tile for tile in self.tiles() if tile.shape == shape]
        is_pending = any(tile is self.pending for tile in known)
        if is_pending and (depth == 0 or (self.multiplies and not self.pending.is_result)):
            tile, self.pending = self.pending, None
            return tile
        if depth > 0 and self.length < 2 * self.longest:
            kinds = KINDS_BESIDE_PRODUCTS if self.multiplies else KINDS
            while not (tile := self.weighted(kinds)(self, shape, depth - 1)):
                pass
            return tile
        if known and self.chance(0.3 if self.multiplies else 0.45):
            return self.pick(*known)
        if self.workspace and self.chance(0.4) and self.workspace.holds(shape):
            return self.workspace.load(shape)
        dtype = self.dtype_among(among)
        if self.odd(0.06):
            return arithmetic.constant(self, shape, dtype)
        if self.odd(0.1):
            return arithmetic.index_tile(self, shape, 0)
        if self.multiplies:
            if len(shape) == 2 and self.chance(0.12):
                return shapes.permuted(self, shape, 0)
            return load(self, shape, dtype, min(bound, dots.LARGEST_INPUT))
        return load(self, shape, dtype, min(bound, self.pick(2, 9, 100, ANY, ANY, ANY)))


def generate(seed, device="cpu"):
    """Only a card is given large grids."""
    return Generator(seed, may_crowd=device == "cuda").program()
