"""Helpers for the code that launches kernels."""

from despina.tools import tensor_descriptor

__all__ = ["tensor_descriptor"]
