"""What the host gives to Gluon kernels on NVIDIA's GPUs."""

from despina.experimental.gluon.nvidia import blackwell, hopper

__all__ = ["blackwell", "hopper"]
