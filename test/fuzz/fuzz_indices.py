"""Index arithmetic, masks and conditions: what the address analysis has to reason about."""

from typing import NamedTuple

from fuzz_axes import along, any_axis, regrouped, replaced, slice_of
from fuzz_types import BOOL, Buffer

WIDEST_RANGE = 2**13
DIVISORS = (2, 3, 4, 7, 8, 16, 16, 32, 48, 64)


class Index(NamedTuple):
    """An `int32` expression, with bounds on its elements."""

    text: str
    low: int
    high: int

    def __str__(self):
        return self.text

    def size(self):
        return max(-self.low, self.high)


def scalar(scope):
    if scope.chance(0.15):
        return Index(load_scalar(scope, -3, 3), -3, 3)
    if scope.chance(0.5):
        counter, factor = scope.pick(*scope.counters()), scope.pick(1, 4, 16, 32, 64)
        return Index(f"({counter.times(factor)})", 0, (counter.count - 1) * factor)
    value = scope.pick(1, 2, 3, 5, 16, 16, 32, 64, 100) * scope.pick(1, 1, -1)
    return Index(scope.number(value), value, value)


def load_scalar(scope, low, high):
    counter = scope.counters()[-1]
    table = scope.argument("p", Buffer("int32", counter.count, low, high))
    return f"tl.load({table} + {counter.times(1)})"


def index(scope, shape, depth):
    """An expression of exactly this shape."""
    if depth > 0 and shape and scope.chance(0.25):
        source, form = rearrangement(scope, shape)
        x = index(scope, source, depth - 1)
        return Index(form.format(x), x.low, x.high)
    if depth > 0:
        result = transformed(scope, index(scope, shape, depth - 1), shape)
        return result if result.size() <= WIDEST_RANGE else remainder(scope, result)
    if not shape:
        offset = scalar(scope)
        return Index(f"(pid + {offset})", offset.low, offset.high + scope.counters()[0].count - 1)
    if len(shape) == 1:
        start = scope.pick(0, 0, 0, 1, 16, 37)
        line = Index(f"tl.arange({start}, {start + shape[0]})", start, start + shape[0] - 1)
        return shifted(scope, line) if scope.chance(0.6) else line
    terms, low, high = [], 0, 0
    for axis, extent in enumerate(shape):
        line = index(scope, (extent,), int(scope.chance(0.2)))
        pitch = 1 if axis == len(shape) - 1 or line.size() > 256 else scope.pick(0, 1, -1, 16, 32)
        term = along(line, axis, len(shape))
        terms.append(term if pitch == 1 else f"{term} * {scope.number(pitch)}")
        ends = (line.low * pitch, line.high * pitch)
        low, high = low + min(ends), high + max(ends)
    return Index(f"({' + '.join(terms)})", low, high)


