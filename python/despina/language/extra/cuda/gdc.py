"""Grid dependency control, under the module name that Triton gives it."""

from despina.language.extra.cuda import gdc_launch_dependents, gdc_wait

__all__ = ["gdc_launch_dependents", "gdc_wait"]
