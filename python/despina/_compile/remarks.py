"""What the compiler says of its fast paths."""

from __future__ import annotations

from typing import Any, NamedTuple


class _Told(NamedTuple):
    file: str
    line: int
    column: int
    fast_path: str
    message: str


class Remark(_Told):
    """What a fast path did at one line, or why it did not apply."""

    #: Names what was done, or the reason. Unlike the message, it is meant for programs.
    id = ""
    declined = False
    #: What would allow the fast path. It is empty where nothing would, or the choice is the best.
    remedy = ""


def remark_from(fields: tuple[Any, ...]) -> Remark:
    *told, identifier, declined, remedy = fields
    remark = Remark(*told)
    remark.id, remark.declined, remark.remedy = identifier, declined, remedy
    return remark
