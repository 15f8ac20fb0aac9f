"""Element-wise operations other than operators and mathematical functions."""

from __future__ import annotations

import ast
import enum
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from despina.language import _semantics, _types
from despina.language._constexpr import as_tuple, static_int
from despina.language._functions import primitive
from despina.language._overflow import sanitized
from despina.language._rules import rules
from despina.language._shapes import join, reshape, split
from despina.language._tensor import Operand, method, tensor, to_tensor, with_typed_literals


class PropagateNan(enum.Enum):
    """Whether a minimum or maximum with a NaN operand is NaN (`ALL`) or the other operand."""

    NONE = 0
    ALL = 0xFFFF


def widen_bfloat16(x: Operand) -> tensor:
    """`x` as a tensor, and in `float32` if it was `bfloat16` and the release widens that."""
    x = to_tensor(x)
    return x.to(_types.float32) if x.dtype is _types.bfloat16 and not rules().keeps_bfloat16 else x


def _propagates(choice: PropagateNan) -> bool:
    if not isinstance(choice, PropagateNan):
        raise TypeError(f"propagate_nan must be a tl.PropagateNan, got {choice!r}")
    return choice is PropagateNan.ALL


@method
def cast(
    input: Operand,
    dtype: _types.dtype,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
) -> tensor:
    """`input` converted to `dtype`, or with `bitcast` its bits reinterpreted.

    Floats narrow to nearest-even, or toward zero with `"rtz"`; 8-bit floats saturate. A float
    becomes an integer by truncation, and saturates.
    """
    return to_tensor(input).to(dtype, fp_downcast_rounding, bitcast)


@primitive
def add(x: Operand, y: Operand, sanitize_overflow: bool = True) -> tensor:
    """`x + y`. Integers wrap, which is an error in debug mode if `sanitize_overflow`."""
    return sanitized(ast.Add, x, y, sanitize_overflow)


@primitive
def sub(x: Operand, y: Operand, sanitize_overflow: bool = True) -> tensor:
    """`x - y`. Integers wrap, which is an error in debug mode if `sanitize_overflow`."""
    return sanitized(ast.Sub, x, y, sanitize_overflow)


@primitive
def mul(x: Operand, y: Operand, sanitize_overflow: bool = True) -> tensor:
    """`x * y`. Integers wrap, which is an error in debug mode if `sanitize_overflow`."""
    return sanitized(ast.Mult, x, y, sanitize_overflow)


