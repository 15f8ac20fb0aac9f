"""The Open Compute Project's microscaling formats on the host, to make and check kernels' data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

__all__ = ["MXFP4Tensor", "MXScaleTensor", "fp8e8m0_to_float32"]

#: What the three low bits of an E2M1 number stand for. The fourth is the sign.
_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_E8M0_BIAS = 127
_E8M0_NAN = 255


class _Encoded:
    """`data` holds one code in each byte. Give floats to encode, or a `size` for `random`."""

    data: torch.Tensor

    def __init__(
        self,
        data: torch.Tensor | None = None,
        size: int | Sequence[int] | None = None,
        device: Any = None,
    ) -> None:
        self.device = device if data is None else data.device
        if data is not None:
            self.data = self._encode(data.float()).to(torch.uint8)
        elif size is None:
            raise ValueError(f"{type(self).__name__} needs data or a size")
        else:
            self.size = (size,) if isinstance(size, int) else tuple(size)

    def to(self, dtype: torch.dtype) -> torch.Tensor:
        """The values."""
        return self._decode().to(dtype)

    def _draw(self, least: int, most: int) -> None:
        self.data = torch.randint(least, most + 1, self.size, dtype=torch.uint8, device=self.device)

    def _encode(self, values: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def _decode(self) -> torch.Tensor:
        raise NotImplementedError


class MXFP4Tensor(_Encoded):
    """E2M1 floats. Encoding rounds to nearest even, and infinities and NaN become the largest."""

    def random(self) -> MXFP4Tensor:
        """Draws every code alike."""
        self._draw(0, 15)
        return self

    def to_packed_tensor(self, dim: int) -> torch.Tensor:
        """Two codes in each byte along `dim`, the first in the low bits."""
        codes = self.data.movedim(dim, -1)
        codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., 0::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(
        self, packed_tensor: torch.Tensor, dim: int, original_shape: Sequence[int]
    ) -> torch.Tensor:
        """Undoes `to_packed_tensor`."""
        pairs = packed_tensor.to(torch.uint8).movedim(dim, -1)
        codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).contiguous()

    def _encode(self, values: torch.Tensor) -> torch.Tensor:
        magnitude = values.abs().nan_to_num(nan=math.inf)
        codes = values.signbit() * 8
        for code in range(1, len(_E2M1)):
            halfway = (_E2M1[code - 1] + _E2M1[code]) / 2
            codes += magnitude > halfway if code % 2 else magnitude >= halfway
        return codes

    def _decode(self) -> torch.Tensor:
        table = torch.tensor([*_E2M1, *(-value for value in _E2M1)], device=self.data.device)
        return table[self.data.long() & 15]


class MXScaleTensor(_Encoded):
    """E8M0 scales. Encoding rounds down to a power of two. Zero and below become NaN."""

    def random(self, low: float | None = None, high: float | None = None) -> MXScaleTensor:
        """Draws powers of two from `low` to `high`, and never NaN."""
        least, most = (
            unset if bound is None else min(max(int(math.log2(bound)) + _E8M0_BIAS, 0), 254)
            for bound, unset in ((low, 0), (high, 254))
        )
        if least > most:
            raise ValueError(f"low must not be above high, got {low} and {high}")
        self._draw(least, most)
        return self

    def _encode(self, values: torch.Tensor) -> torch.Tensor:
        exponents = values.contiguous().view(torch.int32) >> 23
        return torch.where(values > 0, exponents, _E8M0_NAN)

    def _decode(self) -> torch.Tensor:
        return fp8e8m0_to_float32(self.data)


def fp8e8m0_to_float32(scale: torch.Tensor) -> torch.Tensor:
    """The values of E8M0 bytes."""
    powers = [2.0 ** (code - _E8M0_BIAS) for code in range(_E8M0_NAN)]
    table = torch.tensor([*powers, math.nan], dtype=torch.float32, device=scale.device)
    return table[scale.view(torch.uint8).long()]
