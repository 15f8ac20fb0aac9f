"""Loads: through pointers, block pointers and descriptors, gathered, and moving with a loop."""

import fuzz_indices as indices
from fuzz_arrays import allocate, axes_for, take_shared_rows
from fuzz_axes import along
from fuzz_types import ANY, BOOL, EXACT, FLOAT8, FLOATS, Buffer, is_signed

HINTS = (
    *("cache_modifier='.ca'", "cache_modifier='.cg'", "volatile=True"),
    *("eviction_policy='evict_first'", "eviction_policy='evict_last'"),
)
WRAPS = ("{} % {}", "{} % {}", "tl.minimum({}, {} - 1)", "tl.where({0} < {1}, {0}, 0)")


def load(scope, shape, dtype, bound):
    bound = bound if bound == ANY and dtype != BOOL else min(bound, EXACT[dtype])
    contents = Buffer(dtype, 0, -bound if is_signed(dtype) and bound != ANY else 0, bound)
    in_loop = scope.blocks[-1].kind == "loop"
    forms = {through_pointers: 6, through_descriptor: 1.5, through_block_pointer: 1}
    forms |= {advancing: 2 * in_loop, indirect: 2 * (not scope.tidy)}
    forms |= {rearranged: 1 * (bool(shape) and not scope.tidy), stepping: 1 * in_loop}
    forms |= {scattered: 4 * (not scope.tidy and not scope.multiplies)}
    text = scope.weighted(forms)(scope, shape, contents)
    return scope.define(text, shape, dtype, ANY if "'nan'" in text else bound)


def walked_array(scope, shape, contents):
    """An array whose tile moves with some of the enclosing counters, the innermost most likely."""
    axes = axes_for(scope, shape, checked=0.35)
    free = take_shared_rows(scope, axes)
    for depth, counter in enumerate(reversed(scope.counters())):
        if scope.chance(0.9 if depth == 0 else 0.6):
            scope.pick(*free).move_with(counter)
    wrap_rows(scope, axes)
    return allocate(scope, shape, axes, contents, may_repeat=True)


def wrap_rows(scope, axes):
    for axis in axes:
        if axis.extent_name and scope.chance(0.6):
            axis.wrap = scope.pick(*WRAPS)


def masked_load(scope, pointers, terms, shape, contents):
    arguments = [pointers]
    if scope.odd(0.15):
        terms = [*terms, indices.mask(scope, shape)]
    if terms:
        arguments.append(f"mask={' & '.join(terms)}")
        if not scope.extension(0.4):
            arguments.append(f"other={other(scope, shape, contents)}")
    if scope.odd(0.1):
        arguments.append(scope.pick(*HINTS))
    return f"tl.load({', '.join(arguments)})"


def other(scope, shape, contents):
    if contents.dtype in FLOATS and contents.high == ANY and scope.chance(0.4):
        return scope.pick("float('-inf')", "-0.0", "0.5")
    if contents.high > 0 and contents.dtype not in FLOAT8 and scope.odd(0.1):
        return indices.position(scope, shape, 2)
    value = min(contents.high, int(scope.odd(0.4)))
    return f"{value}.0" if "float" in contents.dtype else value


def through_pointers(scope, shape, contents):
    return read(scope, walked_array(scope, shape, contents))


def read(scope, array, positions=None):
    positions = positions or array.positions(scope)
    pointers, bounds = array.pointers(scope, positions), array.bounds(scope, positions)
    return masked_load(scope, pointers, bounds, array.shape, array.buffer)


def through_descriptor(scope, shape, contents):
    array = walked_array(scope, shape, contents)
    if not array.fits_descriptor():
        return read(scope, array)
    if len(shape) == 2 and scope.extension(0.1):
        rows, column = array.position(scope, array.axes[0]), array.axes[1].start
        return f"{array.descriptor(scope, [1, shape[1]])}.gather({rows}, {column})"
    return f"{array.descriptor(scope)}.load({array.listed('start')})"


def through_block_pointer(scope, shape, contents):
    array = walked_array(scope, shape, contents)
    if not array.fits_block_pointer():
        return read(scope, array)
    return read_block(scope, array.block_pointer(), array)


def read_block(scope, pointer, array):
    may_be_nan = array.buffer.dtype in FLOATS and array.buffer.high == ANY
    padding = "nan" if may_be_nan and scope.chance(0.5) else "zero"
    return f"tl.load({pointer}, {array.boundary_check()}, padding_option='{padding}')"


