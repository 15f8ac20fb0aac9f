"""TMA: copies of a whole block between a tensor and shared memory, which one thread starts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from despina.language._functions import primitive
from despina.language._gluon.async_copy import pending_groups
from despina.language._gluon.bits import Axes, powers_below, union
from despina.language._gluon.buffers import require_buffer, shared_memory_descriptor
from despina.language._gluon.descriptors import tensor_descriptor
from despina.language._gluon.mbarrier import Mbarrier
from despina.language._gluon.program import (
    array,
    block_rank,
    build,
    current,
    integer,
    is_first_of,
    only_if,
    require_arch,
    segments,
)
from despina.language._gluon.shared_layouts import NVMMASharedLayout, arrangement_of
from despina.language._tensor import Operand, tensor

#: PTX ISA, "cp.reduce.async.bulk.tensor", in the order of `gpu::Reduction`.
_WORDS = ("int32", "uint32", "uint64")
_REDUCTIONS = {
    "add": (*_WORDS, "fp32", "fp16", "bf16"),
    "min": (*_WORDS, "int64", "fp16", "bf16"),
    "max": (*_WORDS, "int64", "fp16", "bf16"),
    "and": _WORDS,
    "or": _WORDS,
    "xor": _WORDS,
}


def _require_descriptor(value: Any) -> tensor_descriptor:
    if not isinstance(value, tensor_descriptor):
        raise TypeError(
            f"TMA needs one of Gluon's descriptors, got {value!r}\nhelp: make it with "
            "gluon.nvidia.hopper.TensorDescriptor, or with tma.make_tensor_descriptor"
        )
    return value


class _Copy(NamedTuple):
    """The part of a copy that falls to this block."""

    tile: tensor
    #: Innermost first.
    coordinates: list[tensor]
    map: tensor
    attributes: list[str]
    #: The bits in which the ranks of the blocks that hold the same part differ.
    copies: int

    @staticmethod
    def of(tensor_desc: Any, coord: Sequence[Operand], smem: Any) -> _Copy:
        descriptor, buffer = _require_descriptor(tensor_desc), require_buffer(smem, "TMA's tile")
        block, blocks = descriptor.block_shape, buffer._tile("TMA").blocks
        if len(coord) != len(block):
            raise ValueError(f"{descriptor} needs {len(block)} coordinates, got {len(coord)}")
        if _is_whole_boxes(descriptor, buffer):
            block = buffer.shape
        elif [extent for extent in buffer.shape if extent > 1] != [
            extent for extent in block if extent > 1
        ]:
            raise ValueError(f"{descriptor} does not have the shape of {buffer}")
        own = buffer.type._view(shape=block)._in_one_block()
        _require_boxes(descriptor, buffer, own)

        coordinates = [integer(each, "a coordinate") for each in coord]
        for bit, element in enumerate(blocks):
            for axis, step in enumerate(Axes(block).coordinates(element)):
                if step:
                    coordinates[axis] += (block_rank() >> bit & 1) * step
        attributes = [
            f"axes = {array(range(len(block))[::-1])}",
            f"box = {array(descriptor.type._box[::-1])}",
        ]
        copies = sum(1 << bit for bit, element in enumerate(blocks) if not element)
        return _Copy(
            buffer._at(0, own)._handle, coordinates[::-1], descriptor._map, attributes, copies
        )


def _is_whole_boxes(descriptor: tensor_descriptor, buffer: shared_memory_descriptor) -> bool:
    """Whether `buffer` is a part of the block that can be copied alone, as epilogues do."""
    sides = zip(descriptor.type._box, buffer.shape, descriptor.block_shape, strict=False)
    is_alike = current().blocks == 1 and buffer.rank == len(descriptor.block_shape)
    return is_alike and all(box <= extent <= block for box, extent, block in sides)


def _require_boxes(
    descriptor: tensor_descriptor, buffer: shared_memory_descriptor, own: Any
) -> None:
    """Each box must lie in the buffer just as TMA writes it."""
    layout, box, axes = descriptor.layout, descriptor.type._box, Axes(own.shape)
    dense = NVMMASharedLayout(layout.swizzle_byte_width, layout.element_bitwidth, len(box))
    expected = arrangement_of(dense, box)
    inside = union(axes.at(axis, side - 1) for axis, side in enumerate(box))
    places = dict(zip(powers_below(axes.size), own._arrangement.offsets, strict=True))
    # The swizzle follows the address, so a box of fewer than 8 rows must still start a pattern.
    step = max(expected.span, 8 * max(layout.swizzle_byte_width, 16) // own._element_bytes)
    if (
        not (own.shape == descriptor.type._own_shape or _is_whole_boxes(descriptor, buffer))
        or 8 * own._element_bytes != layout.element_bitwidth
        or own._arrangement.skew
        or own._arrangement.padding
        or tuple(place for bit, place in places.items() if bit & inside) != expected.offsets
        or any(place % step for bit, place in places.items() if not bit & inside)
    ):
        raise ValueError(
            f"TMA cannot copy between {descriptor} in {layout} and {buffer}\n"
            "help: allocate the buffer with the descriptor's .dtype and .layout"
        )


@primitive
def async_load(
    tensor_desc: tensor_descriptor,
    coord: Sequence[Operand],
    barrier: shared_memory_descriptor,
    result: shared_memory_descriptor,
    pred: Operand = True,
    multicast: bool = False,
    cache_policy: Any = None,
) -> None:
    """Starts to copy the block at `coord` into `result`, and counts its bytes on `barrier`.

    With `multicast`, one copy serves all the blocks of the cluster that hold the same part.
    """
    copy, mbarrier = _Copy.of(tensor_desc, coord, result), Mbarrier.of(barrier)
    if mbarrier.sharers:
        raise ValueError("TMA needs an mbarrier in each block\nhelp: use allocate_mbarrier()")
    receivers = copy.copies if multicast else 0
    ranks = sum(1 << rank for rank in range(current().blocks) if not rank & ~receivers)
    mask = [ranks << block_rank()] if receivers else []
    operands: list[Any] = [copy.tile, *mbarrier.operands, *copy.coordinates, copy.map, *mask]
    attributes = [*copy.attributes, segments(1, 1, 1, len(coord), 1, len(mask))]
    only_if(is_first_of(receivers, pred), lambda: build("gpu.tma_load", operands, [], attributes))


def _store(tensor_desc: Any, coord: Sequence[Operand], src: Any, *attributes: str) -> None:
    copy = _Copy.of(tensor_desc, coord, src)
    operands = [copy.tile, *copy.coordinates, copy.map]
    given = [*copy.attributes, *attributes, segments(1, len(coord), 1)]
    only_if(is_first_of(copy.copies), lambda: build("gpu.tma_store", operands, [], given))


@primitive
def async_store(
    tensor_desc: tensor_descriptor,
    coord: Sequence[Operand],
    src: shared_memory_descriptor,
    cache_policy: Any = None,
) -> None:
    """Starts to copy `src` to the block at `coord`. It must not change until `store_wait`."""
    _store(tensor_desc, coord, src)


def _reduction(kind: str) -> Any:
    def update(
        tensor_desc: tensor_descriptor, coord: Sequence[Operand], src: shared_memory_descriptor
    ) -> None:
        """Like `async_store`, but combines each element atomically with the one in memory."""
        element = _require_descriptor(tensor_desc).dtype
        if element.name not in _REDUCTIONS[kind]:
            raise ValueError(
                f"TMA has an atomic {kind} for {', '.join(_REDUCTIONS[kind])}, got {element}"
            )
        _store(tensor_desc, coord, src, f"reduction = {list(_REDUCTIONS).index(kind)} : i32")

    update.__name__ = update.__qualname__ = f"async_atomic_{kind}"
    return primitive(update)


async_atomic_add, async_atomic_min, async_atomic_max = map(_reduction, ("add", "min", "max"))
async_atomic_and, async_atomic_or, async_atomic_xor = map(_reduction, ("and", "or", "xor"))


@primitive
def store_wait(pendings: int, read_only: bool = True) -> None:
    """Waits until all but the newest `pendings` stores have read their buffers.

    Unless `read_only`, it waits until they have written the tensor too.
    """
    require_arch(90, "TMA")
    build(
        "gpu.tma_store_wait", attributes=[pending_groups(pendings), *["written"] * (not read_only)]
    )


@primitive
def prefetch_descriptor(tensor_desc: tensor_descriptor) -> None:
    """Fetches the descriptor ahead of its first copy, by `prefetch.tensormap`."""
    build("gpu.prefetch_tensor_map", [_require_descriptor(tensor_desc)._map])


@primitive
def fence_async_shared(cluster: bool = False) -> None:
    """Orders this role's accesses to shared memory before later ones by TMA and tensor cores."""
    require_arch(90, "fence_async_shared")
    build("gpu.proxy_fence", attributes=["cluster"] if cluster else [])
