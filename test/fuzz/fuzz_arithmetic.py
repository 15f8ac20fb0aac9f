"""Element-wise expressions. Each takes (scope, shape, depth), and gives a tile or else None.

Integers wrap, so they may be anything. Floats may be anything where IEEE 754 fixes the result.
"""

import fuzz_indices as indices
from fuzz_loads import load
from fuzz_scope import plus
from fuzz_types import (
    ANY,
    BOOL,
    EXACT,
    FLOAT8,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    WORDS,
    bits,
    is_float,
    is_signed,
    promoted,
)

HELPERS = (
    """def digit_sum(x, y):
    total = y
    x = x & 1023
    while x > 0:
        if x % 2 == 0:
            total += x % 10
        x = x // 10
    return total
""",
    """def order_pair(x, y):
    if x < y:
        return x, y
    return y, x
""",
)
#: Each approximate function, its argument as a function of a whole number from -60 to 60, and how
#: many units in the last place its result may be from the reference evaluator's.
APPROXIMATE = (
    *(("tl.exp({})", "{} * 0.125", 12), ("tl.sigmoid({})", "{} * 0.125", 16)),
    *(("tl.exp2({})", "{} * 0.375", 3), ("tl.erf({})", "{} * 0.0625", 3)),
    *((f"tl.{name}({{}})", "tl.abs({}) + 0.25", 3) for name in ("log", "log2", "sqrt", "rsqrt")),
    *((f"tl.{name}({{}})", "{} * 0.75", 3) for name in ("sin", "cos")),
    *(("7.0 / ({})", "{} + 0.25", 3), ("libdevice.tanh({})", "{} * 0.0625", 3)),
    *(("libdevice.log1p({})", "tl.abs({}) * 0.125", 3), ("libdevice.atan({})", "{} * 0.25", 3)),
)
#: Those that Triton lacks.
OWN_APPROXIMATE = (("tl.tanh({})", "{} * 0.0625", 3), ("tl.log1p({})", "tl.abs({}) * 0.125", 3))


def operands(scope, shape, depth, among, bound=ANY):
    """Two tiles of one type. The second may need broadcasting."""
    left = scope.tile(shape, depth, among, bound)
    thin = tuple(1 if scope.chance(0.2) else extent for extent in shape)
    thin = thin[scope.random.randint(0, len(thin)) :] if scope.chance(0.2) else thin
    return left, scope.tile(thin, depth * scope.chance(0.3), (left.dtype,), bound)


def wrapped(dtype, bound):
    """The bound of a result that would be negative but for its type."""
    return bound if is_signed(dtype) else ANY


def integer_arithmetic(scope, shape, depth):
    a, b = operands(scope, shape, depth, (*INTEGERS, *[BOOL] * scope.odd(0.2)))
    dtype, larger, top = a.dtype, max(a.bound, b.bound), bits(a.dtype) - 1
    forms = [
        ("{0} + {1}", a.bound + b.bound),
        ("{0} - {1}", wrapped(dtype, a.bound + b.bound)),
        ("{0} * {1}", max(a.bound, 1) * max(b.bound, 1)),
        *((f"{{0}} {symbol} {{1}}", 2 * larger + 1) for symbol in "&|^"),
        *((f"tl.{name}({{0}}, {{1}})", larger) for name in ("minimum", "maximum")),
    ]
    if dtype != BOOL:
        small, symbol = scope.pick(1, 2, 3, 7, 8, 10, 64, 127), scope.pick("//", "%")
        shift, direction = scope.random.randint(0, top), scope.pick("<<", ">>")
        forms += [
            (f"{{0}} {scope.pick('+', '-', '*', '&', '^')} {small}", ANY),
            (f"{{0}} {symbol} {small}", a.bound),
            (f"({{0}} {symbol} ({{1}} >> 1 << 2 | 2))", a.bound),
            (f"{{0}} {direction} {shift}", ANY),
            (f"{{0}} {direction} ({{1}} & {top})", ANY),
            ("~{0} + tl.abs({1})", ANY),
            ("-{0}", wrapped(dtype, a.bound)),
        ]
        if not scope.portable:
            # What division by zero and a long shift give is unspecified, but they must not trap.
            forms += [
                (f"tl.where({{1}} != 0, {{0}} {symbol} {{1}}, 1)", max(a.bound, 1)),
                (f"tl.where(({{1}} >= 0) & ({{1}} <= {top}), {{0}} {direction} {{1}}, 1)", ANY),
                (f"{{0}} ** {scope.pick(1, 2, 3, 5)}", ANY),
            ]
    if dtype in WORDS and (not scope.portable or not is_signed(dtype)):
        forms.append(("tl.umulhi({0}, {1})", ANY))
    form, bound = scope.pick(*forms)
    return scope.define(form.format(a, b), shape, dtype, bound)


