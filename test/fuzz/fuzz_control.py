"""Statements: loops, branches, exits, calls, and the variables that they carry."""

import math

import fuzz_arithmetic as arithmetic
import fuzz_dots as dots
import fuzz_indices as indices
import fuzz_stores as stores
from fuzz_scope import Counter, plus
from fuzz_types import ANY, INTEGERS, NUMBERS

DEEPEST_NESTING = 4
MOST_REPEATS = 20


def statement(scope):
    nests = len(scope.blocks) < DEEPEST_NESTING and scope.has_room()
    kinds = {overwrite: 1 if scope.multiplies else 6, output: 2, promise: 0.3}
    kinds |= {loop: 1.5 * (nests and scope.repeats() < MOST_REPEATS), branch: 1.5 * nests}
    kinds |= {dots.accumulate: 6 * bool(dots.accumulators(scope)), save: 3 * bool(scope.workspace)}
    scope.weighted(kinds)(scope)


def statements(scope):
    """Fills the innermost block."""
    for _ in range(scope.pick(1, 1, 2, 3) if scope.has_room() else 1):
        if scope.chance(0.3 if scope.blocks[-1].kind == "loop" else 0.1) and not scope.is_plain:
            leave(scope)
        statement(scope)
    store_results(scope)


def store_results(scope):
    for tile in [tile for tile in scope.blocks[-1].tiles if tile.is_result]:
        tile.is_result = False
        if tile.room and scope.chance(0.4):  # an epilogue
            scope.pending = tile
            rows = tile.shape[:-1]
            tile = scope.tile(scope.pick(tile.shape, tile.shape[::-1], rows), 1)
        store_or_add(scope, tile)


def store_or_add(scope, tile):
    (stores.accumulate_atomically if scope.chance(0.12) else stores.store)(scope, tile)


def output(scope):
    store_or_add(scope, scope.tile(scope.shape(), scope.pick(1, 2)))


def save(scope):
    scope.workspace.store(scope.tile(scope.shape(), 1))


def promise(scope):
    """Statements that change no result."""
    x = indices.index(scope, scope.pick((), scope.shape()), 1)
    holds = f"{x} <= {x.high}"
    kind = scope.pick("assume", "assert", "print", "barrier")
    if kind == "assume":
        counter = scope.counters()[0]
        scope.write(f"tl.assume({scope.pick('pid >= 0', f'pid < {counter.count}')})")
    elif kind == "assert":
        scope.options |= {"debug": True, "sanitize_overflow": False}
        scope.write(f"tl.device_assert({holds}, 'in range')")
    elif kind == "print":
        with scope.block(f"if pid > {scope.argument('n', 999)}:", "branch"):
            scope.write(f"tl.device_print('never', {x})")
    else:
        scope.write("tl.debug_barrier()")


def variable(scope):
    """A tile that later blocks will assign to."""
    tile = scope.tile(scope.shape(), scope.pick(0, 0, 1))
    result = scope.define(tile, tile.shape, tile.dtype, ANY if scope.chance(0.8) else tile.bound)
    result.is_result = True
    if scope.chance(0.2):  # another, to change places with it
        twin = scope.tile(tile.shape, 0, (result.dtype,), result.bound)
        scope.define(twin, tile.shape, result.dtype, result.bound).is_result = True


def overwrite(scope):
    """Assigns to a tile of an outer block, which a loop or a branch must then carry."""
    outer = [tile for block in scope.own_blocks()[:-1] for tile in block.tiles if not tile.room]
    candidates = [tile for tile in outer if tile.is_result or scope.chance(0.1)]
    if not candidates:
        return output(scope)
    tile = scope.pick(*candidates)
    kind = (tile.shape, tile.dtype, tile.bound)
    twins = [each for each in candidates if (each.shape, each.dtype, each.bound) == kind]
    if (twin := scope.pick(*twins)) is not tile and scope.chance(0.6):
        scope.write(f"{tile}, {twin} = {twin}, {tile}")
    elif tile.dtype in INTEGERS and tile.bound == ANY and scope.chance(0.3):
        amount = f"{indices.index(scope, (), 0)}.to(tl.{tile.dtype})"
        scope.write(f"{tile} {scope.pick('+', '-')}= {amount}")
    else:
        scope.pending = tile if scope.chance(0.8) else None
        value = scope.tile(tile.shape, scope.pick(1, 1, 2), (tile.dtype,), tile.bound)
        scope.write(f"{tile} = {value}")


