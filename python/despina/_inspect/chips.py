"""The resources of each generation of card, and how many programs fit in them.

The limits are those of the CUDA Programming Guide's "Compute Capabilities", and the rounding is
that of the toolkit's `cuda_occupancy.h`.
"""

from __future__ import annotations

import re
from typing import NamedTuple

WARP_SIZE = 32
_RESERVED_SHARED_BYTES = 1024
_SHARED_STEP = 128
_REGISTER_STEP = 8
#: Each quarter of a processor holds whole warps in its own registers.
_QUARTERS = 4


class Chip(NamedTuple):
    """The first three are limits of one processor. The next two describe a typical card."""

    shared_bytes: int
    threads: int
    programs: int
    processors: int
    memory_bytes: int
    registers: int = 64 << 10

    @property
    def shared_bytes_per_program(self) -> int:
        return self.shared_bytes - _RESERVED_SHARED_BYTES

    def programs_allowed(self, threads: int, registers: int | None, shared: int) -> dict[str, int]:
        """How many programs each resource lets a processor hold at once."""
        allowed = {"threads": self.threads // threads, "the limit on programs": self.programs}
        if shared:
            taken = _round_up(shared + _RESERVED_SHARED_BYTES, _SHARED_STEP)
            allowed["shared memory"] = self.shared_bytes // taken
        if registers:
            per_warp = _round_up(registers, _REGISTER_STEP) * WARP_SIZE
            warps = self.registers // _QUARTERS // per_warp * _QUARTERS
            allowed["registers"] = warps // (threads // WARP_SIZE)
        return allowed


_CHIPS = {
    80: Chip(164 << 10, 2048, 32, 108, 80 << 30),  # A100
    86: Chip(100 << 10, 1536, 16, 82, 24 << 30),  # RTX 3090
    87: Chip(164 << 10, 1536, 16, 16, 64 << 30),  # AGX Orin
    89: Chip(100 << 10, 1536, 24, 128, 24 << 30),  # RTX 4090
    90: Chip(228 << 10, 2048, 32, 132, 80 << 30),  # H100
    100: Chip(228 << 10, 2048, 32, 148, 180 << 30),  # B200
    110: Chip(228 << 10, 1536, 24, 20, 128 << 30),  # Thor
    120: Chip(100 << 10, 1536, 24, 170, 32 << 30),  # RTX 5090
}


def chip_for(arch: int) -> Chip:
    """A chip that is not listed is taken to be like the one before it."""
    return _CHIPS[max(known for known in _CHIPS if known <= arch)]


def parse_arch(name: str) -> int:
    """The compute capability, times ten, of a name such as "sm_90"."""
    match = re.fullmatch(r"sm_?(\d{2,3})a?", str(name))
    if not match or int(match[1]) < min(_CHIPS):
        raise ValueError(f'an arch is such as "sm_90", from sm_80 on, got {name!r}')
    return int(match[1])


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
