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
from despina.language._gluon.tensor_memory import (
    allocate_tensor_memory,
    tensor_memory_descriptor,
    tensor_memory_descriptor_type,
)
from despina.language._gluon.tensor_memory_layouts import (
    TensorMemoryLayout,
    TensorMemoryScalesLayout,
    get_tmem_reg_layout,
)
from despina.language._gluon.tensor_memory_products import (
    tcgen05_commit,
    tcgen05_mma,
    tcgen05_mma_barrier_count,
    tcgen05_mma_scaled,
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

tcgen05_copy = inert("tcgen05_copy", "it fills tensor memory only from registers")

_REASON = "its Gluon has no packed pairs of floats"
add2 = inert("add2", _REASON)
sub2 = inert("sub2", _REASON)
mul2 = inert("mul2", _REASON)
fma2 = inert("fma2", _REASON)
min2 = inert("min2", _REASON)
max2 = inert("max2", _REASON)
