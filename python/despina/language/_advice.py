"""What to suggest for a name that the language lacks."""

from __future__ import annotations

import sys
from collections.abc import Iterable

#: How the language spells what PyTorch or NumPy calls by each of these names.
_SPELLINGS = {
    "float": "x.to(tl.float32)",
    "half": "x.to(tl.float16)",
    "bfloat16": "x.to(tl.bfloat16)",
    "double": "x.to(tl.float64)",
    "bool": "x.to(tl.int1)",
    "byte": "x.to(tl.uint8)",
    "short": "x.to(tl.int16)",
    "int": "x.to(tl.int32)",
    "long": "x.to(tl.int64)",
    "astype type_as": "x.to(dtype)",
    "size": "x.shape, or x.numel",
    "dim ndim": "len(x.shape)",
    "t transpose swapaxes mT": "tl.trans(x), or tl.permute(x, axes)",
    "flatten": "tl.ravel(x)",
    "expand expand_as repeat tile": "tl.broadcast_to(x, shape)",
    "concat concatenate": "tl.cat(x, y, dim=axis)",
    "stack": "tl.join(x, y)",
    "ones ones_like full_like": "tl.full(shape, value, dtype)",
    "empty empty_like": "tl.zeros(shape, dtype)",
    "clone copy contiguous detach": "x itself, since no operation changes a tile",
    "masked_fill masked_fill_": "tl.where(mask, value, x)",
    "take take_along_axis index_select": "tl.gather(x, indices, axis)",
    "narrow": "x[start : start + SIZE]",
    "clip": "tl.clamp(x, low, high)",
    "relu": "tl.maximum(x, 0)",
    "square": "x * x",
    "pow": "x ** y",
    "neg negative": "-x",
    "div divide": "x / y",
    "logical_not": "not x",
    "matmul mm bmm": "x @ y, or tl.dot(x, y)",
    "amax": "tl.max(x, axis)",
    "amin": "tl.min(x, axis)",
    "prod": "tl.reduce(x, axis, lambda a, b: a * b)",
    "values indices": "values, indices = tl.max(x, axis, return_indices=True), or tl.topk likewise",
    "inf": 'float("inf")',
    "nan": 'float("nan")',
}


def close_name(name: str, known: Iterable[str]) -> str:
    """A line that offers the public name of which `name` seems a misspelling, or nothing."""
    import difflib

    public = [each for each in known if not each.startswith("_")]
    close = difflib.get_close_matches(name, public, n=1, cutoff=0.7)
    return f"\nhelp: did you mean '{close[0]}'?" if close else ""


def unexpected_keyword(keyword: str, parameters: Iterable[str]) -> str:
    """The end of a sentence about a function, with the keyword that was meant or all of them."""
    known = [each for each in parameters if not each.startswith("_")]
    listed = f"\nhelp: its parameters are {', '.join(known)}" if known else ""
    return f"got an unexpected keyword argument '{keyword}'{close_name(keyword, known) or listed}"


def other_spelling(name: str, is_method: bool) -> str:
    """A line that says how to do what `x.name` or `tl.name` was meant to, or nothing."""
    language = sys.modules["despina.language"]
    for names, spelling in _SPELLINGS.items():
        if name in names.split():
            is_type = not is_method and spelling.startswith("x.to(tl.")
            return f"\nhelp: write {spelling[len('x.to(') : -1] if is_type else spelling}"
    if name in language.__all__ and callable(getattr(language, name)):
        return f"\nhelp: write tl.{name}(...)"
    is_in_libdevice = name in dir(language.extra.libdevice)
    return f"\nhelp: write tl.extra.libdevice.{name}(...)" if is_in_libdevice else ""
