"""Pieces of the messages about a bad launch."""

from __future__ import annotations

import os
import reprlib
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from despina._base.arrays import as_tensor

_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")


def at_caller(message: str) -> str:
    """Leads `message` with the innermost line on the stack that is not Despina's."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}: {message}" if frame else message


def quote(value: Any) -> str:
    """A short text for `value` that never reads a tensor's memory."""
    value = as_tensor(value)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype") and not isinstance(value, type):
        shape = list(getattr(value, "shape", ()))
        return f"a tensor of {value.dtype} and shape {shape}"
    if type(value) is tuple and any(hasattr(item, "data_ptr") for item in value):
        return f"({', '.join(map(quote, value))})"
    brief = reprlib.Repr()
    brief.maxother = 160
    text = brief.repr(value)
    is_evident = value is None or type(value) in (bool, int, float, str, tuple, list, dict)
    return text if is_evident else f"{text}, of type {type(value).__name__}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name closest to `name`, or nothing."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75)
    return f". Did you mean '{by_lower_case[close[0]]}'?" if close else ""