def indirect(scope, shape, contents):
    """One axis is wrapped, clamped, mirrored or looked up in a table."""
    array = walked_array(scope, shape, contents)
    positions = array.positions(scope)
    number = scope.random.randrange(len(positions))
    axis, line = array.axes[number], positions[number]
    forms = [f"{line} % {axis.extent_name}", f"tl.minimum({line}, {axis.extent_name} - 1)"]
    if not axis.checked:
        forms.append(f"{axis.extent_name} - 1 - {line}")
    if not axis.halo:
        table = Buffer(scope.pick("int32", "int64"), axis.extent + axis.size, 0, axis.extent - 1)
        forms += [f"tl.load({scope.argument('p', table)} + {line})"] * 3
    positions[number] = scope.assign("r", scope.pick(*forms))
    return read(scope, array, positions)


def advancing(scope, shape, contents):
    """Pointers that the loop carries."""
    loop, axes = scope.blocks[-1], axes_for(scope, shape, checked=0)
    moving = scope.pick(*take_shared_rows(scope, axes))
    moving.extent *= loop.counter.count
    for axis in axes:
        axis.wrap = scope.pick(*WRAPS) * bool(axis.extent_name)
    name = scope.fresh("ptrs")
    with scope.outside():
        array = allocate(scope, shape, axes, contents, may_repeat=True)
        if array.fits_block_pointer() and scope.chance(0.25):
            scope.write(f"{name} = {array.block_pointer()}")
            steps = [axis.size * (axis is moving) for axis in axes]
            loop.after.append(f"{name} = tl.advance({name}, {steps})")
            return read_block(scope, name, array)
        scope.write(f"{name} = {array.pointers(scope, array.positions(scope))}")
    step = f"{name} {scope.pick('+= ', '+= ', '-= -')}{moving.size} * {moving.stride}"
    loop.after += [f"if {indices.flag(scope)}:", f"    {step}"] if scope.odd(0.15) else [step]
    terms = []
    if shape and scope.chance(0.5):  # as a matmul masks the end of K
        line = along(f"tl.arange(0, {moving.size})", axes.index(moving), len(axes))
        end = scope.argument("n", moving.extent - scope.random.randrange(moving.size))
        terms.append(f"({line} < {end} - {loop.counter.times(moving.size)})")
    return masked_load(scope, name, terms, shape, contents)


def stepping(scope, shape, contents):
    """Positions that the loop carries."""
    loop, axes = scope.blocks[-1], axes_for(scope, shape, checked=0.5)
    number = scope.random.randrange(len(axes))
    axes[number].extent *= loop.counter.count
    with scope.outside():
        array = allocate(scope, shape, axes, contents, may_repeat=True)
        positions = array.positions(scope)
    loop.after.append(f"{positions[number]} += {axes[number].size}")
    return read(scope, array, positions)


def rearranged(scope, shape, contents):
    """Pointers and a mask that are reshaped, permuted or sliced before they are used."""
    source, form = indices.rearrangement(scope, shape)
    array = walked_array(scope, source, contents)
    positions = array.positions(scope)
    pointers = scope.assign("ptrs", array.pointers(scope, positions))
    terms = [
        form.format(scope.assign("m", f"tl.broadcast_to({term}, {source})"))
        for term in array.bounds(scope, positions)
    ]
    return masked_load(scope, form.format(pointers), terms, shape, contents)


def scattered_pointers(scope, shape, contents):
    """Pointers from arbitrary index arithmetic, with the terms of a mask that they need."""
    offsets = indices.index(scope, shape, scope.pick(1, 1, 2, 3))
    name = scope.assign("r", offsets)
    low, high, terms = offsets.low, offsets.high, []
    if high > max(low, 0) and scope.chance(0.3):
        high = scope.random.randrange(max(low, 0), high)
        terms.append(indices.below(scope, name, scope.number(high + 1)))
    origin = -(min(low, 0) // 16) * 16
    buffer = Buffer(contents.dtype, origin + max(high, 0) + 1, contents.low, contents.high)
    widths = ["int64", *["int16"] * (offsets.size() < 2**15), *["uint32"] * (low >= 0)]
    name += f".to(tl.{scope.pick(*widths)})" * scope.chance(0.2)
    return f"{scope.argument('p', buffer)} + {scope.number(origin)} + {name}", terms


def scattered(scope, shape, contents):
    return masked_load(scope, *scattered_pointers(scope, shape, contents), shape, contents)
