"""What `x[...]` and `x[...] = y` mean for a tile: NumPy's basic indexing, with run-time starts."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from despina.language import _semantics, _types
from despina.language._constexpr import as_tuple, static_int, unwrap
from despina.language._shapes import broadcast_to, gather, positions, reshape
from despina.language._tensor import Operand, tensor, to_tensor

_WHOLE = slice(None)


class _Span(NamedTuple):
    """The places that an index selects along one axis."""

    places: range
    #: A scalar to add to each place, which is known only at run time.
    shift: tensor | None = None
    #: Whether that is an index, which may count from the end, and not the start of a slice.
    is_index: bool = False


def subscript(tile: tensor, index: Any) -> tensor:
    """`tile[index]`."""
    spans, shape = _selection(tile, index)
    wholes = [range(extent) for extent in tile.shape]
    fixed = [s.places if s.shift is None else whole for s, whole in zip(spans, wholes, strict=True)]
    part = tile
    if fixed != wholes:
        starts, counts = [span.start for span in fixed], [len(span) for span in fixed]
        steps = [span.step if len(span) > 1 else 1 for span in fixed]
        part = _semantics.slice(tile, starts, steps, counts)
    for axis, span in enumerate(spans):
        if span.shift is not None and span.is_index:
            part = _semantics.take(part, span.shift, axis)
        elif span.shift is not None:
            counts = _with_extent(part.shape, axis, len(span.places))
            places = _start(span, tile, axis) + positions(counts, axis) * span.places.step
            part = gather(part, broadcast_to(places, counts), axis)
    return reshape(part, shape)


def part_of(tile: tensor, indices: Sequence[Any]) -> tensor:
    """`tile[i][j]`, for the indices `i` and `j`."""
    return functools.reduce(subscript, indices, tile)


def with_part(tile: tensor, indices: Sequence[Any], value: Operand) -> tensor:
    """What `tile` is after `tile[i][j] = value`. The value is cast and broadcast to fit."""
    index, *inner = indices
    if inner:
        value = with_part(subscript(tile, index), inner, value)
    if tile.dtype.is_ptr() != to_tensor(value).dtype.is_ptr() or not tile.shape:
        advice = "\nhelp: write to memory with tl.store" * tile.dtype.is_ptr()
        raise TypeError(f"cannot assign {value!r} to a part of {tile}{advice}")
    spans, shape = _selection(tile, index)
    value = _fitted(value, tile, shape)
    # An axis along which the value only repeats needs no elements moved.
    kept = iter(extent for extent, full in zip(value.shape, shape, strict=True) if full > 1)
    value = reshape(value, [next(kept) if len(span.places) > 1 else 1 for span in spans])
    inside = to_tensor(True)
    for axis, span in enumerate(spans):
        if span.shift is not None or span.places != range(tile.shape[axis]):
            value, is_selected = _placed(value, span, tile, axis)
            inside &= is_selected
    return _semantics.where(inside, value, tile)


def _fitted(value: Operand, tile: tensor, shape: list[int]) -> tensor:
    """`value` in the type of `tile`, with as many axes as `shape` and broadcastable to it."""
    if isinstance(unwrap(value), float) and tile.dtype.is_int():  # float32 would lose digits
        value = _semantics.full((), value, _types.float64)
    elif not isinstance(value, tensor):
        _, value = _semantics.promote(_semantics.full((), 0, tile.dtype), value)
    extents = list(value.shape)
    while len(extents) > len(shape) and extents[0] == 1:
        del extents[0]
    extents = [1] * (len(shape) - len(extents)) + extents
    if len(extents) > len(shape) or any(
        a not in (1, b) for a, b in zip(extents, shape, strict=True)
    ):
        raise ValueError(f"cannot assign {value} to a part of {tile} whose shape is {shape}")
    return reshape(value.to(tile.dtype), extents)


def _placed(value: tensor, span: _Span, tile: tensor, axis: int) -> tuple[tensor, tensor]:
    """`value` with its elements at the span's places along `axis`, and which places those are."""
    extent, count, step = tile.shape[axis], len(span.places), span.places.step
    step = step if count > 1 else 1
    distance = (positions(tile.shape, axis) - _start(span, tile, axis)) * (1 if step > 0 else -1)
    distance = distance.to(_types.uint32)
    is_selected = (distance < count * abs(step)) & (distance % abs(step) == 0)
    if value.shape[axis] == 1:
        return value, is_selected
    shape = _with_extent(value.shape, axis, extent)
    if span.shift is None and step == 1 and span.places.start % count == extent % count == 0:
        before, after = value.shape[:axis], value.shape[axis:]
        copies = broadcast_to(reshape(value, *before, 1, *after), *before, extent // count, *after)
        return reshape(copies, shape), is_selected
    origins = _semantics.minimum(
        distance // abs(step), _semantics.full((), count - 1, distance.dtype), False
    )
    return gather(value, broadcast_to(origins, shape), axis), is_selected


def _start(span: _Span, tile: tensor, axis: int) -> Operand:
    """The span's first place. One that is known only at run time is checked there."""
    if span.shift is None:
        return span.places.start
    extent, bits = tile.shape[axis], max(span.shift.dtype.int_bitwidth, 32)
    start = span.shift.to(_types.get_int_dtype(bits, span.shift.dtype.is_int_signed()))
    if span.is_index and start.dtype.is_int_signed():
        start = _semantics.where(start < 0, start + extent, start)
    fits = start.to(_types.get_int_dtype(bits, False)) < extent - span.places[-1]
    what = "index" if span.is_index else "slice"
    _semantics.always_assert(fits.handle, f"the {what} is out of range for axis {axis} of {tile}")
    return start.to(_types.int32)


def _with_extent(shape: Sequence[int], axis: int, extent: int) -> list[int]:
    return [*shape[:axis], extent, *shape[axis + 1 :]]


def _selection(tile: tensor, index: Any) -> tuple[list[_Span], list[int]]:
    """What `index` selects along each axis, and the shape of the result."""
    spans: list[_Span] = []
    shape: list[int] = []
    for entry in _one_per_axis(tile, index):
        if entry is None:
            shape.append(1)
        elif isinstance(entry, slice):
            spans.append(_slice(entry, tile, len(spans)))
            shape.append(len(spans[-1].places))
        else:
            spans.append(_position(entry, tile, len(spans)))
    return spans, shape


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


def _is_late(part: Any) -> bool:
    return isinstance(part, tensor) and _semantics.known_value(part) is None


def _checked_scalar(value: tensor, what: str) -> tensor:
    if value.shape or not value.dtype.is_int() or value.dtype.is_bool():
        advice = "\nhelp: tl.gather takes a tile of indices" * bool(value.shape)
        raise TypeError(f"{what} must be an integer scalar, got {value}{advice}")
    return value


def _slice(entry: slice, tile: tensor, axis: int) -> _Span:
    start, stop, step = (unwrap(part) for part in (entry.start, entry.stop, entry.step))
    step = None if step is None else static_int(step, "a slice's step")
    if step == 0:
        raise ValueError("a slice's step cannot be zero")
    if _is_late(start) or _is_late(stop):
        return _late_slice(start, stop, step or 1, tile, axis)
    ends = [None if end is None else static_int(end, "a slice's bound") for end in (start, stop)]
    places = range(tile.shape[axis])[slice(ends[0], ends[1], step)]
    if not places:
        text = ":".join("" if part is None else str(part) for part in (*ends, step))
        raise ValueError(
            f"the slice {text.removesuffix(':')} leaves nothing of axis {axis} of {tile}"
        )
    return _Span(places)


def _late_slice(start: Any, stop: Any, step: int, tile: tensor, axis: int) -> _Span:
    length = None
    if start is not None and stop is not None:
        start, stop = (_checked_scalar(to_tensor(end), "a slice's bound") for end in (start, stop))
        length = _semantics.known_value(stop - start)
    if length is None:
        raise TypeError(
            "a slice's length must be known at compile time\n"
            "help: write x[start : start + SIZE] with a tl.constexpr SIZE, or mask with tl.where"
        )
    if step < 0:
        raise ValueError(
            "a slice that starts at run time needs a positive step\nhelp: reverse it with tl.flip"
        )
    places = range(0, length, step)
    if not places or places[-1] >= tile.shape[axis]:
        raise ValueError(f"a slice of length {length} does not fit axis {axis} of {tile}")
    return _Span(places, start)


def _position(entry: Any, tile: tensor, axis: int) -> _Span:
    if _is_late(entry):
        return _Span(range(1), _checked_scalar(entry, "an index"), is_index=True)
    is_boolean = entry.dtype.is_bool() if isinstance(entry, tensor) else isinstance(entry, bool)
    if is_boolean or not hasattr(entry, "__index__"):
        raise TypeError(f"an index must be an integer, a slice, None or '...', got {entry!r}")
    position, extent = static_int(entry, "an index"), tile.shape[axis]
    if not -extent <= position < extent:
        raise ValueError(f"index {position} is out of range for axis {axis} of {tile}")
    return _Span(range(position % extent, position % extent + 1))


tensor.__getitem__ = subscript
