"""Mbarriers, as sm_80 has them."""

from despina.language._gluon.mbarrier import (
    MBarrierLayout,
    allocate_mbarrier,
    init,
    invalidate,
    wait,
)
from despina.language._gluon.mbarrier import arrive_once as arrive

__all__ = [
    "MBarrierLayout", "allocate_mbarrier", "arrive", "init", "invalidate", "wait",
]  # fmt: skip
