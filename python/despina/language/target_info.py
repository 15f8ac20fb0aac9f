"""What a kernel is being compiled for. These work at compile time, and on the host."""

from __future__ import annotations

from typing import Any

from despina._device.driver import driver
from despina._device.target import GPUTarget
from despina.language import _semantics
from despina.language._functions import constexpr_function


@constexpr_function
def current_target() -> Any:
    """The target, with its `backend` and `arch`; None if there is no GPU."""
    options = _semantics.options()
    if options is None:
        try:
            return driver.active.get_current_target()
        except RuntimeError:
            return None
    if not options.capability:
        return None
    return GPUTarget("cuda", options.capability, 32)


@constexpr_function
def is_cuda() -> bool:
    """Whether the target is an NVIDIA GPU."""
    target = current_target()
    return target is not None and bool(target.backend == "cuda")


@constexpr_function
def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Whether the target is an NVIDIA GPU of at least this compute capability."""
    return bool(is_cuda() and current_target().arch >= 10 * major + minor)


@constexpr_function
def is_hip() -> bool:
    """Whether the target is an AMD GPU, which it never is."""
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip
