"""What libraries take from Triton's extension. Despina's own is `despina._C`."""

from . import libtriton

__all__ = ["libtriton"]
