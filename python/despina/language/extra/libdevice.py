"""NVIDIA's libdevice, element by element. Each function is the `__nv_` one of the same name.

An overload is chosen by the arguments' types. If none matches, literals adapt, and then narrower
floats and integers widen; a result computed for 16-bit floats is rounded back to them.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator

from despina.language import _semantics, _types
from despina.language._functions import primitive
from despina.language._tensor import Operand, tensor, to_tensor

# A signature is a letter for each argument, `>`, and one for the result. A predicate's result,
# `b`, is an int32 in libdevice.
_TYPES = {
    "f": _types.float32,
    "d": _types.float64,
    "i": _types.int32,
    "l": _types.int64,
    "u": _types.uint32,
    "U": _types.uint64,
}
_ROUNDINGS = ("rd", "rn", "ru", "rz")

# Functions with a float32 symbol that ends in `f`, and a float64 one that does not.
_REAL = {
    "x>x": "acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 "
    "erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2 "
    "logb nearbyint normcdf normcdfinv rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma "
    "trunc y0 y1",
    "xx>x": "atan2 copysign fdim fmod hypot nextafter pow remainder rhypot",
    "xxx>x": "fma norm3d rnorm3d",
    "xxxx>x": "norm4d rnorm4d",
    "xi>x": "ldexp scalbn",
    "ix>x": "jn yn",
    "x>i": "ilogb",
    "x>l": "llrint llround",
}
# Functions with one symbol, which is their name.
_SINGLE = {
    "f>f": "fast_cosf fast_exp10f fast_expf fast_log10f fast_log2f fast_logf fast_sinf fast_tanf "
    "saturatef",
    "ff>f": "fast_powf",
    "d>d": "rcp64h",
    "f>b": "finitef",
    "d>b": "isfinited",
    "f>i": "float_as_int float_as_uint",
    "i>f": "int_as_float",
    "u>f": "uint_as_float",
    "d>l": "double_as_longlong",
    "l>d": "longlong_as_double",
    "d>i": "double2hiint double2loint",
    "i>d": "int2double_rn",
    "u>d": "uint2double_rn",
    "ii>d": "hiloint2double",
    "iii>i": "byte_perm",
}
# Conversions with a symbol for each rounding. As in Triton, unsigned results are typed as signed.
_ROUNDED = {
    "d>f": "double2float",
    "d>i": "double2int double2uint",
    "d>l": "double2ll double2ull",
    "f>i": "float2int float2uint",
    "f>l": "float2ll float2ull",
    "i>f": "int2float",
    "u>f": "uint2float",
    "l>f": "ll2float",
    "U>f": "ull2float",
    "l>d": "ll2double",
    "U>d": "ull2double",
}
_IRREGULAR = {
    "abs": {"i>i": "abs", "l>l": "llabs", "f>f": "fabsf", "d>d": "fabs"},
    "brev": {"i>i": "brev", "l>l": "brevll"},
    "clz": {"i>i": "clz", "l>i": "clzll"},
    "fast_dividef": {"ff>f": "fast_fdividef"},
    "fast_tanhf": {"f>f": "tanhf"},
    "ffs": {"i>i": "ffs", "l>i": "ffsll"},
    "hadd": {"ii>i": "hadd", "uu>u": "uhadd"},
    "isinf": {"f>b": "isinff", "d>b": "isinfd"},
    "isnan": {"f>b": "isnanf", "d>b": "isnand"},
    "mul24": {"ii>i": "mul24", "uu>u": "umul24"},
    "mulhi": {"ii>i": "mulhi", "uu>u": "umulhi", "ll>l": "mul64hi", "UU>U": "umul64hi"},
    "popc": {"i>i": "popc", "l>i": "popcll"},
    "pow": {"fi>f": "powif", "di>d": "powi"},
    "rhadd": {"ii>i": "rhadd", "uu>u": "urhadd"},
    "rsqrt_rn": {"f>f": "frsqrt_rn"},
    "sad": {"iiu>i": "sad", "uuu>u": "usad"},
    "signbit": {"f>i": "signbitf", "d>i": "signbitd"},
}
_ROUNDED_ARITHMETIC = {"add": 2, "sub": 2, "mul": 2, "div": 2, "rcp": 1, "sqrt": 1}


def _named(table: dict[str, str]) -> Iterator[tuple[str, str]]:
    return ((name, signature) for signature, names in table.items() for name in names.split())


def _overloads() -> Iterator[tuple[str, str, str]]:
    """Each function's name, with a signature and its symbol."""
    for name, signature in _named(_REAL):
        yield name, signature.replace("x", "f"), f"{name}f"
        yield name, signature.replace("x", "d"), name
    for name, signature in _named(_SINGLE):
        yield name, signature, name
    for name, symbols in _IRREGULAR.items():
        yield from ((name, signature, symbol) for signature, symbol in symbols.items())
    for rounding in _ROUNDINGS:
        for name, signature in _named(_ROUNDED):
            yield f"{name}_{rounding}", signature, f"{name}_{rounding}"
        for name, arity in _ROUNDED_ARITHMETIC.items():
            for letter in "fd":
                yield (
                    f"{name}_{rounding}",
                    f"{letter * arity}>{letter}",
                    f"{letter}{name}_{rounding}",
                )
        yield f"fma_{rounding}", "fff>f", f"fmaf_{rounding}"
        yield f"fma_{rounding}", "ddd>d", f"fma_{rounding}"


