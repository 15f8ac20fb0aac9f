"""Generates a Gluon kernel that takes a tile `x` through steps, each with its effect in NumPy.

Every element is a whole number below `LIMIT`, so each type holds it and each sum is exact.
"""

import math
from random import Random

import numpy as np
from fuzz_gluon_layouts import Layouts, bits

LIMIT = 64
SIZES = {"int8": 1, "int16": 2, "int32": 4, "int64": 8, "float16": 2, "bfloat16": 2, "float32": 4}
#: The elements of the input, and of the output.
ELEMENTS = 2**14

HELPERS = """
@gluon.jit
def numbers(SHAPE: gl.constexpr, LAYOUT: gl.constexpr, COUNT: gl.constexpr):
    return gl.set_auto_layout(gl.arange(0, COUNT).reshape(SHAPE), LAYOUT)

@gluon.jit
def own(buffer, value, ready, done, LAYOUT: gl.constexpr):
    buffer.store(value)
    mbarrier.arrive(ready)
    mbarrier.wait(done, 0)
    return buffer.load(LAYOUT)

@gluon.jit
def worker(buffer, ready, done, LAYOUT: gl.constexpr):
    mbarrier.wait(ready, 0)
    buffer.store((63 - buffer.load(LAYOUT)).to(buffer.dtype))
    mbarrier.arrive(done)
"""


