"""Loads and stores in the many ways that kernels write them. No two programs race."""

import dataclasses
import math

from fuzz_program import TORCH_TYPES, Buffer
from fuzz_scope import EXACT, along

LARGEST_INPUT = 2


@dataclasses.dataclass
class Axis:
    """One axis of an access: `size` positions from `start`, in an array of `extent`."""

    size: int
    start: str = "0"
    extent: int = 0
    checked: bool = False
    extent_name: str = ""
    stride: str = "1"

    def positions(self):
        span = f"tl.arange(0, {self.size})"
        return span if self.start == "0" else f"{self.start} + {span}"


@dataclasses.dataclass
class Array:
    name: str
    axes: list
    order: list  # fastest axis first
    aligned: bool

    def pointers(self, positions):
        terms = (
            along(position, number, len(self.axes)) + f" * {axis.stride}" * (axis.stride != "1")
            for number, (axis, position) in enumerate(zip(self.axes, positions, strict=True))
        )
        return " + ".join([self.name, *terms])

    def mask(self, positions):
        return " & ".join(
            f"({along(position, number, len(self.axes))} < {axis.extent_name})"
            for number, (axis, position) in enumerate(zip(self.axes, positions, strict=True))
            if axis.checked
        )

    def listed(self, field):
        return f"[{', '.join(str(getattr(axis, field)) for axis in self.axes)}]"

    def fits_descriptor(self):
        return self.aligned and self.order[0] == len(self.axes) - 1 and self.axes[-1].size >= 16

    def descriptor(self):
        fields = ", ".join(map(self.listed, ("extent_name", "stride", "size")))
        return f"tl.make_tensor_descriptor({self.name}, {fields})"

    def block_pointer(self):
        fields = ", ".join(map(self.listed, ("extent_name", "stride", "start", "size")))
        return f"tl.make_block_ptr({self.name}, {fields}, {self.order})"

    def boundary_check(self):
        return f"boundary_check={tuple(n for n, axis in enumerate(self.axes) if axis.checked)}"


