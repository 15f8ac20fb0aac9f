"""Memory that a program both writes and reads, so that the order of its accesses matters."""

import math

from fuzz_axes import along
from fuzz_types import Buffer

#: In tiles of the largest size: room for a loop to move along.
LENGTH = 5


class Workspace:
    """Each program has its own part, and reaches it through two parameters that may alias."""

    def __init__(self, scope, dtype, bound):
        self.scope, self.dtype, self.bound = scope, dtype, bound
        self.size = LENGTH * scope.most_elements
        buffer = Buffer(dtype, self.size * scope.counters()[0].count, 0, bound)
        self.names = [scope.argument("work", buffer) for _ in range(scope.pick(1, 1, 2))]
        self.end = None  # if set, accesses are masked to the positions below it

    def holds(self, shape):
        return math.prod(shape) <= self.size

    def positions(self, shape):
        scope, order = self.scope, list(reversed(range(len(shape))))
        if scope.odd(0.3):
            scope.random.shuffle(order)
        terms = [
            along(f"tl.arange(0, {shape[axis]})", axis, len(shape))
            + f" * {math.prod(shape[inner] for inner in order[:place])}"
            for place, axis in enumerate(order)
        ]
        counter, room = scope.counters()[-1], self.size - math.prod(shape)
        step = counter.step if counter.step > 1 else scope.pick(0, 1, math.prod(shape))
        shift = scope.pick(1, 4, 32) * scope.odd(0.2)
        fits = (counter.count - 1) * step + shift <= room
        start = f"{counter.times(step)} + {shift}" if fits else "0"
        return scope.assign("r", " + ".join([start, *terms]))

    def access(self, shape):
        """The pointers, and the mask or None."""
        positions = self.positions(shape)
        pointers = f"{self.scope.pick(*self.names)} + pid * {self.size} + {positions}"
        return pointers, self.end and f"{positions} < {self.end}"

    def load(self, shape):
        pointers, mask = self.access(shape)
        text = f"tl.load({pointers}, mask={mask}{', other=0' * bool(mask)})"
        return self.scope.define(text, shape, self.dtype, self.bound)

    def store(self, tile):
        if self.scope.portable or not self.holds(tile.shape):
            tile.is_result = True
            return
        tile = self.scope.conform(tile, self.dtype, self.bound)
        pointers, mask = self.access(tile.shape)
        self.scope.write(f"tl.store({pointers}, {tile}, mask={mask})")
