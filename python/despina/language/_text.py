"""f-strings. One that holds a tensor is formatted late, so that `print` can show its values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from despina.language._aggregates import Aggregate
from despina.language._tensor import tensor


class _Field(Aggregate):
    """`{value:spec}`. While `value` is a tensor, it shows its type."""

    def __init__(self, value: Any, spec: str) -> None:
        self.value = value
        self.spec = spec

    def __repr__(self) -> str:
        if not self.spec or isinstance(self.value, tensor):
            return str(self.value)
        if not self.value.shape:
            return format(self.value, self.spec)
        return "[" + " ".join(repr(_Field(part, self.spec)) for part in self.value) + "]"


class _Text(Aggregate):
    def __init__(self, pieces: Sequence[str | _Field]) -> None:
        self.pieces = tuple(pieces)

    def __repr__(self) -> str:
        return "".join(map(str, self.pieces))


def format_value(value: Any, conversion: int, spec: str) -> str | _Field:
    """One replacement field. `conversion` is the code of the letter after `!`, or -1."""
    if isinstance(value, tensor):
        return _Field(value, spec)
    converters = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
    return format(converters[conversion](value) if conversion in converters else value, spec)


def join_text(pieces: Sequence[str | _Field]) -> str | _Text:
    strings = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(strings) if len(strings) == len(pieces) else _Text(pieces)


def pieces_of(item: Any) -> list[Any]:
    """The strings and tensors of an f-string; anything else alone."""
    if not isinstance(item, _Text):
        return [item]
    return [piece.value if isinstance(piece, _Field) else piece for piece in item.pieces]
