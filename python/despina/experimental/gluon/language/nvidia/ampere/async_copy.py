"""Copies from a tile of pointers to shared memory, by `cp.async`."""

from despina.language._gluon.async_copy import (
    async_load,
    commit_group,
    mbarrier_arrive,
    wait_group,
)
from despina.language._gluon.async_copy import async_load as async_copy_global_to_shared

__all__ = [
    "async_copy_global_to_shared",
    "async_load",
    "commit_group",
    "mbarrier_arrive",
    "wait_group",
]
