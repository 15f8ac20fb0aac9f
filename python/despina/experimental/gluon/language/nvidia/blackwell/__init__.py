"""Tensor memory and `tcgen05`."""

from despina.experimental.gluon._foreign import inert
from despina.experimental.gluon.language.nvidia.blackwell import tma
from despina.experimental.gluon.language.nvidia.hopper import (
    async_copy,
    async_store,
    cluster,
    fence_async_shared,
    mbarrier,
    mma_v2,
)
from despina.language._gluon.tiles import CachePolicy, FractionalEvictionPolicy

__all__ = [
    "CachePolicy", "FractionalEvictionPolicy", "TensorMemoryLayout", "TensorMemoryScalesLayout",
    "add2", "allocate_tensor_memory", "async_copy", "async_store", "cluster",
    "fence_async_shared", "fma2", "get_tmem_reg_layout", "max2", "mbarrier", "min2",
    "mma_v2", "mul2", "sub2", "tcgen05_commit", "tcgen05_copy", "tcgen05_mma",
    "tcgen05_mma_barrier_count", "tcgen05_mma_scaled", "tensor_memory_descriptor",
    "tensor_memory_descriptor_type", "tma",
]  # fmt: skip

_REASON = "its Gluon has no tensor memory"
TensorMemoryLayout = inert("TensorMemoryLayout", _REASON)
TensorMemoryScalesLayout = inert("TensorMemoryScalesLayout", _REASON)
allocate_tensor_memory = inert("allocate_tensor_memory", _REASON)
get_tmem_reg_layout = inert("get_tmem_reg_layout", _REASON)
tcgen05_commit = inert("tcgen05_commit", _REASON)
tcgen05_copy = inert("tcgen05_copy", _REASON)
tcgen05_mma = inert("tcgen05_mma", _REASON)
tcgen05_mma_scaled = inert("tcgen05_mma_scaled", _REASON)
tcgen05_mma_barrier_count = inert("tcgen05_mma_barrier_count", _REASON)
tensor_memory_descriptor = inert("tensor_memory_descriptor", _REASON)
tensor_memory_descriptor_type = inert("tensor_memory_descriptor_type", _REASON)
add2 = inert("add2", _REASON)
sub2 = inert("sub2", _REASON)
mul2 = inert("mul2", _REASON)
fma2 = inert("fma2", _REASON)
min2 = inert("min2", _REASON)
max2 = inert("max2", _REASON)
