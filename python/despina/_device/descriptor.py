"""A tensor that a kernel moves block by block."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from despina._base.arrays import as_tensor

_ALIGNMENT = 16
_MAX_RANK = 5


def is_being_traced() -> bool:
    """A graph's launch makes its descriptors again, and they are checked then."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


@dataclass
class TensorDescriptor:
    """Describes `base` to a kernel, which loads and stores blocks of `block_shape` by coordinates.

    `strides` are in elements. Elements out of bounds read as `padding`, "zero" or "nan", and are
    not written. With `round_f32_to_tf32`, loads round `float32` to the nearest TF32. The fields may
    be set between launches, as a config's `pre_hook` often does.
    """

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    #: What Gluon's descriptors add to this one's type in a signature.
    _layout_text: ClassVar[Any] = ""

    def __post_init__(self) -> None:
        self.base = as_tensor(self.base)
        if is_being_traced():
            return
        rank = len(self.shape)
        if not 1 <= rank <= _MAX_RANK or len(self.strides) != rank or len(self.block_shape) != rank:
            raise self._invalid(f"a shape, strides and block of one rank, from 1 to {_MAX_RANK}")
        if min(self.shape) < 1 or min(self.block_shape) < 1:
            raise self._invalid("positive extents")
        if self.strides[-1] != 1:
            raise self._invalid("a last stride of 1")
        element_bytes = self.base.element_size()
        if any(stride * element_bytes % _ALIGNMENT for stride in self.strides[:-1]):
            raise self._invalid(f"strides that are multiples of {_ALIGNMENT} bytes")
        # A subclass that PyTorch traces with has no address.
        has_address = not type(self.base).__module__.startswith("torch._subclasses")
        if has_address and self.base.data_ptr() % _ALIGNMENT:
            raise self._invalid(f"a base aligned to {_ALIGNMENT} bytes")
        if self.padding not in ("zero", "nan"):
            raise self._invalid(f'a padding of "zero" or "nan", not {self.padding!r}')
        if self.padding == "nan" and "float" not in str(self.base.dtype):
            raise self._invalid('floats to pad with "nan"')
        if self.round_f32_to_tf32 and not str(self.base.dtype).endswith(("float32", "fp32")):
            raise self._invalid("float32 to round to TF32")

    @staticmethod
    def from_tensor(
        tensor: Any,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> TensorDescriptor:
        """Describes the whole of `tensor`."""
        tensor = as_tensor(tensor)
        return TensorDescriptor(
            tensor, tensor.shape, tensor.stride(), block_shape, padding, round_f32_to_tf32
        )

    def __repr__(self) -> str:
        return (
            f"TensorDescriptor({getattr(self.base, 'dtype', self.base)}, shape={list(self.shape)}, "
            f"strides={list(self.strides)}, block_shape={list(self.block_shape)})"
        )

    def _invalid(self, need: str) -> ValueError:
        return ValueError(f"a tensor descriptor needs {need}, got {self!r}")
