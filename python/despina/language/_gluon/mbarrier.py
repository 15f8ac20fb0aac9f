"""Mbarriers. One thread speaks for its role, so a count is of operations, and not of threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from despina.language import _semantics, _types
from despina.language._constexpr import static_int, unwrap
from despina.language._functions import primitive
from despina.language._gluon.bits import powers_below
from despina.language._gluon.buffers import (
    allocate_shared_memory,
    require_buffer,
    shared_memory_descriptor,
)
from despina.language._gluon.program import (
    block_rank,
    build,
    current,
    integer,
    is_first_of,
    only_if,
    require_arch,
)
from despina.language._gluon.shared_layouts import SwizzledSharedLayout
from despina.language._tensor import Operand, tensor

#: PTX ISA, "Contents of the mbarrier object".
_MOST = 2**20 - 1
#: Under `debug=True`. It is long enough for a GPU that other processes share.
_TIME_LIMIT_MS = 5000


class MBarrierLayout(SwizzledSharedLayout):
    """The layout of an `int64` that is to be an mbarrier.

    The blocks along a zero basis of its `cga_layout` share the mbarrier of the first of them.
    """

    def __init__(self, cga_layout: Any = None) -> None:
        super().__init__(1, 1, 1, [0], cga_layout)

    @staticmethod
    @primitive
    def multicta(num_ctas: int, two_cta: bool = False) -> MBarrierLayout:
        """One mbarrier for each block of the cluster, or for each pair."""
        pairs = bool(unwrap(two_cta))
        return MBarrierLayout(
            [[0]] * pairs + [[step] for step in powers_below(unwrap(num_ctas) >> pairs)]
        )


@primitive
def allocate_mbarrier(batch: int | None = None, two_ctas: bool = False) -> shared_memory_descriptor:
    """An mbarrier for each block, or for each pair; or `batch` stages of those."""
    blocks = current().blocks
    shape = [*([] if batch is None else [batch]), blocks >> two_ctas]
    return allocate_shared_memory(_types.int64, shape, MBarrierLayout.multicta(blocks, two_ctas))


class Mbarrier(NamedTuple):
    #: A ring of one mbarrier, and its index.
    operands: tuple[tensor, int]
    #: The bits in which the ranks of the blocks that share it differ.
    sharers: int

    @staticmethod
    def of(value: Any) -> Mbarrier:
        buffer = require_buffer(value, "an mbarrier")
        if buffer.type._strides or buffer.nbytes_per_cta != 8 or not buffer.dtype.is_int():
            raise ValueError(
                f"an mbarrier is one int64 for each block, got {buffer}"
                + "\nhelp: pick one with .index()" * (buffer.rank > 1)
            )
        [ring] = build("gpu.subview", [buffer._handle, 0], ["!gpu.buffer<1 x !gpu.mbarrier>"])
        bases = getattr(buffer.layout, "cga_layout", [])
        return Mbarrier(
            (ring, 0), sum(1 << bit for bit, basis in enumerate(bases) if not any(basis))
        )


def _count(value: Any, what: str, least: int, scale: int = 1) -> int:
    number = static_int(value, what) * scale
    if not least <= number <= _MOST:
        raise ValueError(f"{what} must be from {least} to {_MOST}, got {number}")
    return number


@primitive
def init(mbarrier: shared_memory_descriptor, count: int) -> None:
    """Makes each phase end after `count` arrivals, and all the bytes that are expected."""
    target = Mbarrier.of(mbarrier)
    arrivals = _count(count, "an mbarrier's count", 1, 1 << target.sharers.bit_count())
    attributes = [f"arrivals = {arrivals} : i32"]
    only_if(
        is_first_of(target.sharers),
        lambda: build("gpu.mbarrier_init", target.operands[:1], [], attributes),
    )


@primitive
def invalidate(mbarrier: shared_memory_descriptor) -> None:
    """Ends the mbarrier's use, so that it may be initialised again."""
    target = Mbarrier.of(mbarrier)
    only_if(
        is_first_of(target.sharers), lambda: build("gpu.mbarrier_invalidate", target.operands[:1])
    )


@primitive
def wait(
    mbarrier: shared_memory_descriptor,
    phase: Operand,
    pred: Operand = True,
    deps: Sequence[Any] = (),
) -> None:
    """Waits until the phase of that parity has ended. On a new mbarrier, 1 has.

    The buffers in `deps` keep their bytes until here.
    """
    target, parity = Mbarrier.of(mbarrier), integer(phase, "a phase") & 1
    options = _semantics.options()
    limit = [f"gpu.time_limit = {_TIME_LIMIT_MS} : i32"] if options and options.debug else []
    only_if(
        is_first_of(target.sharers, pred),
        lambda: build("gpu.mbarrier_wait", [*target.operands, parity], [], limit),
    )
    for buffer in deps:
        require_buffer(buffer, "a dependency")._keep_alive()


def _signal(mbarrier: Any, pred: Operand, from_cta: int | None, attribute: str) -> None:
    target, blocks = Mbarrier.of(mbarrier), current().blocks
    kept = blocks - 1 if from_cta is None else static_int(from_cta, "from_cta")
    if not 0 <= kept < blocks:
        raise ValueError(f"from_cta must be a mask from 0 to {blocks - 1}, got {kept}")
    spread = blocks - 1 & ~kept

    def send() -> None:
        if not spread and not target.sharers:
            build("gpu.mbarrier_signal", target.operands, [], [attribute])
            return
        for peer in range(blocks):
            if not peer & kept:
                rank = (block_rank() | peer) & ~target.sharers
                build("gpu.mbarrier_signal", [*target.operands, rank], [], [attribute])

    only_if(is_first_of(spread, pred), send)


@primitive
def arrive(
    mbarrier: shared_memory_descriptor,
    count: int = 1,
    pred: Operand = True,
    from_cta: int | None = None,
) -> None:
    """Arrives `count` times, once every thread of the role has come here.

    `from_cta` is a mask of ranks: a block with no other bits arrives in each that shares those.
    """
    if (arrivals := _count(count, "the count of an arrival", 1)) > 1:
        require_arch(90, "an arrival with a count")
    _signal(mbarrier, pred, from_cta, f"count = {arrivals} : i32")


@primitive
def arrive_once(
    mbarrier: shared_memory_descriptor, pred: Operand = True, from_cta: int | None = None
) -> None:
    """Arrives, once every thread of the role has come here."""
    arrive(mbarrier, 1, pred, from_cta)


@primitive
def expect(
    mbarrier: shared_memory_descriptor,
    bytes_per_cta: int | None = None,
    pred: Operand = True,
    from_cta: int | None = None,
    bytes: int | None = None,
) -> None:
    """Arrives once, and keeps the phase open until TMA has brought so many bytes to this block.

    A copy counts its whole box, even at a tensor's edge. `bytes` is an older name for the count.
    """
    require_arch(90, "mbarrier.expect")
    count = _count(
        bytes if bytes_per_cta is None else bytes_per_cta, "the bytes that are expected", 0
    )
    _signal(mbarrier, pred, from_cta, f"bytes = {count} : i32")
