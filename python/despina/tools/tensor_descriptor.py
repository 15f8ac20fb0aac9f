"""A tensor that a kernel moves block by block."""

from despina._base.names import publish
from despina._device.descriptor import TensorDescriptor

__all__ = ["TensorDescriptor"]
publish(__name__, TensorDescriptor)
