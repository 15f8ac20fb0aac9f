"""Libraries of functions for Gluon kernels."""

import sys

from despina.language.extra import libdevice

__all__ = ["libdevice"]

sys.modules[f"{__name__}.libdevice"] = libdevice
