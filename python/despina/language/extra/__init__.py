"""Functions beyond the core language."""

from despina.language.extra import cuda, libdevice

__all__ = ["cuda", "libdevice"]
