"""TMA, `wgmma` and clusters."""

from despina._base.unavailable import unavailable
from despina.experimental.gluon.language.nvidia.ampere import async_copy
from despina.experimental.gluon.language.nvidia.hopper import cluster, mbarrier, tma
from despina.language._gluon.products import (
    mma_v2,
    warpgroup_mma,
    warpgroup_mma_accumulator,
    warpgroup_mma_init,
    warpgroup_mma_wait,
)
from despina.language._gluon.tiles import CachePolicy, FractionalEvictionPolicy
from despina.language._gluon.tma import fence_async_shared
from despina.language._gluon.types import distributed_type as warpgroup_mma_accumulator_type

__all__ = [
    "CachePolicy", "FractionalEvictionPolicy", "async_copy", "async_store", "cluster",
    "fence_async_shared", "mbarrier", "mma_v2", "tma", "warpgroup_mma",
    "warpgroup_mma_accumulator", "warpgroup_mma_accumulator_type", "warpgroup_mma_init",
    "warpgroup_mma_wait",
]  # fmt: skip

async_store = unavailable("hopper.async_store", "use .store() and a cluster barrier")
