"""Strided arrays, and the many ways that kernels address a tile of one."""

import dataclasses

from fuzz_axes import along
from fuzz_indices import below, flag
from fuzz_program import Descriptor
from fuzz_types import BOOL, Buffer, size_of


@dataclasses.dataclass
class Axis:
    """One axis of an access: `size` positions from `start`, in an array of `extent`."""

    size: int
    extent: int
    start: str = "0"
    checked: bool = False
    halo: int = 0  # how far before the array the first access starts
    wrap: str = ""  # a format that brings a position inside, in place of a mask
    step: int = 1
    extent_name: str = ""
    stride: str = "1"

    def move_with(self, counter):
        start = counter.times(self.extent)
        self.start = start if self.start == "0" else f"{self.start} + {start}"
        self.extent *= counter.count


@dataclasses.dataclass
class Array:
    name: str
    buffer: Buffer
    shape: tuple  # of the tile that is accessed. A scalar has one axis all the same
    axes: list
    order: list  # fastest axis first
    aligned: bool

    def positions(self, scope):
        return [scope.assign("r", self.position(scope, axis)) for axis in self.axes]

    def position(self, scope, axis):
        if not self.shape:
            return axis.start
        span = f"tl.arange(0, {axis.size})"
        text = span if axis.start == "0" else f"{axis.start} + {span}"
        if axis.wrap:
            return axis.wrap.format(f"({text})", axis.extent_name)
        if not axis.halo and axis.size & axis.size - 1 == 0 and scope.chance(0.05):
            return f"tl.max_contiguous(tl.multiple_of({text}, {axis.size}), {axis.size})"
        return f"({text}).to(tl.int64)" if scope.odd(0.06) else text

    def pointers(self, scope, positions):
        terms = [
            along(position, number, len(self.axes)) + f" * {axis.stride}" * (axis.stride != "1")
            for number, (axis, position) in enumerate(zip(self.axes, positions, strict=True))
        ]
        offsets = " + ".join(terms)
        return f"{self.name} + " + (f"({offsets})" if scope.chance(0.3) else offsets)

    def bounds(self, scope, positions):
        """The terms of the mask that keeps an access inside the array."""
        terms = []
        for number, (axis, position) in enumerate(zip(self.axes, positions, strict=True)):
            line = along(position, number, len(self.axes))
            terms += [f"({line} >= 0)"] if axis.halo else []
            terms += (
                [below(scope, line, axis.extent_name)] if axis.checked and not axis.wrap else []
            )
        return terms

    def values(self, field):
        return [getattr(axis, field) for axis in self.axes]

    def listed(self, field):
        return f"[{', '.join(map(str, self.values(field)))}]"

    def fits_block_pointer(self):
        return bool(self.shape) and self.buffer.dtype != BOOL

    def fits_descriptor(self):
        last = self.axes[-1]
        is_whole = last.size * size_of(self.buffer.dtype) % 16 == 0 and last.halo % 16 == 0
        return self.fits_block_pointer() and self.aligned and last.stride == "1" and is_whole

    def descriptor(self, scope, block=None):
        if self.name in scope.arguments and not block and scope.extension(0.3):
            layout = map(self.values, ("extent", "step", "size"))
            return scope.argument("d", Descriptor(self.buffer, *layout))
        fields = f"{self.listed('extent_name')}, {self.listed('stride')}"
        return f"tl.make_tensor_descriptor({self.name}, {fields}, {block or self.listed('size')})"

    def block_pointer(self):
        fields = ", ".join(map(self.listed, ("extent_name", "stride", "start", "size")))
        return f"tl.make_block_ptr({self.name}, {fields}, {self.order})"

    def boundary_check(self):
        return f"boundary_check={tuple(n for n, axis in enumerate(self.axes) if axis.checked)}"


def axes_for(scope, shape, checked):
    return [Axis(size, size, checked=scope.chance(checked)) for size in shape or (1,)]


def shared_rows(scope, size):
    """An axis that many arrays have, as A and C have a matmul's rows: a tile for each program."""
    axis = Axis(size, size, checked=True)
    axis.move_with(scope.counters()[0])
    axis.extent -= scope.random.randrange(size)
    axis.extent_name = scope.argument("n", axis.extent)
    return axis


def take_shared_rows(scope, axes):
    """Perhaps puts the kernel's shared rows in place of one of `axes`. Gives the others."""
    alike = [number for number, axis in enumerate(axes) if axis.size == scope.extents[0]]
    if not scope.rows or not alike or len(axes) < 2 or scope.chance(0.2):
        return axes
    axes[alike[0]] = dataclasses.replace(scope.rows)
    return [axis for axis in axes if not axis.extent_name]


def allocate(scope, shape, axes, contents, may_repeat=False):
    """An array, filled like `contents`, that holds every position of the unchecked axes."""
    order = list(reversed(range(len(axes))))
    if scope.chance(0.3):
        order[:2] = reversed(order[:2])
    if scope.odd(0.1):
        scope.random.shuffle(order)
    ragged, misalignment = scope.odd(0.15), scope.pick(1, 2, 4) * scope.odd(0.12)
    span, origin = scope.pick(2, 3) if scope.odd(0.06) else 1, 0
    aligned = span == 1 and not ragged and not misalignment
    for number in order:
        axis = axes[number]
        if not axis.extent_name:
            if axis.checked:
                trim(scope, axis)
            axis.extent_name = given(scope, "n", axis.extent)
        axis.step = 0 if may_repeat and scope.odd(0.05) else -span if scope.odd(0.07) else span
        origin += (axis.extent - 1) * span * (axis.step < 0)
        aligned &= axis.step > 0
        if axis.step != 1 or number != order[0] or scope.odd(0.1):
            axis.stride = given(scope, "s", axis.step) if scope.chance(0.8) else f"({axis.step})"
        if ragged or number != order[0]:
            span *= axis.extent + ragged
        else:
            span *= -(-axis.extent // 16) * 16
    size = 1 + sum((axis.extent - 1) * abs(axis.step) for axis in axes)
    buffer = dataclasses.replace(contents, size=size, misalignment=misalignment)
    name = base_of(scope, buffer)
    if origin:
        name = f"({name} + {scope.number(origin)})"
    return Array(name, buffer, shape, axes, order, aligned)


def given(scope, stem, value):
    """An argument, or else a scalar that the launcher cannot see."""
    if not scope.odd(0.04):
        return scope.argument(stem, value)
    return scope.assign(stem, f"tl.load({scope.argument('p', Buffer('int32', 1, value, value))})")


def trim(scope, axis):
    """Makes the array end within the last tile, and sometimes start within the first."""
    axis.extent -= scope.random.randrange(axis.size) if scope.chance(0.5) else axis.size // 32 * 16
    if scope.odd(0.15):
        axis.halo = scope.pick(1, 2, 16 if axis.size > 16 else 3)
        axis.start += f" - {axis.halo}"


def base_of(scope, buffer):
    """A pointer to `buffer`, or else one whose target the compiler cannot easily tell."""
    name = scope.argument("p", buffer)
    if scope.odd(0.03):
        twin = scope.argument("p", dataclasses.replace(buffer))
        return scope.assign("q", f"tl.where({flag(scope)}, {name}, {twin})")
    if scope.odd(0.01):
        return scope.assign("q", f"{name}.to(tl.int64).to({name}.dtype)")
    return name