def float_arithmetic(scope, shape, depth):
    a, b = operands(scope, shape, depth, FLOATS + FLOAT8[:2] * scope.extension(0.2))
    dtype, product = a.dtype, max(a.bound, 1) * max(b.bound, 1)
    total = a.bound + b.bound
    forms = [(f"{{0}} {plus(dtype, total)} {{1}}", total), ("{0} - {1}", total)]
    forms += [("-{0}", a.bound), ("tl.abs({0})", a.bound)]
    if dtype in FLOATS:
        forms += [(f"{{0}} {plus(dtype, ANY)} {scope.pick('0.1', '0.0', '-0.0', '3')}", ANY)]
    # An inexact product may be fused with the sum that it goes into.
    if product <= EXACT[dtype] or not scope.fuses:
        forms += [("{0} * {1}", product)] * 3
    if dtype in FLOATS and not scope.fuses:
        forms += [(f"{{0}} * {scope.pick('0.1', '0.5', '1.0', '-1.0', '0.0')}", ANY)]
    is_wide = dtype in ("float32", "float64")
    if is_wide or (dtype in FLOATS and not scope.portable):
        forms += [("tl.fma({0}, {1}, {0})", product + a.bound)]
        if a.bound != ANY or dtype == "float64" or not scope.portable:  # Triton flushes denormals
            forms += [(f"tl.{scope.pick('floor', 'ceil')}({{0}})", a.bound)]
    if is_wide and not scope.portable:
        forms += [("{0} % {1}", ANY)]
    if dtype == "float32":
        forms += [("tl.sqrt_rn({0})", ANY)]
    form, bound = scope.pick(*forms)
    return scope.define(form.format(a, b), shape, dtype, bound)


def quotient(scope, shape, depth):
    a, b = operands(scope, shape, depth, ("float32", "float64"))
    form = "tl.div_rn({}, {})" if a.dtype == "float32" else "{} / {}"
    return scope.define(form.format(a, scope.settled(b)), shape, a.dtype, ANY)


def float_extreme(scope, shape, depth):
    a, b = operands(scope, shape, depth, FLOATS)
    scope.loose_zeros = True
    nan = ", propagate_nan=tl.PropagateNan.ALL" * scope.chance(0.3)
    forms = [f"tl.{name}({a}, {b}{nan})" for name in ("minimum", "maximum")]
    if nan or a.bound != ANY or not scope.portable:
        forms.append(f"tl.clamp({a}, -1.0, 2.0{nan}).to(tl.{a.dtype})")
    text = scope.pick(*forms)
    dtype = "float32" if a.dtype == "bfloat16" and "clamp" not in text else a.dtype
    return scope.define(text, shape, dtype, max(a.bound, b.bound, 2))


def promotion(scope, shape, depth):
    a, b = scope.tile(shape, depth, (BOOL, *NUMBERS)), scope.tile(shape, 0, (BOOL, *NUMBERS))
    dtype = promoted(a.dtype, b.dtype)
    total = f"{a} {plus(dtype, a.bound + b.bound)} {b}"
    text = scope.pick(total, f"{a} - {b}", f"tl.where({a} < {b}, {a}, {b})")
    return scope.define(text, shape, dtype, ANY)


def comparison(scope, shape, depth):
    a, b = operands(scope, shape, depth, (BOOL, *NUMBERS))
    text = f"{a} {scope.pick('<', '<=', '>', '>=', '==', '!=')} {b}"
    return scope.define(f"tl.isnan({a})" if scope.extension(0.1) else text, shape, BOOL, 1)


def selection(scope, shape, depth):
    a, b = operands(scope, shape, depth, scope.dtypes)
    choice = comparison(scope, shape, 0) if scope.chance(0.4) else indices.mask(scope, shape)
    text = f"tl.where({choice}, {a}, {b})"
    if b.shape == shape and scope.chance(0.3):
        text = f"{a} if {indices.condition(scope)} else {b}"
    return scope.define(text, shape, a.dtype, max(a.bound, b.bound))


def cast(scope, shape, depth):
    tile, dtype = scope.tile(shape, depth), scope.pick(*scope.dtypes)
    narrows = tile.dtype in FLOATS and dtype in FLOATS and bits(dtype) < bits(tile.dtype)
    if narrows and (tile.dtype == "float32" or not scope.portable) and scope.chance(0.5):
        text = f"{tile}.to(tl.{dtype}, fp_downcast_rounding='rtz')"
        return scope.define(text, shape, dtype, tile.bound)
    return scope.convert(tile, dtype)