def branch(scope):
    headers = ["if", *["elif"] * scope.chance(0.15)]
    for header in [f"{word} {indices.condition(scope)}:" for word in headers]:
        with scope.block(header, "branch"):
            statements(scope)
    if scope.chance(0.5):
        with scope.block("else:", "branch"):
            statements(scope)


def leave(scope):
    """A conditional `break`, `continue` or `return`."""
    function, *inner = scope.own_blocks()
    in_loop = any(block.kind == "loop" for block in inner)
    if in_loop and scope.portable:
        return
    word = scope.pick("break", "break", "continue", "continue", "return") if in_loop else "return"
    if scope.chance(0.2):
        condition = arithmetic.comparison(scope, (), 1)
    else:
        counter = scope.counters()[-1]
        late = f"{counter.times(1)} == {max(counter.count - scope.pick(1, 2), 1)}"
        condition = late if scope.chance(0.6) else indices.condition(scope)
    with scope.block(f"if {condition}:", "branch"):
        if scope.chance(0.25) and scope.has_room():
            statement(scope)
            store_results(scope)
        if word == "return" and (like := function.returned):
            word += f" {scope.tile(like.shape, 0, (like.dtype,), like.bound)}"
            store_results(scope)
        scope.write(word)


def loop(scope):
    local = None
    if dots.accumulators(scope) and len(scope.blocks) > 1 and scope.chance(0.6):
        local = dots.accumulator(scope)
    trips = scope.pick(0, 1, 2, 3, 3, 4, 5, 7) if scope.repeats() < 6 else scope.pick(0, 1, 2, 3, 3)
    counter = Counter(scope.fresh("i"), max(trips, 1))
    forms = {
        counted: 6,
        unrolled: 0.5 * (trips < 4 and not scope.is_plain),
        strided: 1.5 * (not scope.tidy),
    }
    forms |= {
        conditional: 1.5 * (not scope.tidy),
        interrupted: 0.7 * (not scope.portable),
    }
    header, *opening = scope.weighted(forms)(scope, counter, trips)
    with scope.block(header, "loop", counter) as block:
        block.lines += opening
        if dots.accumulators(scope) and scope.chance(0.8):
            if scope.chance(0.15):
                leave(scope)
            dots.accumulate(scope, local)
            while scope.is_plain and scope.has_room() and scope.chance(0.35):
                dots.accumulate(scope)
            if scope.chance(0.15):
                leave(scope)
            if scope.chance(0.8 if scope.is_plain else 0.4):
                return store_results(scope)
        statements(scope)


