"""Triton's functions written in Gluon, which Helion's Gluon back end imports."""

from despina._base.unavailable import unavailable

_REASON = "it cannot compile Gluon"

blackwell_helpers = unavailable("triton_to_gluon_translator.blackwell_helpers", _REASON)
common_helpers = unavailable("triton_to_gluon_translator.common_helpers", _REASON)
nvidia_helpers = unavailable("triton_to_gluon_translator.nvidia_helpers", _REASON)
