"""Despina compiles kernels written in Triton's language, for NVIDIA cards and for the CPU."""

import os
import sys

_flags = sys.getdlopenflags()
sys.setdlopenflags(os.RTLD_LAZY)
from despina import _C  # noqa: E402, F401

sys.setdlopenflags(_flags)

__version__ = "0.1.0"