def _cost(argument: Operand, parameter: _types.dtype) -> int | None:
    """How far `argument` is from `parameter`; None if passing it could lose its meaning."""
    given = to_tensor(argument).dtype
    if given is parameter:
        return 0
    if not isinstance(argument, tensor):
        return 1 if parameter.is_floating() or given.is_int() else None
    same_kind = given.is_floating() if parameter.is_floating() else given.is_int()
    growth = parameter.primitive_bitwidth - given.primitive_bitwidth
    return 8 + growth if same_kind and growth >= 0 else None


def _call(name: str, symbols: dict[str, str], args: tuple[Operand, ...]) -> tensor:
    candidates = []
    for signature in symbols:
        parameters = [_TYPES[letter] for letter in signature[:-2]]
        costs = [_cost(*pair) for pair in zip(args, parameters, strict=False)]
        if len(args) == len(parameters) and None not in costs:
            candidates.append((sum(cost or 0 for cost in costs), signature, parameters))
    if not candidates:
        known = [", ".join(_TYPES[each].codegen_name() for each in s[:-2]) for s in symbols]
        given = ", ".join(map(repr, args))
        raise TypeError(f"libdevice.{name} takes ({') or ('.join(known)}), got ({given})")

    _, signature, parameters = min(candidates, key=lambda candidate: candidate[0])
    operands = [
        argument.to(parameter)
        if isinstance(argument, tensor)
        else _semantics.full((), argument, parameter)
        for argument, parameter in zip(args, parameters, strict=True)
    ]
    symbol = f"__nv_{symbols[signature]}"
    if signature.endswith("b"):
        return _semantics.library_call(symbol, operands, _types.int32).to(_types.int1)
    result = _semantics.library_call(symbol, operands, _TYPES[signature[-1]])
    floats = {each.dtype for each in args if isinstance(each, tensor) and each.dtype.is_floating()}
    if result.dtype is _types.float32 and floats in ({_types.float16}, {_types.bfloat16}):
        return result.to(floats.pop())
    return result


def _define(name: str, symbols: dict[str, str]) -> Callable[..., tensor]:
    parameters = [
        inspect.Parameter(f"arg{n}", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Operand)
        for n in range(next(iter(symbols)).index(">"))
    ]
    signature = inspect.Signature(parameters, return_annotation="tensor")

    def function(*args: Operand, **kwargs: Operand) -> tensor:
        return _call(name, symbols, signature.bind(*args, **kwargs).args if kwargs else args)

    vars(function).update(__signature__=signature)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = "Calls " + " or ".join(f"`__nv_{each}`" for each in symbols.values()) + "."
    return primitive(function)


_DEFINED: dict[str, Callable[..., tensor]] = {}
_SYMBOLS: dict[str, dict[str, str]] = {}
for _name, _signature, _symbol in _overloads():
    _SYMBOLS.setdefault(_name, {})[_signature] = _symbol

__all__ = sorted(_SYMBOLS)


def __getattr__(name: str) -> Callable[..., tensor]:
    # Defining all two hundred functions would slow every import.
    if name not in _SYMBOLS:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    if name not in _DEFINED:
        _DEFINED[name] = _define(name, _SYMBOLS[name])
    return _DEFINED[name]


def __dir__() -> list[str]:
    return __all__
