"""Mbarriers, which from sm_90 on can also count bytes."""

from despina.language._gluon.mbarrier import (
    MBarrierLayout,
    allocate_mbarrier,
    arrive,
    expect,
    init,
    invalidate,
    wait,
)

__all__ = [
    "MBarrierLayout", "allocate_mbarrier", "arrive", "expect", "init", "invalidate", "wait",
]  # fmt: skip
