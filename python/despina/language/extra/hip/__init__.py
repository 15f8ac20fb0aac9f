"""Functions that are particular to AMD GPUs, for libraries that import them on any machine."""

from despina.language.extra.hip import libdevice

__all__ = ["libdevice"]
