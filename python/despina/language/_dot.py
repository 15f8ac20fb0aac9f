"""Matrix multiplication."""

from __future__ import annotations

import math

from despina.language import _semantics, _types
from despina.language._constexpr import static_int
from despina.language._elementwise import maximum, where
from despina.language._functions import primitive
from despina.language._shapes import broadcast_to, join, merge_pairs, reshape, trans
from despina.language._tensor import tensor, to_tensor

_FORMATS = {
    "e2m1": _types.uint8,
    "e4m3": _types.float8e4nv,
    "e5m2": _types.float8e5,
    "bf16": _types.bfloat16,
    "fp16": _types.float16,
}
#: The oldest chip whose tensor cores apply scales.
_FIRST_WITH_SCALES = 100


@primitive
def dot(
    input: tensor,
    other: tensor,
    acc: tensor | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: _types.dtype | None = None,
) -> tensor:
    """`input @ other + acc`, over any leading batch axes.

    The result is `int32` for `int8`, `float64` for `float64`, and otherwise `float32`; `float16`
    and 8-bit floats may ask for `float16`. For `float32`, `input_precision="tf32"`, the default,
    permits dropping the operands' low 13 bits, and `"ieee"` does not. On a GPU, `"tf32x3"` and
    `"bf16x6"` come close to `"ieee"` on tensor cores, and `"bf16x3"` keeps about 16 bits.
    `max_num_imprecise_acc` limits how many products of 8-bit floats may be summed at reduced
    precision.
    """
    if input_precision is not None and allow_tf32 is not None:
        raise ValueError("tl.dot takes input_precision or allow_tf32, not both")
    if input_precision is None:
        options = _semantics.options()
        setting = options.default_dot_precision if options else ""
        input_precision = setting or ("tf32" if allow_tf32 is None or allow_tf32 else "ieee")
    if max_num_imprecise_acc is not None:
        max_num_imprecise_acc = static_int(max_num_imprecise_acc, "max_num_imprecise_acc")
    wanted = _types.float32 if out_dtype is None else out_dtype
    precision = str(input_precision).lower()
    return _semantics.dot(input, other, acc, precision, max_num_imprecise_acc, wanted)


@primitive
def _matmul(left: tensor, right: tensor) -> tensor:
    """`left @ right`. As in NumPy, a vector is a row on the left and a column on the right."""
    if not (isinstance(right, tensor) and left.shape and right.shape):
        raise TypeError(f"@ needs two tiles, got {left} and {right!r}\nhelp: scale with *")
    rows = left if len(left.shape) > 1 else left[None, :]
    columns = right if len(right.shape) > 1 else right[:, None]
    batch = max(rows.shape[:-2], columns.shape[:-2], key=lambda axes: (len(axes), math.prod(axes)))
    rows, columns = (broadcast_to(each, *batch, *each.shape[-2:]) for each in (rows, columns))
    return reshape(dot(rows, columns), (*batch, *left.shape[-2:-1], *right.shape[1:][-1:]))


tensor.__matmul__ = _matmul


@primitive
def dot_scaled(
    lhs: tensor,
    lhs_scale: tensor | None,
    lhs_format: str,
    rhs: tensor,
    rhs_scale: tensor | None,
    rhs_format: str,
    acc: tensor | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: _types.dtype = _types.float32,
) -> tensor:
    """The product of two matrices in microscaling formats.

    A format is `"e2m1"`, `"e4m3"`, `"e5m2"`, `"bf16"` or `"fp16"`. `"e2m1"` packs two elements in
    a byte, the first in the low bits, along K unless `k_pack` is false. Each scale covers a group
    of consecutive elements along K, and is a `uint8` exponent (e8m0) or a float; `lhs_scale` is
    `[M, groups]` and `rhs_scale` is `[N, groups]`. `fast_math` ignores that 255 means NaN.

    Blackwell's tensor cores take MXFP8, MXFP4 and NVFP4 as they are, and ignore the sign of an
    NVFP4 scale, which the format does not have. Anything else is computed in 16-bit floats.
    """
    half = _types.float16 if "fp16" in (lhs_format, rhs_format) else _types.bfloat16
    left = _decode(lhs, lhs_format, packed_axis=-1 if lhs_k_pack else -2)
    right = _decode(rhs, rhs_format, packed_axis=-2 if rhs_k_pack else -1)
    if lhs_scale is not None:
        left = left.to(_types.float32) * _spread(lhs_scale, left.shape, fast_math)
    if rhs_scale is not None:
        rows = (*right.shape[:-2], right.shape[-1], right.shape[-2])
        right = right.to(_types.float32) * trans(_spread(rhs_scale, rows, fast_math))
    expanded = dot(left.to(half), right.to(half), acc, out_dtype=out_dtype)

    options = _semantics.options()
    if not options or options.capability < _FIRST_WITH_SCALES:
        return expanded
    if lhs_scale is None or rhs_scale is None or not (lhs_k_pack and rhs_k_pack):
        return expanded
    return _semantics.dot_scaled(
        to_tensor(lhs).to(_FORMATS[lhs_format], bitcast=True),
        to_tensor(rhs).to(_FORMATS[rhs_format], bitcast=True),
        broadcast_to(to_tensor(0).to(expanded.dtype), expanded.shape) if acc is None else acc,
        to_tensor(lhs_scale),
        to_tensor(rhs_scale),
        expanded,
    )


def _decode(operand: tensor, format: str, packed_axis: int) -> tensor:
    if format not in _FORMATS:
        raise ValueError(f"a format must be one of {', '.join(_FORMATS)}, got {format!r}")
    operand = to_tensor(operand)
    if len(operand.shape) < 2 or not (operand.dtype.is_int() or operand.dtype is _FORMATS[format]):
        raise TypeError(f"{operand} cannot hold a matrix of {format}")
    elements = operand.to(_FORMATS[format], bitcast=True)
    if format != "e2m1":
        return elements
    pairs = join(_decode_e2m1(elements & 0xF), _decode_e2m1(elements >> 4))
    return merge_pairs(pairs, packed_axis % len(operand.shape), alternate=True)


def _decode_e2m1(nibbles: tensor) -> tensor:
    """A sign, two exponent bits with bias 1, and one mantissa bit, as `bfloat16`."""
    bits = nibbles.to(_types.uint16)
    size = bits & 7
    magnitude = where(size < 2, size * 0x3F00, (size << 6) + 0x3F00)  # 0x3F00 is 0.5
    return (magnitude | (bits & 8) << 12).to(_types.bfloat16, bitcast=True)


def _spread(scale: tensor, shape: tuple[int, ...], fast_math: bool) -> tensor:
    """One `float32` factor for each element of a matrix of `shape`, whose last axis is K."""
    scale = to_tensor(scale)
    if scale.shape[:-1] != shape[:-1] or shape[-1] % scale.shape[-1]:
        raise ValueError(f"{scale} cannot scale rows of shape {list(shape)}")
    if scale.dtype.is_floating():
        factors = scale.to(_types.float32)
    else:
        exponents = scale.to(_types.uint8, bitcast=True).to(_types.int32)
        # The least exponent, 2**-127, is subnormal in float32.
        factors = maximum(exponents << 23, 1 << 22).to(_types.float32, bitcast=True)
        if not fast_math:
            factors = where(exponents == 0xFF, float("nan"), factors)
    group = shape[-1] // scale.shape[-1]
    return reshape(broadcast_to(factors[..., None], *scale.shape, group), shape)
