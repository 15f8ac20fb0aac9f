"""What each generation of NVIDIA's GPUs adds to Gluon."""

from despina.experimental.gluon.language.nvidia import ampere, blackwell, hopper

__all__ = ["ampere", "blackwell", "hopper"]
