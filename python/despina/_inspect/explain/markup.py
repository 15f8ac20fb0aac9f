"""Builds HTML and SVG so that text can only ever be text."""

from __future__ import annotations

import html
from collections.abc import Iterable

from despina._inspect.words import printable


class Markup(str):
    """What `tag` has made. Any other string is escaped when it becomes part of an element."""


def tag(name: str, /, *children: str | Iterable[str], **attributes: object) -> Markup:
    """`class_` is `class`, and `data_place` is `data-place`. An attribute of None is left out."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inside = "".join(part if isinstance(part, Markup) else _escape(part) for part in parts)
    return Markup(f"<{name}{settings}>{inside}</{name}>")


def _escape(text: str) -> str:
    return html.escape(printable(text))