def passes(scope):
    """Loops over one range that each read the workspace, as a normalisation passes over its row."""
    shape = (scope.most_elements,) if scope.chance(0.6) else scope.shape(scope.pick(1, 2))
    size, trips = math.prod(shape), scope.pick(1, 1, 2, 3)
    step = max(scope.pick(size // 2, size + 16) if scope.odd(0.3) else size, 2)
    end = scope.argument("n", trips * step - scope.random.randrange(step) * scope.chance(0.7))
    scope.workspace.end = end if scope.chance(0.7) else None
    for _ in range(scope.pick(2, 2, 3)):
        first = scope.tile(shape, scope.pick(0, 0, 1), NUMBERS)
        total = scope.define(first, shape, first.dtype, ANY)
        total.is_result = True
        counter = Counter(scope.fresh("i"), trips, step)
        with scope.block(ranged(scope, counter.name, f"0, {end}, {step}"), "loop", counter):
            scope.pending = row = scope.workspace.load(shape)
            term = scope.tile(shape, scope.pick(0, 0, 1), (total.dtype,))
            scope.write(f"{total} {plus(total.dtype, ANY)}= {term}")
            if scope.chance(0.5):
                scope.pending = row
                scope.workspace.store(scope.tile(shape, 1))
            if scope.has_room() and scope.chance(0.3):
                statement(scope)
            store_results(scope)


def end_of(scope, trips):
    """A scalar that is at most `trips`."""
    end = scope.argument("n", trips)
    if scope.chance(0.7):
        return end
    shorter = f"tl.minimum({end}, {scope.counters()[-1].times(1)} + 1)"
    return scope.pick(str(trips), shorter, indices.load_scalar(scope, 0, trips))


def ranged(scope, name, limits):
    hints = [f"num_stages={scope.pick(1, 2, 3, 4)}", "flatten=True"]
    hints += [f"loop_unroll_factor={scope.pick(2, 3, 4)}"]
    hints += ["warp_specialize=True"] * (not scope.portable)
    hints = [hint for hint in hints if scope.chance(0.1 if "True" in hint else 0.2)]
    return f"for {name} in {'tl.' * bool(hints)}range({', '.join([limits, *hints])}):"


# Each of these gives a loop's header and the first lines of its body.


def counted(scope, counter, trips):
    end = end_of(scope, trips)
    if scope.chance(0.3):
        counter.step = scope.pick(*scope.extents)
    limits = f"0, {end} * {counter.step}, {counter.step}"
    if counter.step == 1:
        limits = scope.pick(end, end, end, f"pid, {end}", f"{end} - 1, -1, -1", f"1, {end}, 2")
    return [ranged(scope, counter.name, limits)]


def unrolled(scope, counter, trips):
    return [f"for {counter.name} in tl.static_range({trips}):"]


def strided(scope, counter, trips):
    """Any start and step, known only at run time. The index may end beside its type's limit."""
    step = scope.pick(1, 2, 3, 16, 1000) * (-1 if scope.extension(0.4) else 1)
    span = (trips - 1) * step + (1 if step > 0 else -1) if trips else 0
    limit = 2**31 - 1 if step > 0 else 1 - 2**31
    start = scope.pick(0, -7, 5, 2**40, *[limit - span] * (not scope.portable))
    first, stop, by = (scope.argument("n", value) for value in (start, start + span, step))
    index = scope.fresh("j")
    number = f"{counter.name} = (({index} - {first}) // {by}).to(tl.int32)"
    return [ranged(scope, index, f"{first}, {stop}, {by}"), number]


def conditional(scope, counter, trips):
    turn, end = scope.assign("turn", "0"), scope.assign("end", end_of(scope, trips))
    return [f"while {turn} < {end}:", f"{counter.name}, {turn} = {turn}, {turn} + 1"]


def interrupted(scope, counter, trips):
    """A loop whose arrays end where it breaks, well before its range does."""
    end = scope.assign("end", end_of(scope, trips))
    header = ranged(scope, counter.name, scope.argument("n", trips + 4))
    return [header, f"if {counter.name} >= {end}: break"]


def called(scope, shape, depth):
    """The result of a new function, which takes the variables that it uses."""
    if len(scope.blocks) >= DEEPEST_NESTING:
        return None
    name = scope.fresh("f")
    with scope.block(f"def {name}():", "function") as block:
        first = scope.tile(shape, depth)
        block.returned = result = scope.define(first, shape, first.dtype, first.bound)
        result.is_result = True
        if scope.chance(0.5):
            leave(scope)
        if scope.chance(0.7):
            scope.pick(loop, branch)(scope)
        result.is_result = False
        store_results(scope)
        scope.write(f"return {result}")
    return scope.like(result, f"{name}()", shape)
