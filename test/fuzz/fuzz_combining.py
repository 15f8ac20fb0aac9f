"""Reductions, scans and sorts. Each takes (scope, shape, depth), and gives a tile or None."""

import math

import fuzz_indices as indices
from fuzz_axes import any_axis, inserted, replaced, spelled
from fuzz_types import ANY, BOOL, EXACT, INTEGERS, NUMBERS, bits, is_float, is_signed

LONGEST_SORT = 64
HELPERS = (
    """def times(a, b):
    return a * b
""",
    """def greater(a, b):
    if a > b:
        larger = a
    else:
        larger = b
    return larger
""",
    """def least_and_total(a, x, b, y):
    return tl.minimum(a, b), x + y
""",
    """def last_nonzero(a, b):
    return tl.where(b != 0, b, a)
""",
    """def compose(a, x, b, y):
    return a * b, x * b + y
""",
)


def widened(dtype):
    """The type in which integers are summed."""
    return dtype if is_float(dtype) or bits(dtype) >= 32 else f"{'u' * (not is_signed(dtype))}int32"


def summands(scope, shape, depth, count):
    """A tile of which any `count` elements have an exact sum."""
    tile = scope.tile(shape, depth, (BOOL, *NUMBERS))
    if not is_float(tile.dtype):
        return tile
    scope.loose_zeros = True
    dtype = tile.dtype if EXACT[tile.dtype] >= 4 * count else "float32"
    return scope.fit(tile, dtype, EXACT[dtype] // count)


def ordered(scope, shape, depth):
    """A tile with no NaN."""
    tile = scope.tile(shape, depth, NUMBERS)
    scope.loose_zeros |= is_float(tile.dtype)
    return scope.settled(tile) if tile.bound == ANY else tile


def reduced(scope, shape, depth):
    keep = 1 in shape and (len(shape) == 4 or scope.chance(0.7))
    if math.prod(shape) == 1 and (keep or not shape) and scope.chance(0.5):
        source, axis = scope.shape(len(shape) or scope.pick(1, 2, 3)), None
    elif keep:
        axis = scope.pick(*(axis for axis, extent in enumerate(shape) if extent == 1))
        source = replaced(shape, axis, scope.extent_beside(shape))
    elif len(shape) < 4:
        axis = scope.random.randint(0, len(shape))
        source = inserted(shape, axis, scope.extent_beside(shape))
    else:
        return None
    return scope.define(*reduction(scope, source, depth, axis, keep, shape))


def reduction(scope, source, depth, axis, keep, shape):
    """The arguments of `define` for some reduction of a tile of shape `source`."""
    count = math.prod(source) if axis is None else source[axis]
    where = axis if axis is None else spelled(scope, axis, len(source))
    keeping = ", keep_dims=True" * keep
    kinds = {"sum": 4, "extreme": 3, "index": 1.5, "bits": 1, "custom": 2}
    kind = scope.weighted(kinds if scope.portable else {**kinds, "truth": 1, "mean": 0.7})
    if kind == "truth":
        text = f"tl.{scope.pick('any', 'all')}({scope.tile(source, depth)}, dim={where}{keeping})"
        return text, shape, BOOL, 1
    if kind == "mean":
        tile = scope.tile(source, depth, ("float32", "int32", "float64"), 2**22 // count)
        scope.loose_zeros = True
        dtype = tile.dtype.replace("int32", "float32")
        return f"tl.mean({tile}, {where}{keeping})", shape, dtype, ANY
    if kind == "sum":
        tile = summands(scope, source, depth, count)
        return f"tl.sum({tile}, {where}{keeping})", shape, widened(tile.dtype), tile.bound * count
    name = scope.pick("max", "min")
    if kind == "extreme" or (kind == "index" and axis is None and scope.portable):
        tile = scope.tile(source, depth, NUMBERS)
        scope.loose_zeros |= is_float(tile.dtype)
        wide = "float32" if is_float(tile.dtype) else "int32"
        dtype = tile.dtype if bits(tile.dtype) >= 32 else wide
        return f"tl.{name}({tile}, {where}{keeping})", shape, dtype, tile.bound
    if kind == "index":
        tile = ordered(scope, source, depth)
        if scope.chance(0.6):
            return f"tl.arg{name}({tile}, {where}{keeping})", shape, "int32", count
        text = f"tl.{name}({tile}, {where}, return_indices=True{keeping})[0]"
        return text, shape, tile.dtype.replace("bfloat16", "float32"), tile.bound
    tile = scope.tile(source, depth, INTEGERS)
    if kind == "bits":
        text = f"tl.{scope.pick('xor_sum', 'reduce_or')}({tile}, {where}{keeping})"
        return text, shape, tile.dtype, ANY
    if scope.chance(0.4):
        other = scope.tile(source, 0, INTEGERS)
        which = scope.pick(0, 1)
        text = f"tl.reduce(({tile}, {other}), {where}, least_and_total{keeping})[{which}]"
        return text, shape, (tile, other)[which].dtype, ANY
    combiner = "lambda a, b: a & b" if scope.extension(0.3) else scope.pick("times", "greater")
    return f"tl.reduce({tile} | 1, {where}, {combiner}{keeping})", shape, tile.dtype, ANY


def normalised(scope, shape, depth):
    """As in softmax: a tile less its own reduction."""
    if not shape:
        return None
    axis = scope.pick(len(shape) - 1, *range(len(shape)))
    tile = scope.tile(shape, depth, ("float32", "int32"), 2**22 // shape[axis])
    scope.loose_zeros = True
    name = scope.pick("sum", "max", "min")
    bound = tile.bound * (1 + (shape[axis] if name == "sum" else 1))
    text = f"{tile} - tl.{name}({tile}, {axis}, keep_dims=True)"
    return scope.define(text, shape, tile.dtype, bound)


def scanned(scope, shape, depth):
    if not shape:
        return None
    axis = any_axis(scope, shape)
    where, reverse = spelled(scope, axis, len(shape)), ", reverse=True" * scope.chance(0.35)
    if scope.chance(0.45):
        tile = summands(scope, shape, depth, shape[axis])
        dtype = widened(tile.dtype).replace("bfloat16", "float32")
        text = f"tl.cumsum({tile}, {where}{reverse}{', exclusive=True' * scope.extension(0.4)})"
        return scope.define(text, shape, dtype, tile.bound * shape[axis])
    if scope.chance(0.3):
        tile = scope.tile(shape, depth, NUMBERS)
        return scope.like(
            tile, f"tl.associative_scan({tile}, {where}, last_nonzero{reverse})", shape
        )
    tile = scope.tile(shape, depth, INTEGERS)
    forms = [f"tl.cumprod({tile} | 1, {where}{reverse}{', exclusive=True' * scope.extension(0.4)})"]
    forms += [f"tl.associative_scan(({tile} | 1, {tile}), {where}, compose{reverse})[1]"] * 2
    combiner = "lambda a, b: a ^ b" if scope.extension(0.5) else "greater"
    forms += [f"tl.associative_scan({tile}, {where}, {combiner}{reverse})"]
    return scope.define(scope.pick(*forms), shape, tile.dtype, ANY)


def sortable(scope, shape, depth):
    """A tile whose order is defined. In Triton, that of a NaN is not."""
    return ordered(scope, shape, depth) if scope.portable else scope.tile(shape, depth)


def sorted_tile(scope, shape, depth):
    axis = len(shape) - 1 if scope.portable or not shape else any_axis(scope, shape)
    if not shape or shape[axis] > LONGEST_SORT:
        return None
    count, order = shape[axis], f"descending={scope.chance(0.5)}"
    longer = replaced(shape, axis, scope.pick(2, 2, 4, 32) * count + scope.has_odd_extents)
    selects, keyed = scope.chance(0.5) and scope.holds(longer), scope.extension(0.5)
    tile = sortable(scope, longer if selects else shape, depth)
    if selects and keyed:
        both = f"tl.topk({tile}, {count}, {axis}, {order}, return_indices=True)"
        if scope.chance(0.5):
            return scope.like(tile, f"{both}[0]", shape)
        return scope.define(f"{both}[1]", shape, "int32", longer[axis])
    if selects:
        options = f", {order}" * (not scope.portable)
        return scope.like(tile, f"tl.topk({tile}, {count}, {axis}{options})", shape)
    if keyed and scope.chance(0.5):
        values = scope.tile(shape, 0)
        return scope.like(values, f"tl.sort_by_key({tile}, {values}, {axis}, {order})[1]", shape)
    if keyed:
        return scope.define(f"tl.argsort({tile}, {axis}, {order})", shape, "int32", count)
    return scope.like(tile, f"tl.sort({tile}, {axis}, {order})", shape)


def searched(scope, shape, depth):
    if scope.portable:
        return None
    rows = shape[:-1] if scope.chance(0.5) else ()
    length = min(scope.extent_beside(rows), LONGEST_SORT)
    values = scope.tile(shape, depth, NUMBERS)
    sequence = scope.tile((*rows, length), 0, (values.dtype,))
    text = f"tl.searchsorted(tl.sort({sequence}), {values}, right={scope.chance(0.5)})"
    return scope.define(text, shape, "int32", length)


def histogram(scope, shape, depth):
    if len(shape) != 1:
        return None
    source = scope.shape(1)
    values = f"{scope.tile(source, depth, ('int32',))} % {shape[0] + 2 * (not scope.portable)}"
    values = f"tl.abs({values})" if scope.portable else values
    mask = (
        f"tl.broadcast_to({indices.mask(scope, source)}, {source})" if scope.chance(0.4) else None
    )
    return scope.define(f"tl.histogram({values}, {shape[0]}, {mask})", shape, "int32", source[0])


KINDS = {reduced: 6, normalised: 1, scanned: 3, sorted_tile: 1.4, searched: 0.4, histogram: 0.8}
