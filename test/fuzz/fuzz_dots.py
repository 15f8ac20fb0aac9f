"""Products: alone, chained, batched, and summed in loops as matmul and attention sum them."""

import math

from fuzz_combining import normalised
from fuzz_loads import load
from fuzz_types import EXACT, FLOAT8, bits

OPERAND_TYPES = {
    **{"float16": 8, "bfloat16": 4, "float32": 2, "int8": 2},
    **{"float8e4nv": 1, "float8e5": 1, "float64": 0.5},
}
LARGEST_INPUT = 2
LARGEST_SUM = 2**22
# Hopper sums products of 8-bit floats with about 14 bits, and tf32 keeps 11 bits of an operand.
FLOAT8_SUMS = 2**12
TF32_OPERANDS = 2**11


def accumulator_type(operand):
    return {"int8": "int32", "float64": "float64"}.get(operand, "float32")


def inner_extent(scope, shape):
    """A K for a product of this shape, or None if its operands would be too large."""
    if len(shape) < 2 or (scope.portable and len(shape) > 3):
        return None
    inner = scope.pick(*scope.extents[1:], *[] if scope.multiplies else [16, 32])
    if scope.portable:
        inner = max(inner, 32 if bits(scope.operand_type) == 8 else 16)
    return inner if scope.holds((*shape[:-2], max(shape[-2:]), inner), slack=2) else None


