"""Blackwell's tensor descriptors are Hopper's."""

from despina.experimental.gluon.nvidia.hopper import TensorDescriptor, TensorDescriptorIm2Col

__all__ = ["TensorDescriptor", "TensorDescriptorIm2Col"]
