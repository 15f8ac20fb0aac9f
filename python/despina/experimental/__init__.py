"""Triton's experimental packages."""

import sys

from despina.experimental._probes import AbsentWhenProbed

sys.modules[__name__].__class__ = AbsentWhenProbed
