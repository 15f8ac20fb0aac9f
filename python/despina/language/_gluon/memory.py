"""What buffers in shared memory and in tensor memory have in common."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from despina.language import _types
from despina.language._aggregates import Aggregate
from despina.language._gluon.bits import Shape
from despina.language._gluon.types import base_type
from despina.language._tensor import tensor


class BufferType(base_type):
    element_ty: _types.dtype
    shape: Shape
    layout: Any

    def _identity(self) -> tuple[Any, ...]:
        """A view's layout does not say where its elements are, so each memory adds that."""
        return type(self), self.element_ty, self.shape, self.layout

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BufferType) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


_Type = TypeVar("_Type", bound=BufferType)


class Buffer(Aggregate, Generic[_Type]):
    def __init__(self, handle: tensor, type: _Type) -> None:
        self._handle = handle
        self.type = type

    def __repr__(self) -> str:
        return repr(self.type)

    @property
    def dtype(self) -> _types.dtype:
        return self.type.element_ty

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def layout(self) -> Any:
        return self.type.layout
