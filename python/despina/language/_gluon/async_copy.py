"""`cp.async`: copies from a tile of pointers to shared memory, which pass through no register."""

from __future__ import annotations

from typing import Any

from despina.language import _shapes
from despina.language._constexpr import static_int
from despina.language._functions import primitive
from despina.language._gluon import tiles
from despina.language._gluon.buffers import require_buffer, shared_memory_descriptor
from despina.language._gluon.mbarrier import Mbarrier
from despina.language._gluon.program import build
from despina.language._tensor import Operand, tensor


def pending_groups(count: Any) -> str:
    if not 0 <= (number := static_int(count, "the number of groups that may be pending")) < 2**31:
        raise ValueError(f"cannot wait until {number} groups are pending")
    return f"pending = {number} : i32"


@primitive
def async_load(
    smem: shared_memory_descriptor,
    pointer: tensor,
    mask: Operand | None = None,
    cache_modifier: str | None = None,
    eviction_policy: str | None = None,
    volatile: bool = False,
    cache_policy: tiles.CachePolicy | None = None,
) -> None:
    """Starts to copy what `pointer` addresses into `smem`. It writes zero where `mask` is off."""
    buffer = require_buffer(smem, "the destination of a copy")
    values = tiles.load(
        _shapes.broadcast_to(pointer, buffer.shape),
        mask,
        cache_modifier=cache_modifier,
        eviction_policy=eviction_policy,
        volatile=volatile,
        cache_policy=cache_policy,
    )
    buffer._store(values, "gpu.copied")


@primitive
def commit_group() -> None:
    """Closes a group of the copies that have been started since the last."""
    build("gpu.async_commit")


@primitive
def wait_group(num_outstanding: int = 0) -> None:
    """Waits for all but the newest `num_outstanding` groups."""
    build("gpu.async_wait", attributes=[pending_groups(num_outstanding)])


@primitive
def mbarrier_arrive(mbarrier: shared_memory_descriptor, increment_count: bool = True) -> None:
    """Has every thread arrive once its copies are done.

    With `increment_count`, the phase waits for those arrivals on top of its own count.
    """
    operands = Mbarrier.of(mbarrier).operands
    build("gpu.async_arrive", operands, [], ["uncounted"] if increment_count else [])
