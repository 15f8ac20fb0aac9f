"""Functions beyond the core language."""

from despina.language.extra import cuda, hip, libdevice

__all__ = ["cuda", "hip", "libdevice"]
