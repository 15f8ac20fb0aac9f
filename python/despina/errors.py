"""The root of Despina's exceptions."""

from despina._base.errors import TritonError
from despina._base.names import publish

__all__ = ["TritonError"]
publish(__name__, TritonError)
