"""Expressions that move elements. Each takes (scope, shape, depth), and gives a tile or None."""

import fuzz_indices as indices
from fuzz_axes import any_axis, inserted, regrouped, replaced, slice_of, spelled
from fuzz_types import INTEGERS, NUMBERS


def permuted(scope, shape, depth):
    if len(shape) < 2:
        return None
    order = scope.random.sample(range(len(shape)), len(shape)) if len(shape) > 2 else [1, 0]
    tile = scope.tile(tuple(shape[order.index(axis)] for axis in range(len(shape))), depth)
    forms = [
        f"tl.permute({tile}, {order})",
        *[f"{tile}.T", f"tl.trans({tile})"] * (len(shape) == 2),
    ]
    return scope.like(tile, scope.pick(*forms), shape)


def reshaped(scope, shape, depth):
    source = regrouped(scope, shape)
    if not scope.holds(source):
        return None
    tile = scope.tile(source, depth)
    forms = [f"tl.reshape({tile}, {shape})", *[f"tl.ravel({tile})"] * (len(shape) == 1)]
    return scope.like(tile, scope.pick(*forms) if shape else f"{tile}.item()", shape)


def broadcast(scope, shape, depth):
    if not shape:
        return None
    axis = any_axis(scope, shape)
    tile = scope.tile(replaced(shape, axis), depth)
    subscript = ", ".join(inserted([":"] * len(tile.shape), axis, "None"))
    text = scope.pick(f"{tile}[{subscript}]", f"tl.expand_dims({tile}, {axis})")
    return scope.like(tile, f"tl.broadcast_to({text}, {shape})", shape)


