"""Turns a Python function of a kernel's arguments into a C expression.

The function is called with stand-ins that record what is done to them. A branch on one is a fork:
the function is called again for each way through it, and the results are joined with `?:`.

    min(n, 8)  ==>  ((8 < n) ? 8 : n)
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

_MOST_BRANCHES = 16
#: The branches taken so far in this call of the traced function.
_decisions: ContextVar[dict[str, bool]] = ContextVar("despina_export_decisions")


class Inexpressible(TypeError):
    """The function does something that an exported launcher cannot."""


class _Fork(BaseException):  # so that the traced function does not catch it
    def __init__(self, condition: str) -> None:
        self.condition = condition


def literal(value: int) -> str:
    if not -(2**63) <= value < 2**63:
        raise Inexpressible(f"{value} does not fit in a signed 64-bit integer")
    return "INT64_MIN" if value == -(2**63) else str(int(value))


def expression(value: Any) -> str:
    """The C for an integer, whether it is known now or only at the launch."""
    if type(value) is Integer:
        return value.text
    if not hasattr(value, "__index__"):
        raise Inexpressible(f"an integer is needed, got {value!r}")
    return literal(operator.index(value))


def _binary(form: str, is_reflected: bool = False) -> Any:
    def apply(self: Integer, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        operands = self.text, expression(other)
        return Integer(form.format(*(reversed(operands) if is_reflected else operands)))

    return apply


def _both_ways(form: str) -> tuple[Any, Any]:
    return _binary(form), _binary(form, is_reflected=True)


def _comparison(form: str, is_reflected: bool = False) -> Any:
    """It forks at once, since only a real bool can pass `is True`."""
    apply = _binary(form, is_reflected)

    def compare(self: Integer, other: Any) -> Any:
        result = apply(self, other)
        return result if result is NotImplemented else bool(result)

    return compare


class Integer:
    """An integer that is known only at the launch. parts/binding.c defines its arithmetic."""

    def __init__(self, text: str) -> None:
        self.text = text

    __add__, __radd__ = _both_ways("add(self, {}, {})")
    __sub__, __rsub__ = _both_ways("subtract(self, {}, {})")
    __mul__, __rmul__ = _both_ways("multiply(self, {}, {})")
    __floordiv__, __rfloordiv__ = _both_ways("divide(self, {}, {})")
    __mod__, __rmod__ = _both_ways("modulo(self, {}, {})")
    __lshift__, __rlshift__ = _both_ways("shift_left(self, {}, {})")
    __rshift__, __rrshift__ = _both_ways("shift_right(self, {}, {})")
    __and__, __rand__ = _both_ways("({} & {})")
    __or__, __ror__ = _both_ways("({} | {})")
    __xor__, __rxor__ = _both_ways("({} ^ {})")
    __lt__, __gt__ = _comparison("({} < {})"), _comparison("({} < {})", is_reflected=True)
    __le__, __ge__ = _comparison("({} <= {})"), _comparison("({} <= {})", is_reflected=True)
    __eq__ = _comparison("({} == {})")
    __ne__ = _comparison("({} != {})")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(n, int)` takes the branch that a launch would."""
        return int

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __truediv__(self, other: Any) -> _Quotient:
        return _Quotient(self, other)

    def __rtruediv__(self, other: Any) -> _Quotient:
        return _Quotient(other, self)

    def bit_length(self) -> Integer:
        return Integer(f"bit_length({self.text})")

    def __bool__(self) -> bool:
        decisions = _decisions.get()
        if self.text not in decisions:
            raise _Fork(self.text)
        return decisions[self.text]

    def _need_value(self, *unused: object) -> NoReturn:
        raise Inexpressible("it needs the value of an integer that is known only at the launch")

    __index__ = __hash__ = __str__ = __format__ = _need_value


class Unknown:
    """A value that may be passed around, but not looked at."""

    def __init__(self, what: str, **known: Any) -> None:
        self._what = what
        vars(self).update(known)

    def _refuse(self, *unused: object) -> NoReturn:
        raise Inexpressible(f"it depends on {self._what}")

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __and__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __neg__ = _refuse
    __getattr__ = __index__ = __float__ = __len__ = __getitem__ = __str__ = _refuse


class _Quotient(Unknown):
    """`a / b`, which only `math.ceil` and `math.floor` make an integer again."""

    def __init__(self, dividend: Any, divisor: Any) -> None:
        super().__init__("a division that gives a float")
        self.dividend, self.divisor = dividend, divisor

    def __floor__(self) -> Any:
        return self.dividend // self.divisor

    def __ceil__(self) -> Any:
        return -(-self.dividend // self.divisor)


def trace(function: Callable[[], Any]) -> str:
    """The C for the integer that `function` returns."""

    def explore(decisions: dict[str, bool]) -> str:
        token = _decisions.set(decisions)
        try:
            return expression(function())
        except _Fork as fork:
            condition = fork.condition
        finally:
            _decisions.reset(token)
        if len(decisions) == _MOST_BRANCHES:
            raise Inexpressible(f"it branches more than {_MOST_BRANCHES} times on its arguments")
        yes, no = (explore({**decisions, condition: taken}) for taken in (True, False))
        return yes if yes == no else f"({condition} != 0 ? {yes} : {no})"

    return explore({})
