"""Names a machine to compile for, and the back end that reads its options."""

from despina._base.names import publish
from despina._compile.backend import BaseBackend
from despina._device.target import GPUTarget

__all__ = ["BaseBackend", "GPUTarget"]
publish(__name__, BaseBackend, GPUTarget)
