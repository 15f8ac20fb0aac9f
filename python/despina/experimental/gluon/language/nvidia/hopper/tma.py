"""Copies of whole blocks between a tensor and shared memory."""

from despina._base.unavailable import unavailable
from despina.language._gluon.descriptors import (
    make_tensor_descriptor,
    tensor_descriptor,
    tensor_descriptor_type,
)
from despina.language._gluon.tma import (
    async_atomic_add,
    async_atomic_and,
    async_atomic_max,
    async_atomic_min,
    async_atomic_or,
    async_atomic_xor,
    async_load,
    async_store,
    prefetch_descriptor,
    store_wait,
)
from despina.language._gluon.tma import async_load as async_copy_global_to_shared
from despina.language._gluon.tma import async_store as async_copy_shared_to_global

__all__ = [
    "async_atomic_add", "async_atomic_and", "async_atomic_max", "async_atomic_min",
    "async_atomic_or", "async_atomic_xor", "async_copy_global_to_shared",
    "async_copy_global_to_shared_im2col", "async_copy_shared_to_global", "async_load",
    "async_load_im2col", "async_store", "make_tensor_descriptor", "prefetch_descriptor",
    "store_wait", "tensor_descriptor", "tensor_descriptor_im2col", "tensor_descriptor_im2col_type",
    "tensor_descriptor_type",
]  # fmt: skip

async_load_im2col = unavailable("tma.async_load_im2col", "its TMA copies only tiled blocks")
async_copy_global_to_shared_im2col = async_load_im2col
tensor_descriptor_im2col = tensor_descriptor_im2col_type = async_load_im2col