def joined(scope, shape, depth):
    """Two tiles stacked, interleaved or side by side."""
    axis = len(shape) - 1 if scope.portable or not shape else any_axis(scope, shape)
    if not shape or shape[axis] % 2:
        return None
    if shape[-1] == 2:
        half, form = shape[:-1], "tl.join({}, {})"
    elif axis == len(shape) - 1 and not scope.extension(0.5):
        half, form = replaced(shape, axis, shape[axis] // 2), "tl.interleave({}, {})"
    else:
        half, form = replaced(shape, axis, shape[axis] // 2), f"tl.cat({{}}, {{}}, dim={axis})"
    first = scope.tile(half, depth)
    second = scope.tile(half, 0, (first.dtype,))
    bound = max(first.bound, second.bound)
    return scope.define(form.format(first, second), shape, first.dtype, bound)


def concatenated(scope, shape, depth):
    """Two tiles of unequal lengths."""
    axis = any_axis(scope, shape) if shape else None
    if not scope.has_odd_extents or not shape or shape[axis] < 3:
        return None
    cut = scope.random.randrange(1, shape[axis])
    first = scope.tile(replaced(shape, axis, cut), depth)
    second = scope.tile(replaced(shape, axis, shape[axis] - cut), 0, (first.dtype,))
    bound = max(first.bound, second.bound)
    return scope.define(f"tl.cat({first}, {second}, dim={axis})", shape, first.dtype, bound)


def halved(scope, shape, depth):
    """One half of a tile twice as wide, by `tl.split`."""
    if not scope.holds((*shape, 2)):
        return None
    if shape and (len(shape) == 4 or scope.chance(0.7)):
        *outer, last = shape
        tile = scope.tile((*outer, 2 * last), depth)
        swap = f".permute({[*range(len(outer)), len(shape), len(outer)]})" * scope.chance(0.5)
        pairs = f"{tile}.reshape({(*outer, 2, last) if swap else (*outer, last, 2)}){swap}"
    else:
        pairs = tile = scope.tile((*shape, 2), depth)
    return scope.like(tile, f"tl.split({pairs})[{scope.pick(0, 1)}]", shape)


def gathered(scope, shape, depth):
    if not shape:
        return None
    axis = any_axis(scope, shape)
    extent = shape[axis] if scope.chance(0.5) else scope.extent_beside(replaced(shape, axis))
    tile = scope.tile(replaced(shape, axis, extent), depth)
    if scope.chance(0.5):
        index = f"tl.abs({scope.tile(shape, 0, INTEGERS)}.to(tl.int32) * 5 % {extent})"
    else:
        index = indices.position(scope, shape, extent)
    return scope.like(
        tile, f"tl.gather({tile}, {index}, {spelled(scope, axis, len(shape))})", shape
    )


def flipped(scope, shape, depth):
    if not shape:
        return None
    tile = scope.tile(shape, depth, NUMBERS)
    return scope.like(tile, f"tl.flip({tile}, {any_axis(scope, shape)})", shape)


def sliced(scope, shape, depth):
    if scope.portable or not shape:
        return None
    chosen = any_axis(scope, shape)
    source, parts = zip(
        *(
            slice_of(scope, extent) if axis == chosen or scope.chance(0.25) else (extent, ":")
            for axis, extent in enumerate(shape)
        ),
        strict=True,
    )
    if not scope.holds(source):
        return None
    tile = scope.tile(source, depth)
    return scope.like(tile, f"{tile}[{', '.join(parts)}]", shape)


def indexed(scope, shape, depth):
    if scope.portable or len(shape) == 4:
        return None
    axis, extent = scope.random.randint(0, len(shape)), scope.extent_beside(shape)
    tile = scope.tile(inserted(shape, axis, extent), depth)
    fixed = scope.random.randrange(-extent, extent)
    index = fixed if scope.chance(0.5) else indices.position(scope, (), extent)
    index = f"{index} - {extent}" if index != fixed and scope.chance(0.2) else index
    return scope.like(tile, f"{tile}[{':, ' * axis}{index}]", shape)


def moving_slice(scope, count):
    """An extent, and a slice of `count` elements of it whose start is known only at run time."""
    step, starts = scope.pick(1, 1, 1, 2, 3), scope.pick(1, 2, 5, count + 1)
    span, start = (count - 1) * step + 1, scope.assign("start", indices.position(scope, (), starts))
    return span + starts - 1, f"{start} : {start} + {span} : {step}"


def windowed(scope, shape, depth):
    if scope.portable or not shape:
        return None
    axis = any_axis(scope, shape)
    extent, part = moving_slice(scope, shape[axis])
    if not scope.holds(replaced(shape, axis, extent)):
        return None
    tile = scope.tile(replaced(shape, axis, extent), depth)
    return scope.like(tile, f"{tile}[{':, ' * axis}{part}]", shape)


def patched(scope, shape, depth):
    """A copy of a tile, with a part of it assigned."""
    if scope.portable or not shape:
        return None
    tile, parts, extents = scope.tile(shape, depth), [], []
    for extent in shape:
        count = scope.pick(extent, max(extent // 2, 1), scope.random.randint(1, extent))
        step, room = scope.pick(1, 1, max(extent // count, 1)), extent - count
        kind = scope.pick("fixed", "fixed", "moving", "index")
        if kind == "index":
            parts.append(indices.position(scope, (), extent))
            continue
        if kind == "moving":
            start = scope.assign("start", indices.position(scope, (), room + 1))
            parts.append(f"{start} : {start} + {count}")
        elif scope.chance(0.2):
            parts.append(f"{(count - 1) * step}::{-step}")
        else:
            start = scope.pick(0, extent - count * step)
            parts.append(f"{start}:{start + count * step}:{step}")
        extents.append(count if scope.chance(0.85) else 1)
    value = scope.tile(tuple(extents), 0, (tile.dtype,))
    result = scope.define(tile, shape, tile.dtype, max(tile.bound, value.bound))
    scope.write(f"{result}[{', '.join(parts)}] = {value}")
    return result


KINDS = {
    **{permuted: 3, reshaped: 2.5, broadcast: 2, joined: 1.5, halved: 1.2, gathered: 1.5},
    **{flipped: 0.5, sliced: 4, indexed: 2, concatenated: 0.7, windowed: 1, patched: 1.5},
}