@method
def cdiv(x: Operand, div: Operand) -> tensor:
    """`x / div` rounded up, for positive integers."""
    return to_tensor((x + (div - 1)) // div)


@primitive
def where(condition: Operand, x: Operand, y: Operand) -> tensor:
    """`x` where `condition` holds, and `y` elsewhere. Both are always computed."""
    return _semantics.where(condition, x, y)


@primitive
def minimum(x: Operand, y: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The lesser of `x` and `y`. Before Triton 3.9, `bfloat16` gives `float32`."""
    x, y = map(widen_bfloat16, with_typed_literals(x, y))
    return _semantics.minimum(x, y, _propagates(propagate_nan))


@primitive
def maximum(x: Operand, y: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The greater of `x` and `y`. Before Triton 3.9, `bfloat16` gives `float32`."""
    x, y = map(widen_bfloat16, with_typed_literals(x, y))
    return _semantics.maximum(x, y, _propagates(propagate_nan))


@primitive
def clamp(
    x: Operand, min: Operand, max: Operand, propagate_nan: PropagateNan = PropagateNan.NONE
) -> tensor:
    """`x` brought into the interval from `min` to `max`."""
    x, min, max = with_typed_literals(x, min, max)
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


@primitive
def swizzle2d(
    i: Operand, j: Operand, size_i: Operand, size_j: Operand, size_g: Operand
) -> tuple[tensor, tensor]:
    """Maps a row-major walk over a matrix to one that goes down `size_g` rows at a time."""
    step = to_tensor(i * size_j + j)
    per_group = size_g * size_j
    first_row = step // per_group * size_g
    height = minimum(size_i - first_row, size_g)
    within = step % per_group
    return first_row + within % height, within // height


@primitive
def inline_asm_elementwise(
    asm: str,
    constraints: str,
    args: Sequence[Operand],
    dtype: _types.dtype | Sequence[_types.dtype],
    is_pure: bool,
    pack: int,
) -> Any:
    """Applies PTX to `pack` elements of `args` at a time. Several `dtype`s give a tuple.

    `constraints` are LLVM's, with `n` for an integer constant. Elements narrower than 32 bits are
    packed into 32-bit registers.
    """
    if not isinstance(asm, str) or not isinstance(constraints, str):
        raise TypeError(f"inline PTX and its constraints are strings, got {asm!r}, {constraints!r}")
    args, pack = as_tuple(args), static_int(pack, "pack")
    asm, constraints = _write_immediates(asm, constraints, args, pack)
    results = _semantics.inline_asm(asm, constraints, args, as_tuple(dtype), bool(is_pure), pack)
    return results[0] if isinstance(dtype, _types.dtype) else tuple(results)


def _write_immediates(
    asm: str, constraints: str, args: Sequence[Operand], pack: int
) -> tuple[str, str]:
    """Puts each `n` or `i` operand's value in the text. It stays on as an unused register."""
    letters = [each.strip() for each in constraints.split(",")]
    if "n" not in letters and "i" not in letters:
        return asm, constraints
    position = sum(letter.startswith("=") for letter in letters)
    for operand in map(to_tensor, args):
        bits = max(operand.dtype.primitive_bitwidth, 8)
        registers = -(-pack // max(32 // bits, 1))
        for index in range(position, min(position + registers, len(letters))):
            if letters[index] in ("n", "i"):
                value = static_int(operand, f"operand ${index}, an immediate,")
                asm = re.sub(rf"\$(?:{index}(?!\d)|\{{{index}\}})", str(value), asm)
                letters[index] = "l" if bits == 64 else "r"
        position += registers
    return asm, ",".join(letters)


@primitive
def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Operand],
    arg_type_symbol_dict: Mapping[tuple[_types.dtype, ...], tuple[str, _types.dtype]],
    is_pure: bool,
) -> tensor:
    """Calls libdevice. The dictionary maps argument types to a symbol and its result's type."""
    operands = [to_tensor(argument) for argument in args]
    overload = arg_type_symbol_dict.get(tuple(operand.dtype for operand in operands))
    if overload is None:
        known = " or ".join(f"({', '.join(map(str, types))})" for types in arg_type_symbol_dict)
        raise TypeError(f"the function takes {known}, got {', '.join(map(repr, operands))}")
    return _semantics.library_call(overload[0], operands, overload[1])


@primitive
def map_elementwise(scalar_fn: Any, *args: Operand, pack: int = 1) -> Any:
    """Applies a `@jit` function of scalars to each element. It may branch and loop on them.

    With `pack`, the function takes that many elements of each argument in turn, and returns that
    many of each result. Its branches and loops may compute and load, but not store.
    """
    pack = static_int(pack, "pack")
    tiles = _semantics.broadcast_together(args)
    if not tiles or pack < 1 or tiles[0].numel % pack:
        raise ValueError(f"tl.map_elementwise cannot take {pack} elements at a time of {tiles}")
    lanes = [lane for tile in tiles for lane in _deal(tile, pack)]
    returned = as_tuple(_semantics.call_elementwise(scalar_fn, tuple(lanes)))
    if len(returned) % pack:
        raise ValueError(f"the function must return a multiple of {pack} values, got {returned}")
    spread = [_semantics.broadcast_to(result, lanes[0].shape) for result in returned]
    results = [
        reshape(_collect(spread[first : first + pack]), tiles[0].shape)
        for first in range(0, len(spread), pack)
    ]
    return results[0] if len(results) == 1 else tuple(results)


def _deal(tile: tensor, count: int) -> list[tensor]:
    """`count` tiles, of which the `k`th has every element whose index is `k` modulo `count`."""
    if count == 1:
        return [tile]
    even, odd = (_deal(half, count // 2) for half in split(reshape(tile, tile.numel // 2, 2)))
    return [lane for pair in zip(even, odd, strict=True) for lane in pair]


def _collect(lanes: list[tensor]) -> tensor:
    """The inverse of `_deal`, up to shape."""
    return lanes[0] if len(lanes) == 1 else join(_collect(lanes[::2]), _collect(lanes[1::2]))


def _extreme(on_constants: Any, on_tensors: Any) -> Any:
    @primitive
    def extreme(*args: Any, **options: Any) -> Any:
        values = args[0] if len(args) == 1 else args
        if not any(isinstance(value, tensor) for value in values):
            return on_constants(values, **options)
        return functools.reduce(functools.partial(on_tensors, **options), values)

    return extreme


# What Python's `min` and `max` mean in a kernel.
builtin_min = _extreme(min, minimum)
builtin_max = _extreme(max, maximum)
