"""What `x[...]` means for a tile: NumPy's basic indexing, and an index known only at run time."""

from __future__ import annotations

from typing import Any

from despina.language import _semantics
from despina.language._constexpr import as_tuple, static_int, unwrap
from despina.language._tensor import tensor

_WHOLE = slice(None)


def subscript(tile: tensor, index: Any) -> tensor:
    """`tile[index]`."""
    spans: list[range] = []
    shape: list[int] = []
    late: list[tuple[int, tensor]] = []
    for entry in _one_per_axis(tile, index):
        axis = len(spans)
        if entry is None:
            shape.append(1)
        elif isinstance(entry, slice):
            spans.append(_span(entry, tile, axis))
            shape.append(len(spans[-1]))
        elif isinstance(entry, tensor) and (entry.shape or _semantics.known_value(entry) is None):
            spans.append(range(tile.shape[axis]))
            late.append((axis, entry))
        else:
            spans.append(_position(entry, tile, axis))

    if spans != [range(extent) for extent in tile.shape]:
        starts, counts = [span.start for span in spans], [len(span) for span in spans]
        steps = [span.step if len(span) > 1 else 1 for span in spans]
        tile = _semantics.slice(tile, starts, steps, counts)
    for axis, position in late:
        tile = _semantics.take(tile, position, axis)
    return _semantics.reshape(tile, shape)


def _one_per_axis(tile: tensor, index: Any) -> list[Any]:
    """The entries of `index`, with a `:` for each axis that it leaves out."""
    entries = [unwrap(entry) for entry in as_tuple(index)]
    gaps = [place for place, entry in enumerate(entries) if entry is Ellipsis]
    named = [place for place, entry in enumerate(entries) if entry is not None]
    named = [place for place in named if place not in gaps]
    # Triton lets a `:` with no axis left do nothing, and kernels rely on it.
    spare = named[len(tile.shape) :]
    if not all(_is_whole(entries[place]) for place in spare):
        raise ValueError(f"unsupported tensor index: too many indices for {tile}: got {len(named)}")
    rest = [_WHOLE] * (len(tile.shape) - len(named))
    expanded: list[Any] = []
    for place, entry in enumerate(entries):
        if place not in spare:
            expanded += [entry] if entry is not Ellipsis else rest if place == gaps[0] else []
    return expanded if gaps else expanded + rest


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


def _span(entry: slice, tile: tensor, axis: int) -> range:
    parts = (unwrap(entry.start), unwrap(entry.stop), unwrap(entry.step))
    bounds = [None if part is None else static_int(part, "a slice's bound") for part in parts]
    if bounds[2] == 0:
        raise ValueError("a slice's step cannot be zero")
    span = range(tile.shape[axis])[slice(*bounds)]
    if not span:
        text = ":".join("" if bound is None else str(bound) for bound in bounds).removesuffix(":")
        raise ValueError(f"the slice {text} leaves nothing of axis {axis} of {tile}")
    return span


def _position(entry: Any, tile: tensor, axis: int) -> range:
    is_boolean = entry.dtype.is_bool() if isinstance(entry, tensor) else isinstance(entry, bool)
    if is_boolean or not hasattr(entry, "__index__"):
        raise TypeError(f"an index must be an integer, a slice, None or '...', got {entry!r}")
    position, extent = static_int(entry, "an index"), tile.shape[axis]
    if not -extent <= position < extent:
        raise ValueError(f"index {position} is out of range for axis {axis} of {tile}")
    return range(position % extent, position % extent + 1)


tensor.__getitem__ = subscript