class Case:
    def __init__(self, seed, arch):
        random = self.random = Random(seed)
        self.arch, self.lines, self.depth, self.descriptors = arch, [], 1, []
        self.warps = random.choice([1, 2, 4, 4, 4, 8])
        self.blocks = random.choice([1, 1, 1, 1, 2, 4]) if arch >= 90 else 1
        self.layouts = Layouts(random, self.warps, self.blocks)
        self.input_type = self.dtype = random.choice(list(SIZES))
        self.input = np.random.default_rng(seed).integers(0, LIMIT, ELEMENTS)
        self.shape = self.new_shape(2 ** random.randint(3, 12))
        self.layout = self.layouts.registers(self.shape)
        self.emit(f"x = {self.loaded(self.shape, self.layout)}")
        value = self.read(self.shape)
        for _ in range(random.randint(1, 5)):
            value = self.step()(value)
        self.convert()
        self.emit(f"gl.store(target + {self.numbers(self.shape, self.layout)}, x)")
        self.expected = value.ravel()

    def text(self):
        names = "".join(f", described{n}" for n in range(len(self.descriptors)))
        return f"{HELPERS}\n@gluon.jit\ndef kernel(source, target, two{names}):\n" + "\n".join(
            self.lines
        )

    def emit(self, *lines):
        self.lines += ["    " * self.depth + line for line in lines]

    def new_shape(self, count):
        return tuple(self.layouts.factors(count, self.random.choice([1, 2, 2, 2, 3])))

    def numbers(self, shape, layout):
        return f"numbers({list(shape)}, {layout}, {math.prod(shape)})"

    def loaded(self, shape, layout):
        return f"gl.load(source + {self.numbers(shape, layout)})"

    def read(self, shape):
        return self.input[: math.prod(shape)].reshape(shape)

    def keep_small(self, expression):
        self.emit(f"x = (({expression}).to(gl.int32) & {LIMIT - 1}).to(gl.{self.dtype})")

    def allocate(self, shape, layout, dtype=None):
        name = f"buffer{len(self.lines)}"
        self.emit(
            f"{name} = gl.allocate_shared_memory(gl.{dtype or self.dtype}, {list(shape)}, {layout})"
        )
        return name

    def mbarrier(self):
        name = f"mbarrier{len(self.lines)}"
        self.emit(f"{name} = mbarrier.allocate_mbarrier()", f"mbarrier.init({name}, 1)")
        return name

    def load_from(self, view):
        self.layout = self.layouts.registers(self.shape)
        self.emit(f"x = {view}.load({self.layout})")

    def step(self):
        """Each step emits its lines, and gives its effect, or None if it does not fit `x`."""
        steps = [self.convert, self.through_shared, self.through_shared, self.reduce, self.scan]
        steps += [self.cast, self.copy, self.gather, self.shared_gather, self.tma, self.roles]
        if self.depth == 1:
            steps += [self.loop, self.permute, self.reshape, self.join, self.split, self.view]
            steps += [self.view, self.product, self.product]
        while not (effect := self.random.choice(steps)()):
            pass
        return effect

    def convert(self):
        self.layout = self.layouts.registers(self.shape)
        self.emit(f"x = gl.convert_layout(x, {self.layout})")
        return lambda x: x

    def cast(self):
        self.dtype = self.random.choice(list(SIZES))
        self.emit(f"x = x.to(gl.{self.dtype})")
        return lambda x: x

    def loop(self):
        self.convert()
        layout, dtype, turn = self.layout, self.dtype, f"turn{len(self.lines)}"
        self.emit(f"for {turn} in range(two):")
        self.depth += 1
        effects = [self.step() for _ in range(self.random.randint(1, 3))]
        self.emit(f"x = gl.convert_layout(x, {layout}).to(gl.{dtype})")
        self.layout, self.dtype, self.depth = layout, dtype, self.depth - 1

        def twice(x):
            for effect in effects * 2:
                x = effect(x)
            return x

        return twice

    def reduce(self):
        axis, kind = self.random.randrange(len(self.shape)), self.random.choice(["sum", "max"])
        self.keep_small(f"x.to(gl.int32) + gl.{kind}(x.to(gl.int32), {axis}, keep_dims=True)")
        return lambda x: (x + getattr(x, kind)(axis, keepdims=True)) % LIMIT

    def scan(self):
        axis = self.random.randrange(len(self.shape))
        self.keep_small(f"gl.cumsum(x.to(gl.int32), {axis})")
        return lambda x: x.cumsum(axis) % LIMIT

    def permute(self):
        order = self.layouts.order(len(self.shape))
        self.shape = tuple(self.shape[axis] for axis in order)
        self.emit(f"x = x.permute({order})")
        return lambda x: x.transpose(order)

    def reshape(self):
        shape = self.shape = self.new_shape(math.prod(self.shape))
        self.emit(f"x = x.reshape({list(shape)})")
        return lambda x: x.reshape(shape)

    def join(self):
        if len(self.shape) == 3 or math.prod(self.shape) > 2048:
            return None
        self.shape += (2,)
        self.emit(f"x = gl.join(x, ({LIMIT - 1} - x).to(x.dtype))")
        return lambda x: np.stack([x, LIMIT - 1 - x], -1)

    def split(self):
        if math.prod(self.shape) < 4:
            return None
        side, self.shape = self.random.randrange(2), (math.prod(self.shape) // 2,)
        self.emit(f"x = gl.split(x.reshape([{self.shape[0]}, 2]))[{side}]")
        return lambda x: x.reshape(-1, 2)[:, side]

    def indices(self):
        axis, layout = self.random.randrange(len(self.shape)), self.layouts.registers(self.shape)
        places = f"{self.loaded(self.shape, layout)}.to(gl.int32) % {self.shape[axis]}"
        chosen = self.read(self.shape) % self.shape[axis]
        return f"{places}, {axis}", lambda x: np.take_along_axis(x, chosen, axis)

    def gather(self):
        arguments, effect = self.indices()
        self.emit(f"x = gl.gather(x, {arguments})")
        return effect

    def shared_gather(self):
        buffer = self.allocate(self.shape, self.layouts.swizzled(self.shape, 0, cga=[]))
        arguments, effect = self.indices()
        self.emit(f"{buffer}.store(x)", f"x = {buffer}.gather({arguments})")
        return effect

    def through_shared(self):
        stages = self.random.choice([(), (2,), (3,)] if math.prod(self.shape) <= 1024 else [()])
        view = self.allocate(
            stages + self.shape, self.layouts.shared(self.shape, SIZES[self.dtype])
        )
        view += self.random.choice([".index(two - 1)", ".index(1)"]) * len(stages)
        self.emit(f"{view}.store(x)")
        self.load_from(view)
        return lambda x: x

    def view(self):
        view = self.allocate(self.shape, self.layouts.shared(self.shape, SIZES[self.dtype]))
        self.emit(f"{view}.store(x)")
        order, shape = self.layouts.order(len(self.shape)), self.new_shape(math.prod(self.shape))
        axis = self.random.randrange(len(shape))
        length = shape[axis] >> self.random.randint(0, min(bits(shape[axis]), 2)) * (
            self.blocks == 1
        )
        start = self.random.randrange(0, shape[axis], length)
        self.shape = (*shape[:axis], length, *shape[axis + 1 :])
        self.load_from(
            f"{view}.permute({order}).reshape({list(shape)}).slice({start}, {length}, {axis})"
        )
        return lambda x: x.transpose(order).reshape(shape).take(range(start, start + length), axis)

    def add_from(self, buffer, addend):
        self.convert()
        self.keep_small(f"x.to(gl.int32) + {buffer}.load({self.layout}).to(gl.int32)")
        return lambda x: (x + addend) % LIMIT

    def copy(self):
        layout = self.layouts.shared(self.shape, SIZES[self.input_type])
        buffer = self.allocate(self.shape, layout, self.input_type)
        numbers = self.numbers(self.shape, self.layouts.registers(self.shape))
        bound = self.random.choice([ELEMENTS, 16 * self.random.randint(0, 20), 7])
        self.emit(
            f"async_copy.async_load({buffer}, source + {numbers}, {numbers} < {bound})",
            "async_copy.commit_group()",
            "async_copy.wait_group(0)",
        )
        kept = np.arange(math.prod(self.shape)).reshape(self.shape) < bound
        return self.add_from(buffer, self.read(self.shape) * kept)

    def tma(self):
        size, (cga, own) = SIZES[self.input_type], self.layouts.cga(self.shape)
        if self.arch < 90 or own[-1] * size < 16 or max(own) > 256 or math.prod(own) * size < 128:
            return None
        layout = self.layouts.for_tma(self.shape, size, False, (cga, own))
        extents = [self.random.randint(1, extent) for extent in self.shape[:-1]]
        extents.append(self.random.randint(1, self.shape[-1] * size // 16) * 16 // size)
        corner = [self.random.choice([0, 0, 1]) for _ in extents[:-1]] + [0]
        name = f"described{len(self.descriptors)}"
        self.descriptors.append((extents, list(self.shape), layout))
        buffer, arrived = self.allocate(self.shape, layout, self.input_type), self.mbarrier()
        multicast = self.blocks > 1 and self.random.random() < 0.5
        self.emit(
            "hopper.fence_async_shared()",
            f"mbarrier.expect({arrived}, {name}.nbytes_per_cta)",
            *["gl.barrier(cluster=True)"] * multicast,
            f"tma.async_load({name}, {corner}, {arrived}, {buffer}, multicast={multicast})",
            f"mbarrier.wait({arrived}, 0)",
            f"mbarrier.invalidate({arrived})",
        )
        inside = self.read(extents)[tuple(slice(start, None) for start in corner)]
        padding = [(0, whole - part) for whole, part in zip(self.shape, inside.shape, strict=True)]
        return self.add_from(buffer, np.pad(inside, padding))

    def roles(self):
        if self.blocks > 1 or self.warps < 4:
            return None
        buffer = self.allocate(self.shape, self.layouts.shared(self.shape, SIZES[self.dtype]))
        ready, done, warps = self.mbarrier(), self.mbarrier(), self.random.choice([1, 2, 4])
        theirs, self.layout = (
            Layouts(self.random, warps, 1).registers(self.shape),
            self.layouts.registers(self.shape),
        )
        self.emit(
            f"x = gl.warp_specialize([(own, ({buffer}, x, {ready}, {done}, {self.layout})), "
            f"(worker, ({buffer}, {ready}, {done}, {theirs}))], [{warps}])",
            f"mbarrier.invalidate({ready})",
            f"mbarrier.invalidate({done})",
        )
        return lambda x: LIMIT - 1 - x

    def product(self):
        count = math.prod(self.shape)
        if count < 512:
            return None
        dtype = self.random.choice(["float16", "bfloat16", "float32", "int8"])
        is_wgmma = (
            self.arch == 90 and self.warps >= 4 and count >= 2048 and self.random.random() < 0.7
        )
        k = 32 if count < 4096 else self.random.choice([32, 64])
        m, n = count // k, self.random.choice([16, 32, 64])
        copies, size = [[0, 0]] * bits(self.blocks), SIZES[dtype]
        total = self.layouts.accumulator((m, n), 3 if is_wgmma else 2, copies)
        right = f"{self.loaded((k, n), self.layouts.registers((k, n)))}.to(gl.{dtype})"
        operands = [f"x.reshape([{m}, {k}]).to(gl.{dtype})", right]
        width = 4 // size * (1 if is_wgmma else self.random.choice([1, 2]))
        for side, shape in enumerate([(m, k), (k, n)]):
            if is_wgmma and (side or self.random.random() < 0.6):
                transposed = self.random.random() < 0.5 if size == 2 else bool(side)
                layout = (
                    f"gl.NVMMASharedLayout.get_default_for({list(shape)}, gl.{dtype}, {transposed})"
                )
                buffer = self.allocate(shape, layout, dtype)
                self.emit(f"{buffer}.store({operands[side]})", "hopper.fence_async_shared()")
                operands[side] = buffer
            else:
                layout = f"gl.DotOperandLayout({side}, {total}, {width})"
                operands[side] = f"gl.convert_layout({operands[side]}, {layout})"
        zeros = f"gl.zeros([{m}, {n}], gl.{'int32' if dtype == 'int8' else 'float32'}, {total})"
        self.keep_small(
            f"{'hopper.warpgroup_mma' if is_wgmma else 'mma_v2'}({', '.join(operands)}, {zeros})"
        )
        self.shape, factor = (m, n), self.read((k, n))
        return lambda x: x.reshape(m, k) @ factor % LIMIT
