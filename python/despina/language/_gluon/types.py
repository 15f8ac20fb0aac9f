"""The types of tiles, as Gluon shows them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from despina.language._constexpr import unwrap
from despina.language._types import block_type, dtype


class base_type:
    """What the types of Gluon's buffers and descriptors derive from."""


class distributed_type(block_type):
    """A tile in registers, with its `layout`."""

    def __init__(self, element_ty: dtype, shape: Sequence[int], layout: Any) -> None:
        super().__init__(element_ty, shape)
        self.layout = unwrap(layout)
        self.name = f"<{self.shape}, {self.element_ty}, {self.layout}>"

    def with_element_ty(self, element_ty: dtype) -> dtype:
        """A tile of the same shape and layout, of `element_ty`."""
        return distributed_type(element_ty, self.shape, self.layout)
