"""Stores and atomics. No two programs race, and updates that share an address commute."""

import math

import fuzz_indices as indices
from fuzz_arrays import allocate, axes_for, take_shared_rows
from fuzz_loads import scattered_pointers
from fuzz_types import (
    ANY,
    BOOL,
    EXACT,
    FLOAT8,
    FLOATS,
    NUMBERS,
    WORDS,
    Buffer,
    is_float,
    is_signed,
    size_of,
)

HINTS = (
    *("cache_modifier='.wb'", "cache_modifier='.cg'", "cache_modifier='.cs'"),
    *("cache_modifier='.wt'", "eviction_policy='evict_first'"),
)


def private_array(scope, shape, contents, checked=0.3):
    """Each program has its own part of it, and so, usually, does each trip of a loop."""
    axes = axes_for(scope, shape, checked)
    free = take_shared_rows(scope, axes) if checked else axes
    for counter in scope.counters()[len(free) < len(axes) :]:
        if counter.name == "pid" or not scope.extension(0.25):
            scope.pick(*free).move_with(counter)
    return allocate(scope, shape, axes, contents)


def addressed(scope, array):
    """The pointers to the array's tile, and the mask or None."""
    positions = array.positions(scope)
    terms = array.bounds(scope, positions)
    if scope.odd(0.12):
        terms.append(indices.mask(scope, array.shape))
    if scope.seed % 7 == 5 and len(array.shape) >= 2:  # as if padded for the tensor cores
        axis = len(array.shape) - 1 - scope.seed // 7 % 2
        place = ", ".join(":" if each == axis else "None" for each in range(len(array.shape)))
        terms.append(f"(tl.arange(0, {array.shape[axis]})[{place}] < {scope.pick(2, 3, 4, 7)})")
    return array.pointers(scope, positions), " & ".join(terms) or None


def store(scope, tile, ulps=0):
    dtype = tile.dtype
    is_plain = tile.bound != ANY and dtype not in FLOAT8 and not ulps
    if is_plain and scope.chance(0.3):  # the store converts
        wide_enough = [
            other for other in NUMBERS if EXACT[other] >= tile.bound and is_signed(other)
        ]
        dtype = scope.pick(*wide_enough, *[BOOL] * (not scope.portable))
    array = private_array(scope, tile.shape, Buffer(dtype, 0, 0, 1, ulps=ulps))
    value = tile if dtype == tile.dtype else f"{tile}.to(tl.{dtype})"
    # Triton's TMA store writes on to the next multiple of 16 bytes.
    overruns = scope.portable and array.axes[-1].extent * size_of(dtype) % 16
    if scope.chance(0.15) and array.fits_descriptor() and not overruns:
        scope.write(f"{array.descriptor(scope)}.store({array.listed('start')}, {value})")
    elif scope.chance(0.1) and array.fits_block_pointer():
        scope.write(f"tl.store({array.block_pointer()}, {value}, {array.boundary_check()})")
    else:
        pointers, mask = addressed(scope, array)
        hint = f", {scope.pick(*HINTS)}" * scope.odd(0.1)
        scope.write(f"tl.store({pointers}, {tile}, mask={mask}{hint})")


def update_in_place(scope, shape, depth):
    """Reads what the program has just written, through the pointers that it read before."""
    if scope.portable:
        return None
    tile = scope.tile(shape, depth)
    array = private_array(scope, shape, Buffer(tile.dtype, 0, 0, 1))
    pointers, mask = addressed(scope, array)
    pointers = scope.assign("ptrs", pointers)
    access = f"{pointers}, mask={scope.assign('m', mask) if mask else None}"
    bound = max(tile.bound, 1)
    scope.define(f"tl.load({access})", shape, tile.dtype, bound).is_result = True
    scope.write(f"tl.store({access.replace(',', f', {tile},')})")
    return scope.define(f"tl.load({access})", shape, tile.dtype, bound)


def atomic_operand(scope, tile, updates, kinds):
    """A kind of update, an operand that keeps so many exact, and what memory starts as."""
    dtype = tile.dtype if tile.dtype in WORDS + FLOATS else scope.pick(*WORDS, *FLOATS)
    if not is_float(dtype):
        kind = scope.pick(*kinds, "and", "or", "xor")
        return kind, scope.convert(tile, dtype), Buffer(dtype, 0, 0, ANY)
    if EXACT[dtype] < 4 * updates:
        dtype = "float32"
    kind = "add" if scope.portable and dtype in ("float16", "bfloat16") else scope.pick(*kinds)
    # Hardware differs on the sign of a zero that is added or compared.
    scope.loose_zeros = True
    return kind, scope.fit(tile, dtype, (EXACT[dtype] - 2) // updates), Buffer(dtype, 0, -2, 2)


def synchronization(scope):
    if not scope.odd(0.5):
        return "sem='relaxed'"
    order = scope.pick("acq_rel", "acquire", "release", "relaxed")
    return f"sem='{order}', scope='{scope.pick('gpu', 'cta', 'sys')}'"


def accumulate_atomically(scope, tile):
    """Programs, trips and elements may all update one address. Nobody reads the old values."""
    collides = scope.odd(0.5)
    updates = scope.repeats() * (math.prod(tile.shape) if collides else 1)
    kind, tile, contents = atomic_operand(scope, tile, updates, ("add", "add", "max", "min"))
    order = synchronization(scope).replace("'cta'", "'gpu'")
    if collides:
        pointers, terms = scattered_pointers(scope, tile.shape, contents)
        mask = " & ".join(terms) or None
    else:
        axes = axes_for(scope, tile.shape, checked=0.3)
        for counter in scope.counters():
            if scope.chance(0.5):
                scope.pick(*axes).move_with(counter)
        array = allocate(scope, tile.shape, axes, contents)
        if array.fits_descriptor() and scope.extension(0.2):
            scope.write(f"{array.descriptor(scope)}.atomic_{kind}({array.listed('start')}, {tile})")
            return
        pointers, mask = addressed(scope, array)
    scope.write(f"tl.atomic_{kind}({pointers}, {tile}, mask={mask}, {order})")


def exchanged(scope, shape, depth):
    """The old values of an atomic update of memory that is the program's own."""
    tile, kinds = scope.tile(shape, depth), ("add", "max", "min", "xchg", "cas")
    kind, tile, contents = atomic_operand(scope, tile, scope.repeats(), kinds)
    bound = max(tile.bound * scope.repeats() + 2, contents.high)
    if kind == "cas":
        tile = scope.settled(tile)
        array = private_array(scope, shape, Buffer(tile.dtype, 0, 0, 2), checked=0)
        pointers = array.pointers(scope, array.positions(scope))
        expected = f"({indices.position(scope, shape, 3)}).to(tl.{tile.dtype})"
        text = f"tl.atomic_cas({pointers}, {expected}, {tile}, {synchronization(scope)})"
        return scope.define(text, shape, tile.dtype, bound)
    pointers, mask = addressed(scope, private_array(scope, shape, contents))
    mask = mask and scope.assign("m", mask)
    text = f"tl.atomic_{kind}({pointers}, {tile}, mask={mask}, {synchronization(scope)})"
    if mask and scope.portable:
        text = f"tl.where({mask}, {text}, 0).to(tl.{tile.dtype})"
    return scope.define(text, shape, tile.dtype, bound)
