"""Tiles in registers: the functions that take or tell a layout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from despina.language import _memory, _reductions, _semantics, _shapes, _types
from despina.language._constexpr import static_ints
from despina.language._dot import _decode_e2m1 as decode_e2m1
from despina.language._functions import primitive
from despina.language._gluon.bits import Axes, Images, Spread, powers_below
from despina.language._gluon.layouts import DistributedLinearLayout, spread_of
from despina.language._gluon.placed import Placed
from despina.language._gluon.program import build_tile, current, layout_of, place, refuse_foreign
from despina.language._gluon.shared_layouts import SharedLayout, SharedLinearLayout, arrangement_of
from despina.language._shapes import Integers
from despina.language._tensor import Operand, tensor, to_tensor


def _made_in(layout: Any, tile: tensor) -> tensor:
    """For a new tile that any thread can compute, so that its layout needs no op."""
    _semantics.set_layout(tile, place(layout, tile.shape))
    return tile


@primitive
def arange(start: int, end: int, layout: Any = None) -> tensor:
    """The `int32` values from `start` up to, but not including, `end`."""
    return _made_in(layout, _shapes.arange(start, end))


@primitive
def full(shape: Integers, value: Operand, dtype: _types.dtype, layout: Any = None) -> tensor:
    """A tile whose every element is the scalar `value`."""
    return _made_in(layout, _shapes.full(shape, value, dtype))


@primitive
def zeros(shape: Integers, dtype: _types.dtype, layout: Any = None) -> tensor:
    """A tile of zeros."""
    return full(shape, 0, dtype, layout)


@primitive
def full_like(
    input: tensor,
    value: Operand,
    shape: Integers | None = None,
    dtype: _types.dtype | None = None,
    layout: Any = None,
) -> tensor:
    """A tile of `value`, with the shape, type and layout of `input` unless others are given."""
    return full(shape or input.shape, value, dtype or input.dtype, layout or layout_of(input))


@primitive
def zeros_like(
    input: tensor,
    shape: Integers | None = None,
    dtype: _types.dtype | None = None,
    layout: Any = None,
) -> tensor:
    """Zeros, with the shape, type and layout of `input` unless others are given."""
    return full_like(input, 0, shape, dtype, layout)


def converted(value: tensor, layout: Placed | None) -> tensor:
    source: Placed | None = _semantics.layout_of(value)
    pins = [source.pin("operand", value.shape)] if source else []
    return build_tile("tile.hint", [value], (value.dtype, value.shape), layout, pins)


def dealt_to(blocks: Images, layout: Placed | None, shape: tuple[int, ...]) -> Placed | None:
    """The layout nearest to `layout` in which the blocks of the cluster hold those bits."""
    if not blocks or (layout and spread_of(layout.layout, shape).blocks == blocks):
        return layout
    free = [bit for bit in powers_below(Axes(shape).size) if bit not in blocks] + [0] * 10
    warps = len(powers_below(current().warps))
    plain = Spread((), tuple(free[:5]), tuple(free[5 : 5 + warps]), ())
    spread = (spread_of(layout.layout, shape) if layout else plain).with_blocks(blocks)
    return Placed(DistributedLinearLayout._of(spread, shape), "", is_derived=True)


@primitive
def convert_layout(value: tensor, layout: Any, assert_trivial: bool = False) -> tensor:
    """The same tile in another layout. With `assert_trivial`, no element may change thread."""
    value = to_tensor(value)
    if not value.shape:
        return value
    source, target = _semantics.layout_of(value), place(layout, value.shape)
    if assert_trivial and source and target:
        before, after = (spread_of(each.layout, value.shape) for each in (source, target))
        if before.threads != after.threads:
            raise ValueError(
                f"the layout conversion from {source.layout} to {layout} is not trivial\n"
                f"note: the first is from {source.origin}\n"
                f"note: the two are {to_linear_layout(source.layout, value.shape)}\n"
                f"note: and {to_linear_layout(layout, value.shape)}"
            )
    return converted(value, target)


@primitive
def set_auto_layout(value: tensor, layout: Any) -> tensor:
    """Gives `layout` to a tile whose own was left to the compiler, and so to its sources."""
    return convert_layout(value, layout)


@primitive
def to_linear_layout(layout: Any, shape: Integers) -> Any:
    """`layout`, for a tile of that shape, as a linear layout. It also works outside a kernel."""
    refuse_foreign(layout)
    extents = static_ints(shape, "an extent")
    if isinstance(layout, SharedLayout):
        return SharedLinearLayout._of(arrangement_of(layout, extents)._replace(padding=()), extents)
    return DistributedLinearLayout._of(spread_of(layout, extents), extents)


@primitive
def histogram(
    input: tensor, num_bins: int, mask: Operand | None = None, layout: Any = None
) -> tensor:
    """How many elements of `input`, where `mask` is true, equal each of `range(num_bins)`."""
    return convert_layout(_reductions.histogram(input, num_bins, mask), layout)


@primitive
def fp4_to_fp(src: tensor, elem_type: _types.dtype, axis: int) -> tensor:
    """Unpacks the two e2m1 floats of each byte along `axis`, the one in the low bits first."""
    if src.dtype.primitive_bitwidth != 8 or not elem_type.is_floating():
        raise TypeError(f"fp4_to_fp makes floats of bytes, got {src} and {elem_type}")
    packed = src.to(_types.uint8, bitcast=True)
    pairs = _shapes.join(decode_e2m1(packed & 0xF), decode_e2m1(packed >> 4))
    return _shapes.merge_pairs(pairs, _shapes.checked_axis(axis, src), alternate=True).to(elem_type)


@dataclass(frozen=True)
class FractionalEvictionPolicy:
    """An eviction priority in L2 for a fraction of the accesses."""

    primary: str
    fraction: float
    secondary: str = "evict_unchanged"


@dataclass(frozen=True)
class CachePolicy:
    """Hints for an access. The modifier and the priority are passed on, and the rest is ignored."""

    cache_modifier: str | None = None
    eviction_policy: str | None = None
    l1: str | None = None
    l2: FractionalEvictionPolicy | None = None
    l2_prefetch_size: int | None = None


def _hints(policy: CachePolicy | None, given: dict[str, Any]) -> dict[str, Any]:
    if policy is None:
        return given
    priority = policy.eviction_policy or policy.l1
    return given | {
        "cache_modifier": policy.cache_modifier and "." + policy.cache_modifier.lstrip("."),
        "eviction_policy": priority if priority in ("evict_first", "evict_last") else None,
    }


@primitive
def load(*args: Any, cache_policy: CachePolicy | None = None, **kwargs: Any) -> tensor:
    """`tl.load`, which may take its hints as a `CachePolicy`."""
    return _memory.load(*args, **_hints(cache_policy, kwargs))


@primitive
def store(*args: Any, cache_policy: CachePolicy | None = None, **kwargs: Any) -> None:
    """`tl.store`, which may take its hints as a `CachePolicy`."""
    _memory.store(*args, **_hints(cache_policy, kwargs))