def bitcast(scope, shape, depth):
    tile = scope.settled(scope.tile(shape, depth, [each for each in scope.dtypes if each != BOOL]))
    dtype = scope.pick(*(each for each in scope.dtypes if bits(each) == bits(tile.dtype)))
    return scope.define(f"{tile}.to(tl.{dtype}, bitcast=True)", shape, dtype, ANY)


def library_call(scope, shape, depth):
    """The functions of libdevice that have one right answer."""
    a, b = operands(scope, shape, depth, ("int32", "int64", "float32", "float64"))
    if is_float(a.dtype):
        scope.options["enable_reflect_ftz"] = False
        unary, binary = ("rint", "trunc", "round", "abs"), ("fmod", "add_rz", "mul_ru", "fdim")
    else:
        unary, binary = ("brev", "popc", "clz", "ffs"), ("mulhi",)
    name = scope.pick(*unary, *binary)
    text = f"libdevice.{name}({a}, {b})" if name in binary else f"libdevice.{name}({a})"
    return scope.define(text, shape, "int32" if name in ("popc", "clz", "ffs") else a.dtype, ANY)


def inline_ptx(scope, shape, depth):
    a, b = operands(scope, shape, depth, ("int32",))
    arguments = f"'shf.l.wrap.b32 $0, $1, $2, 5;', '=r,r,r', [{a}, {b}], tl.int32, True, 1"
    return scope.define(f"tl.inline_asm_elementwise({arguments})", shape, "int32", ANY)


def mapped(scope, shape, depth):
    if not shape:
        return None
    a, b = scope.tile(shape, depth, ("int32",)), scope.tile(shape, 0, ("int32",))
    forms = (
        f"tl.map_elementwise(digit_sum, {a}, {b})",
        f"tl.map_elementwise(order_pair, {a}, {b})[1]",
    )
    return scope.define(scope.pick(*forms), shape, "int32", ANY)


def noisy(scope, shape, depth):
    """As in dropout: a long computation between a load and its use."""
    tile = load(scope, shape, scope.dtype_among(NUMBERS), ANY)
    rounds, offsets = scope.pick(3, 10, 10), indices.index(scope, shape, 0)
    noise = f"tl.randint({scope.argument('n', 12345)}, {offsets}, {rounds})"
    return scope.like(tile, f"tl.where({noise} & 4 == 0, {tile}, 0).to(tl.{tile.dtype})", shape)


def index_tile(scope, shape, depth):
    index = indices.index(scope, shape, scope.pick(0, 1, 2))
    return scope.define(index.text, shape, "int32", index.size())


def constant(scope, shape, dtype):
    if dtype in FLOATS and scope.chance(0.3):
        value = scope.argument("x", scope.pick(0.1, -2.5, 1e30)) + ".to(tl.float32)"
        return scope.define(f"tl.full({shape}, {value}, tl.{dtype})", shape, dtype, ANY)
    value = min(scope.pick(0, 1, 1, 2), EXACT[dtype]) * (
        scope.pick(1, -1) if dtype in SIGNED else 1
    )
    text = f"tl.full({shape}, {value}, tl.{'float32' if dtype in FLOAT8 else dtype})"
    return scope.define(text + f".to(tl.{dtype})" * (dtype in FLOAT8), shape, dtype, abs(value))


def approximate(scope, shape, depth):
    """A result that nothing else may use, and its bound in units in the last place."""
    among = ("float32", "float32", "float64") if scope.portable else FLOATS
    tile = scope.tile(shape, depth, among, 60)
    function, argument, ulps = scope.pick(*APPROXIMATE, *OWN_APPROXIMATE * (not scope.portable))
    text = f"({function.format(argument.format(tile))}).to(tl.{tile.dtype})"
    result = scope.define(text, shape, tile.dtype, ANY)
    scope.blocks[-1].tiles.remove(result)
    return result, ulps if bits(tile.dtype) > 16 else 2


KINDS = {
    **{integer_arithmetic: 6, float_arithmetic: 5, float_extreme: 1.2, quotient: 0.5},
    **{promotion: 1.5, comparison: 1, selection: 2.5, cast: 3.5, bitcast: 1, index_tile: 1},
    **{library_call: 0.7, inline_ptx: 0.15, mapped: 0.3, noisy: 0.4},
}
