"""How many programs fit in an SM. The rounding is that of the toolkit's `cuda_occupancy.h`."""

from __future__ import annotations

from despina import _C

WARP_SIZE = 32
_SHARED_STEP = 128
_REGISTER_STEP = 8
#: Each quarter of a processor holds whole warps in its own registers.
_QUARTERS = 4


def programs_allowed(
    chip: _C.Chip, threads: int, registers: int | None, shared: int
) -> dict[str, int]:
    """How many programs each resource lets a processor hold at once."""
    allowed = {"threads": chip.threads // threads, "the limit on programs": chip.programs}
    if shared:
        reserved = chip.shared_bytes - chip.shared_bytes_per_program
        allowed["shared memory"] = chip.shared_bytes // _round_up(shared + reserved, _SHARED_STEP)
    if registers:
        per_warp = _round_up(registers, _REGISTER_STEP) * WARP_SIZE
        warps = chip.registers // _QUARTERS // per_warp * _QUARTERS
        allowed["registers"] = warps // (threads // WARP_SIZE)
    return allowed


def parse_arch(name: str) -> int:
    """The compute capability, times ten, of a supported chip's name, such as "sm_90"."""
    arch = _C.parse_arch(str(name))
    if not arch or arch < _C.OLDEST_ARCH:
        raise ValueError(f'an arch is such as "sm_90", from sm_80 on, got {name!r}')
    return arch


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
