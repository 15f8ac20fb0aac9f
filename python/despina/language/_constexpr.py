"""`tl.constexpr`, and the reading of arguments that must be known at compile time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

# In a kernel a constexpr is its value, so type checkers should accept it anywhere.
if TYPE_CHECKING:
    _AnyValue = Any
else:
    _AnyValue = object


class constexpr_type(NamedTuple):
    """The type of a compile-time value is the value itself."""

    value: Any


class constexpr(_AnyValue):  # type: ignore[misc]
    """A value that is known when the kernel is compiled.

    As an annotation it marks a parameter or a variable as such. As a wrapper it marks a global
    that kernels may read, and behaves like its `value`.
    """

    def __init__(self, value: Any) -> None:
        self.value: Any = unwrap(value)

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    def logical_and(self, other: Any) -> constexpr:
        """`self and other`."""
        return constexpr(self.value and unwrap(other))

    def logical_or(self, other: Any) -> constexpr:
        """`self or other`."""
        return constexpr(self.value or unwrap(other))

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __getitem__(self, index: Any) -> Any:
        return self.value[unwrap(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def _forward(function: Callable[..., Any], order: int = 1) -> Callable[..., constexpr]:
    return lambda *operands: constexpr(function(*map(unwrap, operands[::order])))


def _forward_operators() -> None:
    arithmetic = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
    bitwise = ["lshift", "rshift", "and", "or", "xor"]
    for name in [*arithmetic, *bitwise, "neg", "pos", "invert", "eq", "ne", "lt", "le", "gt", "ge"]:
        function = getattr(operator, f"__{name}__")
        setattr(constexpr, f"__{name}__", _forward(function))
        if name in arithmetic or name in bitwise:
            setattr(constexpr, f"__r{name}__", _forward(function, order=-1))


_forward_operators()


def unwrap(value: Any) -> Any:
    """`value` without its `tl.constexpr`, if it has one."""
    return value.value if isinstance(value, constexpr) else value


def static_int(value: Any, what: str) -> int:
    """`value`, which is described as `what` if it is not an integer known at compile time."""
    try:
        number = operator.index(value)
    except TypeError:
        advice = "\nhelp: annotate its parameter with tl.constexpr" * hasattr(value, "handle")
        raise TypeError(
            f"{what} must be an integer known at compile time, got {value!r}{advice}"
        ) from None
    if abs(number) >= 2**63:
        raise ValueError(f"{what} is out of range: {number}")
    return number


def static_ints(values: Any, what: str) -> tuple[int, ...]:
    """The integers of `f(1)`, `f((1, 2))` or, given its `*args`, `f(1, 2)`."""
    values = as_tuple(values)
    if len(values) == 1:
        values = as_tuple(values[0])
    return tuple([static_int(value, what) for value in values])


def as_tuple(values: Any) -> tuple[Any, ...]:
    """A sequence as a tuple, or anything else as a tuple of one."""
    values = unwrap(values)
    return tuple(values) if isinstance(values, tuple | list) else (values,)


class Unavailable:
    """A variable with no one value at this point. `reason` is the error if it is read."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