def allocate(scope, axes, dtype, low, high):
    """An array that holds every position of the axes that are not checked."""
    order = list(reversed(range(len(axes))))
    if scope.chance(0.3):
        order[:2] = reversed(order[:2])
    ragged, misaligned = scope.odd(0.15), scope.odd(0.1)
    stride = 1
    for number in order:
        axis = axes[number]
        if axis.checked:
            cut = scope.random.randrange(axis.size) if scope.chance(0.5) else axis.size // 32 * 16
            axis.extent -= cut
        axis.extent_name = scope.argument("n", axis.extent)
        if stride > 1:
            axis.stride = scope.argument("s", stride) if scope.chance(0.8) else str(stride)
        stride *= (
            axis.extent + 1
            if ragged
            else -(-axis.extent // 16) * 16
            if stride == 1
            else axis.extent
        )
    name = scope.argument("p", Buffer(dtype, stride, low, high, int(misaligned)))
    return Array(name, axes, order, not ragged and not misaligned)


def walk(scope, shape):
    """Axes that move with some of the enclosing counters, the innermost most likely."""
    axes = [Axis(size, extent=size, checked=scope.chance(0.35)) for size in shape]
    for depth, counter in enumerate(reversed(scope.counters())):
        if scope.chance(0.9 if depth == 0 else 0.6):
            axis = scope.pick(*axes)
            start = counter.times(axis.extent)
            axis.start = start if axis.start == "0" else f"{axis.start} + {start}"
            axis.extent *= counter.count
    return axes


def load(scope, shape, dtype):
    form = scope.weighted(
        {
            "pointers": 6,
            "advancing": 2,
            "descriptor": 2,
            "block": 1,
            "indirect": 2 * (not scope.tidy),
        }
    )
    loop = scope.blocks[-1]
    if form == "advancing" and loop.counter and len(scope.blocks) > 1:
        expression = load_advancing(scope, shape, dtype, loop)
    else:
        array = allocate(scope, walk(scope, shape), dtype, -LARGEST_INPUT, LARGEST_INPUT)
        if form == "descriptor" and array.fits_descriptor():
            expression = f"{array.descriptor()}.load({array.listed('start')})"
        elif form == "block":
            expression = f"tl.load({array.block_pointer()}, {array.boundary_check()})"
        else:
            expression = load_pointers(scope, array, indirect=form == "indirect")
    return scope.define(expression, shape, dtype, LARGEST_INPUT)


def load_pointers(scope, array, indirect):
    positions = [scope.assign("r", axis.positions()) for axis in array.axes]
    if indirect:
        number = scope.random.randrange(len(positions))
        axis = array.axes[number]
        if scope.chance(0.3):
            moved = f"{positions[number]} % {axis.extent_name}"
        elif scope.chance(0.3) and not axis.checked:
            moved = f"{axis.extent_name} - 1 - {positions[number]}"
        else:
            table = Buffer("int32", axis.extent + axis.size, 0, axis.extent - 1)
            moved = f"tl.load({scope.argument('p', table)} + {positions[number]})"
        positions[number] = scope.assign("r", moved)
    mask = array.mask(positions)
    if scope.odd(0.1):
        mask = " & ".join(filter(None, [mask, f"({condition(scope)})"]))
    other = ", other=1.0" if scope.odd(0.2) else scope.pick("", ", other=0.0")
    return f"tl.load({array.pointers(positions)}{f', mask={mask}{other}' if mask else ''})"


def load_advancing(scope, shape, dtype, loop):
    axes = [Axis(size, extent=size) for size in shape]
    moving = scope.pick(*axes)
    moving.extent *= loop.counter.count
    array = allocate(scope, axes, dtype, -LARGEST_INPUT, LARGEST_INPUT)
    name = scope.fresh("ptrs")
    loop.before.append(f"{name} = {array.pointers([axis.positions() for axis in axes])}")
    loop.after.append(f"{name} += {moving.size} * {moving.stride}")
    return f"tl.load({name})"


def load_scalar(scope, low, high):
    counter = scope.counters()[-1]
    table = scope.argument("p", Buffer("int32", counter.count, low, high))
    return f"tl.load({table} + {counter.times(1)})"


def condition(scope):
    counter = scope.pick(*scope.counters()).times(1)
    if scope.chance(0.25):
        return f"{load_scalar(scope, 0, 2)} > 0"
    return scope.pick(f"{counter} % 2 == 0", f"{counter} > 0", f"{counter} != 1")


def store(scope, tile):
    """Each program has its own part of the output, and so, usually, does each trip of a loop."""
    axes = [Axis(size, extent=size, checked=scope.chance(0.3)) for size in tile.shape]
    atomic = scope.chance(0.1) and tile.bound * scope.repeats() < 2**23
    for counter in scope.counters():
        if scope.chance(0.5 if atomic else 1 if counter.name == "pid" else 0.8):
            axis = scope.pick(*axes)
            axis.start += f" + {counter.times(axis.extent)}"
            axis.extent *= counter.count
    wide_enough = [dtype for dtype in TORCH_TYPES if EXACT[dtype] >= tile.bound]
    dtype = scope.pick("float32", "int32") if atomic else scope.pick(tile.dtype, *wide_enough)
    tile = scope.fit(tile, dtype)
    array = allocate(scope, axes, dtype, 7, 7)
    positions = [f"({axis.positions()})" for axis in axes]
    operands = ", ".join(
        filter(None, [array.pointers(positions), tile.name, array.mask(positions)])
    )
    if atomic:
        scope.write(
            f"tl.atomic_add({operands}, sem='{'acq_rel' if scope.odd(0.3) else 'relaxed'}')"
        )
    elif scope.chance(0.2) and array.fits_descriptor():
        scope.write(f"{array.descriptor()}.store({array.listed('start')}, {tile})")
    elif scope.chance(0.1):
        scope.write(f"tl.store({array.block_pointer()}, {tile}, {array.boundary_check()})")
    else:
        scope.write(f"tl.store({operands})")


class Workspace:
    """Memory that a program both writes and reads, through two parameters that alias."""

    BOUND = 4
    DTYPE = "float16"

    def __init__(self, scope, size):
        self.scope = scope
        self.size = size
        buffer = Buffer(self.DTYPE, size * scope.counters()[0].count, -1, 1)
        self.names = [scope.argument("work", buffer) for _ in range(2)]

    def pointers(self, shape):
        order = list(range(len(shape)))
        self.scope.random.shuffle(order)
        terms = [
            along(f"tl.arange(0, {shape[axis]})", axis, len(shape))
            + f" * {math.prod(shape[inner] for inner in order[:place])}"
            for place, axis in enumerate(order)
        ]
        return " + ".join([self.scope.pick(*self.names), f"pid * {self.size}", *terms])

    def load(self, shape):
        return self.scope.define(f"tl.load({self.pointers(shape)})", shape, self.DTYPE, self.BOUND)

    def store(self, tile):
        tile = self.scope.fit(tile, self.DTYPE, self.BOUND)
        self.scope.write(f"tl.store({self.pointers(tile.shape)}, {tile})")
