"""`tl.tensor`: a scalar or a tile that the kernel computes at run time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeAlias, TypeVar

from despina.language import _semantics, _types
from despina.language._functions import primitive
from despina.language._rules import rules

Operand: TypeAlias = "tensor | float"
_Binary: TypeAlias = "Callable[[tensor, Operand], tensor]"
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _operator(rule: Callable[[Operand, Operand], tensor]) -> tuple[_Binary, _Binary]:
    """The methods for `tensor op other` and for `other op tensor`."""

    def forward(a: tensor, b: Operand) -> Any:
        return NotImplemented if hasattr(type(b), "_outranks_tensors") else rule(a, b)

    return primitive(forward), primitive(lambda b, a: rule(a, b))


def _comparison(rule: Callable[[Operand, Operand], tensor]) -> _Binary:
    return _operator(lambda a, b: rule(*with_typed_literals(a, b)))[0]


def _division(rule: Callable[[Operand, Operand], tensor]) -> tuple[_Binary, _Binary]:
    def widened(x: Operand) -> Operand:
        is_float8 = isinstance(x, tensor) and x.dtype.is_fp8()
        return _semantics.cast(x, _types.float32, False) if is_float8 else x

    return _operator(
        lambda a, b: rule(widened(a), widened(b)) if rules().divides_in_float32 else rule(a, b)
    )


def with_typed_literals(*operands: Operand) -> list[tensor]:
    """The operands as tensors, for an operation whose literals not every release types alike."""
    tensors = [each for each in operands if isinstance(each, tensor)]
    if len(tensors) in (0, len(operands)) or not rules().literals_adopt_types:
        return [to_tensor(each) for each in operands]
    model = functools.reduce(lambda a, b: _semantics.promote(a, b)[0], tensors)
    return [
        each if isinstance(each, tensor) else _semantics.promote(model, each)[1]
        for each in operands
    ]


class tensor:
    """A scalar or a tile. Operators work element by element, and broadcast as in NumPy.

    Most `tl` functions are also methods: `x.sum(0)` is `tl.sum(x, 0)`.
    """

    __slots__ = ("handle",)
    handle: _semantics.Handle
    #: Slices and indexes as NumPy does. `_indexing` defines it.
    __getitem__: ClassVar[Callable[[tensor, Any], tensor]]
    #: `a @ b` is `tl.dot(a, b)`. `_dot` defines it.
    __matmul__: ClassVar[Callable[[tensor, tensor], tensor]]

    def __init__(self, handle: _semantics.Handle, type: _types.dtype) -> None:
        if not isinstance(handle, _semantics.Handle):
            raise TypeError(
                f"tl.tensor takes another tensor's handle, got {handle!r}\n"
                "help: make a tensor with tl.full or tl.arange"
            )
        self.handle = handle
        self.handle = _semantics.bitcast(self, type).handle

    @property
    def dtype(self) -> _types.dtype:
        """The type of each element."""
        return _types.str_to_ty(self.handle.spelling)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents; none for a scalar."""
        return self.handle.shape

    @property
    def numel(self) -> int:
        """How many elements there are."""
        return math.prod(self.shape)

    @property
    def type(self) -> _types.dtype:
        """A `tl.block_type` for a tile, and the `dtype` of a scalar."""
        if not self.shape:
            return self.dtype
        gluon = _semantics.gluon_program()
        kind: _types.dtype = (
            gluon.type_of(self) if gluon else _types.block_type(self.dtype, self.shape)
        )
        return kind

    @property
    def T(self) -> tensor:
        """The transpose of a tile of rank 2."""
        return _semantics.permute(self, (1, 0))

    @primitive
    def to(
        self, dtype: _types.dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
    ) -> tensor:
        """The same as `tl.cast`."""
        if bitcast:
            return _semantics.bitcast(self, dtype)
        if fp_downcast_rounding not in (None, "rtne", "rtz"):
            raise ValueError(
                f"fp_downcast_rounding must be 'rtne' or 'rtz', got {fp_downcast_rounding!r}"
            )
        return _semantics.cast(self, dtype, fp_downcast_rounding == "rtz")

    @primitive
    def item(self) -> tensor:
        """The only element, as a scalar."""
        return _semantics.reshape(self, ())

    @primitive
    def logical_and(self, other: Operand) -> tensor:
        """Where neither is zero."""
        return self.to(_types.int1) & _semantics.cast(other, _types.int1, False)

    @primitive
    def logical_or(self, other: Operand) -> tensor:
        """Where either is not zero."""
        return self.to(_types.int1) | _semantics.cast(other, _types.int1, False)

    __add__, __radd__ = _operator(_semantics.add)
    __sub__, __rsub__ = _operator(_semantics.subtract)
    __mul__, __rmul__ = _operator(_semantics.multiply)
    __truediv__, __rtruediv__ = _division(_semantics.divide)
    __floordiv__, __rfloordiv__ = _operator(_semantics.truncating_divide)
    __mod__, __rmod__ = _division(_semantics.remainder)
    __pow__, __rpow__ = _operator(_semantics.power)
    __and__, __rand__ = _operator(_semantics.bitwise_and)
    __or__, __ror__ = _operator(_semantics.bitwise_or)
    __xor__, __rxor__ = _operator(_semantics.bitwise_xor)
    __lshift__, __rlshift__ = _operator(_semantics.shift_left)
    __rshift__, __rrshift__ = _operator(_semantics.shift_right)

    __lt__ = _comparison(_semantics.less)
    __le__ = _comparison(_semantics.less_equal)
    __gt__ = _comparison(_semantics.greater)
    __ge__ = _comparison(_semantics.greater_equal)
    _equals = _comparison(_semantics.equal)
    _differs = _comparison(_semantics.not_equal)

    def __eq__(self, other: Operand) -> tensor:  # type: ignore[override]
        return NotImplemented if other is None else self._equals(other)

    def __ne__(self, other: Operand) -> tensor:  # type: ignore[override]
        return NotImplemented if other is None else self._differs(other)

    __hash__ = object.__hash__

    def __neg__(self) -> tensor:
        return _semantics.negate(self)

    def __pos__(self) -> tensor:
        return self

    def __invert__(self) -> tensor:
        return _semantics.invert(self)

    def __abs__(self) -> tensor:
        return _semantics.absolute(self)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"cannot iterate over or unpack {self}\n"
            "help: index it, or reduce it with tl.sum, tl.any or tl.all. For the indices too, give "
            "tl.max or tl.topk return_indices=True"
        )

    def __index__(self) -> int:
        """The value of an integer that is a constant after all, such as `half = BLOCK // 2`."""
        known = _semantics.known_value(self)
        if known is None:
            raise TypeError(f"expected an integer known at compile time, got {self}")
        return int(known)

    def __bool__(self) -> bool:
        known = _semantics.known_value(self)
        if known is None:
            raise TypeError(f"expected a condition known at compile time, got {self}")
        return bool(known)

    def __repr__(self) -> str:
        return _type_name(self.dtype) + (str(list(self.shape)) if self.shape else "")


def _type_name(element: _types.dtype) -> str:
    if isinstance(element, _types.pointer_type):
        return f"{element.name.partition('<')[0]}<{_type_name(element.element_ty)}>"
    return element.codegen_name()


def method(fn: _Function) -> _Function:
    """Marks a primitive that is also a method of `tl.tensor`."""
    marked: Any = primitive(fn)
    setattr(tensor, fn.__name__, marked)
    return marked  # type: ignore[no-any-return]


@primitive
def to_tensor(x: Operand) -> tensor:
    """`x` itself, or a number as a scalar: `int32` or `float32`, or wider if need be."""
    return x if isinstance(x, tensor) else _semantics.to_tensor(x)
