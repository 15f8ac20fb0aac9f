"""Writes a random, valid kernel for each seed, with dots and loops far more often than chance."""

import math

import fuzz_memory as memory
from fuzz_program import Program
from fuzz_scope import EXACT, Counter, Scope, along

MOST_ELEMENTS = 128 * 128
FAST_PATHS = (
    *("wgmma", "mma", "pipeline", "prefetch", "pin-loads", "async-wgmma"),
    *("tma", "raise", "persist", "hoist-wgmma", "ping-pong", "partial-vectors", "guards"),
)
OPERAND_TYPES = {
    **{"float16": 8, "bfloat16": 4, "float32": 2, "int8": 2},
    **{"float8e4nv": 1, "float8e5": 1, "float64": 0.5},
}
# Hopper sums products of 8-bit floats with about 14 bits, and tf32 keeps 11 bits of an operand.
FLOAT8_SUMS = 2**12
TF32_OPERANDS = 2**11


def accumulator_type(operand):
    return {"int8": "int32", "float64": "float64"}.get(operand, "float32")


class Generator(Scope):
    def __init__(self, seed):
        super().__init__(seed)
        # A few extents and one operand type for the whole kernel, so that tiles can be reused.
        self.extents = [self.pick(64, 64, 128), self.pick(16, 32, 64, 128), self.pick(16, 32, 64)]
        if self.odd(0.5):
            self.extents[self.pick(0, 0, 1, 2)] = self.pick(1, 2, 4, 8, 16, 32)
        self.operand_type = self.weighted(OPERAND_TYPES)
        self.attends = self.chance(0.3)
        self.pending = None  # a tile that the next expression of its shape should be
        self.workspace = memory.Workspace(self, MOST_ELEMENTS) if self.odd(0.3) else None

    def program(self):
        for _ in range(self.pick(0, 1, 2)):
            self.tile(self.shape(), self.pick(0, 0, 1))
        for _ in range(self.pick(1, 1, 2)):
            self.accumulator()
        for _ in range(self.pick(1, 1, 2)):
            self.loop()
            if self.chance(0.2):
                self.statement()
        for tile in self.accumulators():
            memory.store(self, self.derived(tile) if self.chance(0.3) else tile)

        warps = self.pick(1, 2, 4, 8, 16) if self.odd(0.6) else self.pick(4, 8)
        options = {"num_warps": warps, "num_stages": self.pick(1, 2, 2, 3, 3, 4)}
        disabled = tuple(path for path in FAST_PATHS if self.chance(0.04))
        top = self.blocks[0]
        return Program(
            tuple(top.lines), self.arguments, top.counter.count, options, disabled, self.stand_ins
        )

    def shape(self):
        rows = self.extents[0] if self.chance(0.8) else self.pick(*self.extents)
        shape = (rows, self.pick(*self.extents[1:]))
        if self.odd(0.15) and math.prod(shape) <= MOST_ELEMENTS // 4:
            return (self.pick(1, 2, 4), *shape)
        return shape

    # Statements

    def statement(self):
        nests = len(self.blocks) < 4 and self.repeats() < 20
        kinds = {self.accumulate: 6, self.overwrite: 1, self.output: 2}
        kinds |= {self.loop: 1.5 * nests, self.branch: 1.5 * nests}
        self.weighted(kinds | {self.save: 3 * bool(self.workspace)})()

    def statements(self):
        for _ in range(self.pick(1, 1, 2, 3)):
            self.statement()

    def output(self):
        if self.chance(0.5):
            memory.store(self, self.derived(self.pick(*self.tiles())))
        else:
            memory.store(self, self.tile(self.shape(), 2))

    def save(self):
        self.workspace.store(self.tile(self.shape(), 1))

    def loop(self):
        local = self.accumulator() if len(self.blocks) > 1 and self.chance(0.6) else None
        trips = self.pick(0, 1, 2, 3, 3, 4, 5, 7) if self.repeats() < 6 else self.pick(0, 1, 2, 3)
        end = self.argument("n", trips)
        if self.chance(0.3):
            bounds = [str(trips), f"min({end}, {self.counters()[-1].times(1)} + 1)"]
            end = self.pick(*bounds, memory.load_scalar(self, 0, trips))
        counter = Counter(self.fresh("i"), max(trips, 1))
        if self.odd(0.15):
            counter.name = self.assign("turn", "0")
            header = f"while {counter.name} < {self.assign('end', end)}:"
        else:
            header = f"for {counter.name} in tl.range({self.range_of(counter, end)}):"
        with self.block(header, counter) as block:
            if header.startswith("while"):
                block.after.append(f"{counter.name} += 1")
            if self.chance(0.8):
                self.accumulate(local)
            if not block.lines or self.chance(0.6):
                self.statements()
        if local:
            memory.store(self, local)

    def range_of(self, counter, end):
        if self.chance(0.4):
            counter.step = self.pick(*self.extents)
        limits = f"0, {end} * {counter.step}, {counter.step}"
        if counter.step == 1:
            limits = self.pick(end, end, end, f"pid, {end}", f"{end} - 1, -1, -1", f"1, {end}, 2")
        hints = [f"num_stages={self.pick(1, 2, 3, 4)}", "warp_specialize=True", "flatten=True"]
        return ", ".join([limits, *(hint for hint in hints if self.chance(0.12))])

    def branch(self):
        with self.block(f"if {memory.condition(self)}:"):
            self.statements()
        if self.chance(0.4):
            with self.block("else:"):
                self.statement()

    def accumulator(self):
        shape, dtype = self.shape(), accumulator_type(self.operand_type)
        first = self.fit(self.tile(shape, 1), dtype, 256) if self.chance(0.25) else None
        bound = FLOAT8_SUMS if self.operand_type.startswith("float8") else 2**22
        tile = self.define(first or f"tl.zeros({shape}, tl.{dtype})", shape, dtype, bound)
        tile.room = bound - 256
        return tile

    def accumulators(self):
        return [tile for tile in self.tiles() if tile.room]

    def accumulate(self, total=None):
        total = total or self.pick(*self.accumulators())
        allowance = total.room // 2 // self.repeats()
        if allowance < 4:
            return
        before = total.name
        if self.chance(0.2):  # as attention rescales its sum
            signs = self.fit(self.tile((*total.shape[:-1], 1), 2), total.dtype, 1)
            before = f"{total} * {signs}"
        depth = self.pick(*self.extents[1:])
        if self.attends and self.chance(0.8):
            self.scores((*total.shape[:-1], depth))
        if self.chance(0.85) and allowance >= 4 * depth:
            left, right, bound = self.operands(total.shape, depth, allowance, self.pick(0, 0, 1, 2))
            forms = [self.dot(left, right, before), f"{before} + {self.dot(left, right)}"]
            self.write(f"{total} = {self.pick(*forms)}")
        else:
            term = self.fit(self.tile(total.shape, 2), total.dtype, allowance)
            self.write(f"{total} = {before} + {term}")
            bound = term.bound
        total.room -= bound * self.repeats()

    def scores(self, shape):
        """As in attention: a product with a tile from outside the loop, to be the next operand."""
        inner = self.pick(*self.extents[1:])
        with self.outside():
            queries = memory.load(self, (*shape[:-1], inner), self.operand_type)
        keys = memory.load(self, (*shape[:-2], inner, shape[-1]), self.operand_type)
        dtype, bound = accumulator_type(self.operand_type), inner * queries.bound * keys.bound
        scores = self.define(self.dot(queries, keys), shape, dtype, bound)
        if self.chance(0.5):
            peak = self.reduction(scores, len(shape) - 1, keep=True)
            scores = self.define(f"{scores} - {peak}", shape, dtype, bound + peak.bound)
        self.pending = scores

    def overwrite(self):
        """Assign to a tile of an outer block, which a loop must then carry."""
        outer = [tile for block in self.blocks[:-1] for tile in block.tiles]
        if candidates := [tile for tile in outer if not tile.room and tile.bound > 1]:
            tile = self.pick(*candidates)
            self.write(f"{tile} = {self.fit(self.tile(tile.shape, 1), tile.dtype, tile.bound)}")

    # Expressions

    def tile(self, shape, depth):
        """Any tile of this shape, from an expression about `depth` deep."""
        known = [tile for tile in self.tiles() if tile.shape == shape]
        if self.pending in known:
            tile, self.pending = self.pending, None
            return tile
        if known and self.chance(0.3):
            return self.pick(*known)
        if depth > 0:
            kinds = {self.product: 5 * (len(shape) > 1), self.combined: 3, self.permuted: 1}
            kinds |= {self.normalised: 2, self.reduced: 3 * (1 in shape), self.masked: 1}
            kinds |= dict.fromkeys((self.reshaped, self.joined, self.scanned, self.gathered), 0.4)
            return self.weighted(kinds)(shape, depth - 1)
        if self.workspace and self.chance(0.4) and math.prod(shape) <= self.workspace.size:
            return self.workspace.load(shape)
        if len(shape) == 2 and self.chance(0.15):
            return self.permuted(shape, 0)
        dtype = self.weighted(OPERAND_TYPES) if self.odd(0.2) else self.operand_type
        return memory.load(self, shape, dtype)

    def number(self, shape, depth, bound=2**20):
        """A tile that arithmetic can be done on."""
        tile = self.tile(shape, depth)
        return self.fit(tile, "int32" if tile.dtype.startswith("int") else "float32", bound)

    def operands(self, shape, inner, largest_sum, depth):
        dtype = self.operand_type
        if dtype.startswith("float8"):
            largest_sum = min(largest_sum, FLOAT8_SUMS)
        left = self.tile((*shape[:-1], inner), depth)
        right = self.tile((*shape[:-2], inner, shape[-1]), depth * self.chance(0.2))
        right = self.fit(right, dtype, min(math.isqrt(largest_sum // inner), TF32_OPERANDS))
        most = min(largest_sum // inner // max(right.bound, 1), TF32_OPERANDS)
        left = self.fit(left, dtype, most)
        return left, right, inner * left.bound * right.bound

    def dot(self, left, right, onto=None):
        arguments = [left.name, right.name, *([onto] if onto else [])]
        if left.dtype == "float32" and self.odd(0.3):
            arguments.append("input_precision='ieee'")
        return f"tl.dot({', '.join(arguments)}, out_dtype=tl.{accumulator_type(left.dtype)})"

    def product(self, shape, depth):
        inner = self.pick(*self.extents[1:])
        if len(shape) > 3 or math.prod(shape) // min(shape[-2:]) * inner > MOST_ELEMENTS:
            return self.tile(shape, 0)
        left, right, bound = self.operands(shape, inner, 2**22, depth)
        return self.define(self.dot(left, right), shape, accumulator_type(left.dtype), bound)

    def combined(self, shape, depth):
        thin = tuple(1 if self.chance(0.25) else extent for extent in shape)
        left = self.number(shape, depth, 2**11)
        right = self.fit(self.tile(thin, 0), left.dtype, 2**11)
        form, bound = self.pick(
            ("{} + {}", left.bound + right.bound),
            ("{} * {}", left.bound * right.bound),
            ("tl.maximum({}, {})", max(left.bound, right.bound)),
            ("tl.where({0} > {1}, {1}, -{0})", max(left.bound, right.bound)),
        )
        return self.define(form.format(left, right), shape, left.dtype, bound)

    def masked(self, shape, depth):
        tile = self.number(shape, depth)
        first, last = (
            along(f"tl.arange(0, {shape[axis]})", axis, len(shape)) for axis in (0, len(shape) - 1)
        )
        keep = f"{first} + {self.counters()[-1].times(8)} >= {last}"
        return self.define(f"tl.where({keep}, {tile}, 0)", shape, tile.dtype, tile.bound)

    def reduction(self, tile, axis, keep):
        tile = self.fit(tile, "int32" if tile.dtype.startswith("int") else "float32", 2**15)
        name = self.pick("sum", "max", "min")
        shape = (*tile.shape[:axis], *[1] * keep, *tile.shape[axis + 1 :])
        bound = tile.bound * (tile.shape[axis] if name == "sum" else 1)
        if bound > 2**23:
            name, bound = "max", tile.bound
        return self.define(f"tl.{name}({tile}, {axis}, keep_dims={keep})", shape, tile.dtype, bound)

    def reduced(self, shape, depth):
        axis = len(shape) - 1 - shape[::-1].index(1)
        extent = min(self.pick(*self.extents), MOST_ELEMENTS // math.prod(shape))
        source = self.tile((*shape[:axis], extent, *shape[axis + 1 :]), depth)
        return self.reduction(source, axis, keep=True)

    def normalised(self, shape, depth):
        tile = self.number(shape, depth)
        total = self.reduction(tile, self.pick(len(shape) - 1, *range(len(shape))), keep=True)
        return self.define(f"{tile} - {total}", shape, tile.dtype, tile.bound + total.bound)

    def permuted(self, shape, depth):
        order = self.random.sample(range(len(shape)), len(shape)) if len(shape) != 2 else [1, 0]
        tile = self.tile(tuple(shape[order.index(axis)] for axis in range(len(shape))), depth)
        return self.define(f"tl.permute({tile}, {order})", shape, tile.dtype, tile.bound)

    def reshaped(self, shape, depth):
        size = math.prod(shape)
        rows = min(self.pick(1, *self.extents), size)
        tile = self.tile((rows, size // rows), depth)
        return self.define(f"tl.reshape({tile}, {shape})", shape, tile.dtype, tile.bound)

    def joined(self, shape, depth):
        """Two tiles side by side or interleaved, or else one half of a wider tile."""
        *outer, last = shape
        swap = f".permute({[*range(len(outer)), len(shape), len(outer)]})" * self.chance(0.5)
        if last > 1 and self.chance(0.5):
            first = self.tile((*outer, last // 2), depth)
            second = self.fit(self.tile(first.shape, 0), first.dtype)
            expression = f"tl.join({first}, {second}){swap}.reshape({shape})"
            return self.define(expression, shape, first.dtype, max(first.bound, second.bound))
        if 2 * math.prod(shape) > MOST_ELEMENTS:
            return self.tile(shape, depth)
        wide = self.tile((*outer, 2 * last), depth)
        halves = f"{wide}.reshape({(*outer, 2, last) if swap else (*outer, last, 2)}){swap}"
        return self.define(f"{halves}.split()[{self.pick(0, 1)}]", shape, wide.dtype, wide.bound)

    def scanned(self, shape, depth):
        axis = self.random.randrange(len(shape))
        tile = self.number(shape, depth, EXACT["float32"] // 2 // shape[axis])
        expression = f"tl.cumsum({tile}, {axis}, reverse={self.chance(0.3)})"
        return self.define(expression, shape, tile.dtype, tile.bound * shape[axis])

    def gathered(self, shape, depth):
        axis = self.random.randrange(len(shape))
        tile = self.tile(shape, depth)
        index = f"{self.fit(self.tile(shape, 0), 'int32')} * 5 & {shape[axis] - 1}"
        return self.define(f"tl.gather({tile}, {index}, {axis})", shape, tile.dtype, tile.bound)

    def derived(self, tile):
        """What an epilogue might make of `tile`."""
        if len(tile.shape) > 1 and self.chance(0.4):
            return self.reduction(tile, self.random.randrange(len(tile.shape)), self.chance(0.3))
        if len(tile.shape) == 2 and self.chance(0.3):
            return self.define(f"{tile}.T", tile.shape[::-1], tile.dtype, tile.bound)
        return self.fit(tile, self.operand_type)


def generate(seed):
    return Generator(seed).program()