def operands(scope, shape, inner, largest_sum, depth):
    dtype = scope.operand_type
    if dtype in FLOAT8:
        largest_sum = min(largest_sum, FLOAT8_SUMS)
    # The left operand comes first, since a pending tile is meant for it.
    most = min(math.isqrt(largest_sum // inner), TF32_OPERANDS)
    left = scope.tile((*shape[:-1], inner), depth, (dtype,), most)
    dtype = scope.pick(*FLOAT8[:2]) if dtype in FLOAT8 and scope.odd(0.3) else dtype
    most = min(largest_sum // inner // max(left.bound, 1), TF32_OPERANDS)
    right = scope.tile((*shape[:-2], inner, shape[-1]), depth * scope.chance(0.2), (dtype,), most)
    return left, right, inner * left.bound * right.bound


def dot(scope, left, right, onto=None, dtype=None):
    scope.loose_zeros = True
    arguments = [left, right, *([onto] if onto else [])]
    if left.dtype == "float32" and scope.odd(0.4):
        arguments.append(f"input_precision='{scope.pick('ieee', 'ieee', 'tf32x3')}'")
    if left.dtype in FLOAT8 and left.shape[-1] >= 32 and scope.odd(0.3):
        arguments.append(f"max_num_imprecise_acc={scope.pick(32, left.shape[-1])}")
    if len(arguments) == 2 and dtype == accumulator_type(left.dtype) and scope.extension(0.2):
        return f"({left} @ {right})"
    arguments.append(f"out_dtype=tl.{dtype or accumulator_type(left.dtype)}")
    return f"tl.dot({', '.join(map(str, arguments))})"


def product(scope, shape, depth):
    if not (inner := inner_extent(scope, shape)):
        return None
    in_half = scope.operand_type == "float16" and scope.odd(0.15)
    dtype = "float16" if in_half else accumulator_type(scope.operand_type)
    largest = min(EXACT[dtype], LARGEST_SUM) // 2
    left, right, bound = operands(scope, shape, inner, largest, depth)
    if scope.chance(0.7):
        return scope.define(dot(scope, left, right, dtype=dtype), shape, dtype, bound)
    onto = scope.tile(shape, 0, (dtype,), 256)
    fused, plain = dot(scope, left, right, onto, dtype), dot(scope, left, right, dtype=dtype)
    text = scope.pick(fused, f"{onto} + {plain}", f"{plain} - {onto}", f"{fused} + {onto}")
    return scope.define(text, shape, dtype, bound + 2 * onto.bound)


def scaled_product(scope, shape, depth):
    if len(shape) != 2 or not scope.holds((max(shape), 32), slack=2):
        return None
    rows, columns = shape
    scope.loose_zeros = True
    if not scope.portable and scope.chance(0.6):
        return microscaled_product(scope, shape, depth)
    left = scope.tile((rows, 32), depth, ("float8e4nv",), 4)
    scales = scope.tile((rows, 1), 0, ("uint8",), 2)
    right = scope.tile((32, columns), 0, ("bfloat16",), 4)
    text = f"tl.dot_scaled({left}, {scales} + 127, 'e4m3', {right}, None, 'bf16')"
    return scope.define(text, shape, "float32", 32 * 4 * 4 * 4)


def microscaled_product(scope, shape, depth):
    """In MXFP8, which Blackwell's tensor cores take as it is."""
    groups = 4 if scope.holds((max(shape), 128), slack=2) else 1
    left = scope.tile((shape[0], 32 * groups), depth, ("float8e4nv",), 4)
    right = scope.tile((32 * groups, shape[1]), 0, ("float8e5",), 4)
    scales = [f"{scope.tile((extent, groups), 0, ('uint8',), 2)} + 127" for extent in shape]
    text = f"tl.dot_scaled({left}, {scales[0]}, 'e4m3', {right}, {scales[1]}, 'e5m2')"
    return scope.define(text, shape, "float32", 32 * groups * 16 * 16)


def accumulator(scope):
    shape, dtype = scope.matrix_shape(), accumulator_type(scope.operand_type)
    first = scope.tile(shape, 1, (dtype,), 256) if scope.chance(0.25) else None
    bound = FLOAT8_SUMS if scope.operand_type in FLOAT8 else LARGEST_SUM
    tile = scope.define(first or f"tl.zeros({shape}, tl.{dtype})", shape, dtype, bound)
    tile.room, tile.is_result = bound - 256, True
    return tile


def accumulators(scope):
    return [tile for block in scope.own_blocks() for tile in block.tiles if tile.room]


def accumulate(scope, total=None):
    total = total or scope.pick(*accumulators(scope))
    allowance = total.room // 2 // scope.repeats()
    if allowance < 4:
        return
    before = total.name
    if scope.chance(0.1 if scope.is_plain else 0.2):  # as attention rescales its sum
        before = f"{total} * {scope.tile((*total.shape[:-1], 1), 1, (total.dtype,), 1)}"
    inner = inner_extent(scope, total.shape)
    if inner and scope.chance(0.85) and allowance >= 4 * inner:
        if scope.attends and scope.chance(0.8):
            scores(scope, (*total.shape[:-1], inner))
        depth = int(scope.chance(0.15)) if scope.is_plain else scope.pick(0, 0, 1, 2)
        left, right, bound = operands(scope, total.shape, inner, allowance, depth)
        forms = [dot(scope, left, right, before), f"{before} + {dot(scope, left, right)}"]
        scope.write(f"{total} = {scope.pick(*forms)}")
    else:
        term = scope.tile(total.shape, 2, (total.dtype,), allowance)
        scope.write(f"{total} = {before} + {term}")
        bound = term.bound
    total.room -= bound * scope.repeats()


def scores(scope, shape):
    """As in attention: a product with a tile from outside the loop, to be the next operand."""
    if not (inner := inner_extent(scope, shape)):
        return
    with scope.outside():
        queries = load(scope, (*shape[:-1], inner), scope.operand_type, LARGEST_INPUT)
    keys = load(scope, (*shape[:-2], inner, shape[-1]), scope.operand_type, LARGEST_INPUT)
    dtype, bound = accumulator_type(scope.operand_type), inner * LARGEST_INPUT**2
    scope.pending = scope.define(dot(scope, queries, keys), shape, dtype, bound)
    if scope.chance(0.5):
        scope.pending = normalised(scope, shape, 0)


KINDS = {product: 5, scaled_product: 0.15}
