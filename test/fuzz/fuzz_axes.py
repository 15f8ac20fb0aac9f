"""Shapes, axes and slices, and how a kernel spells them."""

import math


def along(expression, axis, rank):
    """A vector laid along one axis of a tile."""
    subscript = ", ".join(":" if other == axis else "None" for other in range(rank))
    return f"({expression})" if rank <= 1 else f"({expression})[{subscript}]"


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def inserted(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis:])


def any_axis(scope, shape):
    return scope.random.randrange(len(shape))


def spelled(scope, axis, rank):
    return axis - rank if scope.chance(0.2) else axis


def slice_of(scope, count):
    """An extent, and a slice that takes `count` elements of it."""
    step = scope.pick(1, 1, 1, 2, 3, -1, -1, -2)
    span = (count - 1) * abs(step) + 1
    extent = scope.pick(span, 2 * count, span + 1, span + 5, 1 << span.bit_length())
    extent = max(extent, span)
    low = scope.pick(0, extent - span, scope.random.randint(0, extent - span))
    first, stop = (low, low + span) if step > 0 else (low + span - 1, low - 1)
    ends = (0, extent) if step > 0 else (extent - 1, -1)
    texts = [
        "" if at == end else spelled(scope, at, extent)
        for at, end in zip((first, stop), ends, strict=True)
    ]
    return extent, f"{texts[0]}:{texts[1]}" + f":{step}" * (step != 1)


def regrouped(scope, shape):
    """Another shape with as many elements."""
    source, left = [], math.prod(shape)
    for _ in range(scope.pick(0, 1, 1, 2, 3)):
        source.append(scope.pick(*(n for n in range(1, min(left, 256) + 1) if left % n == 0)))
        left //= source[-1]
    source.insert(scope.random.randint(0, len(source)), left)
    return tuple(source)