def rearrangement(scope, shape):
    """A shape, and a format that makes a tile of that shape into one of `shape`."""
    axis = any_axis(scope, shape)
    order = scope.random.sample(range(len(shape)), len(shape))
    forms = [
        (regrouped(scope, shape), f"tl.reshape({{}}, {shape})"),
        (tuple(shape[order.index(n)] for n in range(len(shape))), f"tl.permute({{}}, {order})"),
        ((*shape, 2), f"tl.split({{}})[{scope.pick(0, 1)}]"),
        (replaced(shape, axis, 1), f"tl.broadcast_to({{}}, {shape})"),
    ]
    if shape[-1] % 2 == 0:
        forms.append(((*shape[:-1], shape[-1] // 2), "tl.interleave({0}, {0})"))
    if not scope.portable:
        extent, part = slice_of(scope, shape[axis])
        forms += [(replaced(shape, axis, extent), f"({{}})[{':, ' * axis}{part}]")] * 2
    return scope.pick(*[form for form in forms if scope.holds(form[0], slack=4)] or [(shape, "{}")])


def shifted(scope, x):
    by = scalar(scope)
    return scope.pick(
        Index(f"({x} + {by})", x.low + by.low, x.high + by.high),
        Index(f"({by} + {x})", x.low + by.low, x.high + by.high),
        Index(f"({x} - {by})", x.low - by.high, x.high - by.low),
        Index(f"({by} - {x})", by.low - x.high, by.high - x.low),
    )


def remainder(scope, x):
    divisor = scope.pick(*DIVISORS)
    return Index(f"({x} % {scope.number(divisor)})", 1 - divisor if x.low < 0 else 0, divisor - 1)


def transformed(scope, x, shape):
    if scope.chance(0.3):
        return scope.pick(shifted, remainder)(scope, x)
    y = index(scope, shape, 0) if scope.chance(0.15) else scalar(scope)
    divisor, shift = scope.pick(*DIVISORS), scope.pick(1, 2, 3, 4, 5)
    c, block, size = scope.number(divisor), 1 << shift, x.size()
    both = (min(x.low, y.low), max(x.high, y.high))
    covering = 1 << max(size, y.size()).bit_length()
    bitwise = (-covering if both[0] < 0 else 0, covering - 1)
    forms = [
        (f"{x} + {y}", x.low + y.low, x.high + y.high),
        (f"{x} * {c}", x.low * divisor, x.high * divisor),
        (f"{x} // {c}", x.low // divisor, -(-x.high // divisor)),
        (f"{x} // {c}", x.low // divisor, -(-x.high // divisor)),
        (f"{x} // {c} * {c}", min(x.low, 0), max(x.high, 0)),
        (f"{x} & {block - 1}", 0, block - 1),
        (f"{x} & -{block}", x.low & -block, x.high),
        (f"{x} {scope.pick('|', '^')} {y}", *bitwise),
        (f"{x} << {shift}", x.low << shift, x.high << shift),
        (f"{x} >> {shift}", x.low >> shift, x.high >> shift),
        (f"tl.{scope.pick('minimum', 'maximum')}({x}, {y})", *both),
        (f"tl.where({x} {scope.pick('<', '>=')} {c}, {x}, {y})", *both),
        (f"tl.abs({x})", 0, size),
        (f"-{x}", -x.high, -x.low),
        (f"({x}.to(tl.int64) * {c}).to(tl.int32)", x.low * divisor, x.high * divisor),
        (f"{x}.to(tl.int8).to(tl.int32)", -128, 127),
        (f"{x}.to(tl.uint8).to(tl.int32)", 0, 255),
        (f"({x}.to(tl.uint32) % {divisor}).to(tl.int32)", 0, divisor - 1),
        (f"({x}.to(tl.uint32) >> {26 + shift}).to(tl.int32)", 0, 63 >> shift),
        # These overflow on the way. Into a large tensor only the second, a hash, would.
        (overflowing := f"({x} + {scope.number(2**31 - 16)}) % {c}", 1 - divisor, divisor - 1),
        (f"{x} * 1103515245 >> 24", -128, 127),
    ]
    text, low, high = scope.pick(*forms)
    scope.wraps_offset |= text == overflowing
    return Index(f"({text})", low, high)


def position(scope, shape, extent):
    """An expression of this shape whose elements are in `range(extent)`."""
    return f"tl.abs({index(scope, shape, scope.pick(0, 1))}) % {extent}"


def below(scope, x, limit):
    """`x < limit`, in one of the ways that people write it."""
    if not scope.odd(0.3):
        return f"({x} < {limit})"
    return scope.pick(
        f"({limit} > {x})", f"({x} <= {limit} - 1)", f"({limit} - {x} > 0)", f"(~({x} >= {limit}))"
    )


def mask(scope, shape, depth=1):
    """A boolean expression that broadcasts to this shape."""
    if depth > 0 and scope.chance(0.35):
        left, right = (mask(scope, shape, depth - 1) for _ in range(2))
        return f"({left} {scope.pick('&', '&', '|', '^', '& ~')} {right})"
    if not shape or scope.chance(0.1):
        return f"(pid * 0 + ({condition(scope)}) > 0)" if scope.chance(0.3) else flag(scope)
    if scope.chance(0.03):
        return f"tl.full({shape}, {scope.pick(0, 1)}, tl.int1)"
    if scope.chance(0.12):
        return f"tl.load({flags(scope, shape)})"
    axis = scope.random.randrange(len(shape))
    is_line = scope.chance(0.7)
    x = index(scope, (shape[axis],) if is_line else shape, scope.pick(0, 0, 1))
    text = along(x, axis, len(shape)) if is_line else x.text
    limit = scope.random.randint(x.low, x.high)
    limit = scope.number(limit // 16 * 16 if scope.chance(0.3) and limit > x.low + 16 else limit)
    first = along(f"tl.arange(0, {shape[0]})", 0, len(shape))
    forms = {below(scope, text, limit): 4, f"({text} >= {limit})": 2, f"({text} != {limit})": 1}
    forms |= {f"({text} % 3 == 0)": 0.5, f"({first} >= {text})": 1}
    forms |= {f"(0 <= {text} < {limit})": 0.5 * (not scope.portable)}
    return scope.weighted(forms)


def flags(scope, shape):
    x = index(scope, shape, 0)
    return f"{scope.argument('p', Buffer(BOOL, x.high - x.low + 1, 0, 1))} + ({x} - {x.low})"


def flag(scope):
    """A boolean scalar that is known only at run time."""
    loaded = f"({load_scalar(scope, 0, 2)} > 0)"
    return scope.pick(loaded, loaded, f"(pid % 2 == {scope.pick(0, 0, 1)})")


def condition(scope):
    """A scalar condition, which in an unrolled loop may be known when compiling."""
    if scope.chance(0.1):
        return f"{condition(scope)} {scope.pick('and', 'or', 'and not')} {flag(scope)}"
    if scope.chance(0.3):
        return flag(scope)
    counter = scope.pick(*scope.counters(), scope.counters()[-1]).times(1)
    forms = [f"{counter} % 2 == 0", f"{counter} > 0", f"{counter} != 1"]
    if not scope.portable:
        forms += [f"0 < {counter} < 3", f"{counter} in (0, 3)"]
    return scope.pick(*forms)
