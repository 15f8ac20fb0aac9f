"""A tensor that a Gluon kernel moves by TMA."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from despina._base.arrays import as_tensor
from despina._base.unavailable import unavailable
from despina._device import descriptor
from despina.language._constexpr import static_ints, unwrap
from despina.language._gluon.descriptors import check_block

__all__ = ["TensorDescriptor", "TensorDescriptorIm2Col"]

TensorDescriptorIm2Col = unavailable("TensorDescriptorIm2Col", "its TMA copies only tiled blocks")


@dataclass(init=False, repr=False)
class TensorDescriptor(descriptor.TensorDescriptor):
    """A descriptor whose blocks lie in shared memory as `layout`, an `NVMMASharedLayout`, says.

    L2 fetches `l2_promotion` bytes at a time for it: 64, 128, 256, or 0 to leave that alone.
    """

    layout: Any = None
    l2_promotion: int = 128

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        layout: Any,
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
        l2_promotion: int = 128,
    ) -> None:
        block = static_ints(block_shape, "an extent")
        super().__init__(base, shape, strides, list(block), padding, round_f32_to_tf32)
        self.layout = unwrap(layout)
        self.l2_promotion = l2_promotion
        if not descriptor.is_being_traced():
            check_block(block, 8 * self.base.element_size(), self.layout, l2_promotion)

    @staticmethod
    def from_tensor(  # type: ignore[override]
        tensor: Any,
        block_shape: Sequence[int],
        layout: Any,
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
        l2_promotion: int = 128,
    ) -> TensorDescriptor:
        """Describes the whole of `tensor`."""
        tensor = as_tensor(tensor)
        options = padding, round_f32_to_tf32, l2_promotion
        return TensorDescriptor(
            tensor, tensor.shape, tensor.stride(), block_shape, layout, *options
        )

    @property
    def mode(self) -> str:
        return "tiled"

    def __setattr__(self, name: str, value: Any) -> None:
        """A config's `pre_hook` may set any field, and each launch reads `_layout_text`."""
        fields = vars(self)
        fields[name] = unwrap(value)
        if name in ("layout", "l2_promotion") and not descriptor.is_being_traced():
            promotion = fields.get("l2_promotion", 128)
            fields["_layout_text"] = f",{self.layout!r}" + f",l2_promotion={promotion}" * (
                promotion != 128
            )
