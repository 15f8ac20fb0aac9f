"""Mathematical functions, element by element.

Floats narrower than 32 bits are computed in `float32` and rounded back. On a GPU, `float32`
division, `exp`, `exp2`, `sqrt` and `rsqrt` are the hardware's approximations.
"""

from __future__ import annotations

from typing import TypeVar

from despina.language import _semantics, _types
from despina.language._functions import primitive
from despina.language._rules import rules
from despina.language._tensor import Operand, method, tensor, to_tensor, with_typed_literals

__all__ = [
    "abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "isnan", "log",
    "log1p", "log2", "rsqrt", "sin", "sqrt", "sqrt_rn", "tanh", "umulhi",
]  # fmt: skip

#: Part of the interface of Triton's module of this name.
T = TypeVar("T")


@method
def abs(x: Operand) -> tensor:
    """The absolute value of `x`."""
    return _semantics.absolute(x)


@method
def exp(x: Operand) -> tensor:
    """e to the power `x`."""
    return _semantics.math_function("exp", (x,))


@method
def exp2(x: Operand) -> tensor:
    """2 to the power `x`."""
    return _semantics.math_function("exp2", (x,))


@method
def log(x: Operand) -> tensor:
    """The natural logarithm of `x`."""
    return _semantics.math_function("log", (x,))


@method
def log1p(x: Operand) -> tensor:
    """`log(1 + x)`, which stays accurate for a small `x`."""
    return _from_libdevice("log1p", x)


@method
def log2(x: Operand) -> tensor:
    """The logarithm of `x` to base 2."""
    return _semantics.math_function("log2", (x,))


@method
def sin(x: Operand) -> tensor:
    """The sine of `x`, in radians."""
    return _semantics.math_function("sin", (x,))


@method
def cos(x: Operand) -> tensor:
    """The cosine of `x`, in radians."""
    return _semantics.math_function("cos", (x,))


@method
def tanh(x: Operand) -> tensor:
    """The hyperbolic tangent of `x`."""
    return _from_libdevice("tanh", x)


@method
def isnan(x: Operand) -> tensor:
    """Whether `x` is NaN, as `int1`. An integer never is."""
    x = to_tensor(x)
    return x != x


@method
def sqrt(x: Operand) -> tensor:
    """The square root of `x`, approximately."""
    return _semantics.math_function("sqrt", (x,))


@method
def rsqrt(x: Operand) -> tensor:
    """One over the square root of `x`, approximately."""
    return _semantics.math_function("rsqrt", (x,))


@method
def erf(x: Operand) -> tensor:
    """The error function of `x`."""
    return _semantics.math_function("erf", (x,))


@method
def floor(x: Operand) -> tensor:
    """The greatest whole number that is at most `x`."""
    return _semantics.math_function("floor", (x,))


@method
def ceil(x: Operand) -> tensor:
    """The least whole number that is at least `x`."""
    return _semantics.math_function("ceil", (x,))


@primitive
def fma(x: Operand, y: Operand, z: Operand) -> tensor:
    """`x * y + z`, rounded once."""
    return _semantics.math_function("fma", with_typed_literals(x, y, z))


@primitive
def umulhi(x: Operand, y: Operand) -> tensor:
    """The upper half of the product of `x` and `y`, both taken as unsigned."""
    product = _semantics.multiply_high(*with_typed_literals(x, y))
    if product.dtype.primitive_bitwidth < 32:
        raise TypeError(f"tl.umulhi needs integers of 32 or 64 bits, got {x} and {y}")
    return product


@method
def sqrt_rn(x: Operand) -> tensor:
    """The square root of `x`, correctly rounded."""
    return _correctly_rounded("sqrt_rn", x)


@primitive
def div_rn(x: Operand, y: Operand) -> tensor:
    """`x / y`, correctly rounded."""
    return _correctly_rounded("div_rn", x, y)


@primitive
def fdiv(x: Operand, y: Operand, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """`x / y` for floats; correctly rounded if `ieee_rounding`.

    `approx` is quicker still, for `float32` only. It may give zero where `abs(y)` passes 2**126.
    """
    if ieee_rounding and approx:
        raise ValueError("tl.fdiv takes ieee_rounding or approx, not both")
    x, y = with_typed_literals(x, y)
    if approx:
        if _types.float64 in (x.dtype, y.dtype):
            raise TypeError(f"tl.fdiv with approx needs float32, got {x} and {y}")
        operands = [x.to(_types.float32), y.to(_types.float32)]
        return _semantics.library_call("__nv_fast_fdividef", operands, _types.float32)
    quotient = div_rn(x, y) if ieee_rounding else x / y
    keeps_type = x.dtype is y.dtype and x.dtype.is_floating() and not rules().divides_in_float32
    return quotient.to(x.dtype) if keeps_type else quotient


def _from_libdevice(name: str, x: Operand) -> tensor:
    x = to_tensor(x)
    if not x.dtype.is_floating():
        raise TypeError(f"tl.{name} needs floats, got {x}")
    if x.dtype is _types.float64:
        return _semantics.library_call(f"__nv_{name}", [x], x.dtype)
    wide = x.to(_types.float32)
    return _semantics.library_call(f"__nv_{name}f", [wide], wide.dtype).to(x.dtype)


def _correctly_rounded(name: str, *arguments: Operand) -> tensor:
    operands = with_typed_literals(*arguments)
    if not any(operand.dtype.is_floating() for operand in operands):
        raise TypeError(f"tl.{name} needs floats, got {' and '.join(map(repr, operands))}")
    is_double = any(operand.dtype is _types.float64 for operand in operands)
    prefix, dtype = ("d", _types.float64) if is_double else ("f", _types.float32)
    operands = [operand.to(dtype) for operand in operands]
    return _semantics.library_call(f"__nv_{prefix}{name}", operands, dtype)
