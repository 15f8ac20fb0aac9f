"""The scalar types, as csrc/support/Scalar.h lists them."""

from __future__ import annotations

from typing import NamedTuple

from despina import _C


class Scalar(NamedTuple):
    #: What a kernel's signature, `tl`, PyTorch and tile IR call it.
    spelling: str
    name: str
    torch_name: str
    ir_name: str
    bits: int
    #: Zero unless it is a float.
    fraction_bits: int
    exponent_bias: int

    @property
    def is_float(self) -> bool:
        return self.fraction_bits > 0

    @property
    def exponent_bits(self) -> int:
        return self.bits - 1 - self.fraction_bits

    @property
    def bytes(self) -> int:
        """In memory, where a boolean takes one."""
        return (self.bits + 7) // 8


#: By spelling.
SCALARS = {row[0]: Scalar(*row) for row in _C.scalar_types()}
