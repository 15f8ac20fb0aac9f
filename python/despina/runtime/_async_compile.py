"""Lets a program start many compilations before it waits for any."""

from despina._base.names import publish
from despina._launch.async_compile import AsyncCompileMode, FutureKernel, active_mode

__all__ = ["AsyncCompileMode", "FutureKernel", "active_mode"]
publish(__name__, AsyncCompileMode, FutureKernel)
