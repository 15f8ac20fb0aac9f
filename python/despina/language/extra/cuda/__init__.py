"""Functions that are particular to NVIDIA GPUs."""

from __future__ import annotations

import sys

from despina.language import _semantics, _types
from despina.language._functions import primitive
from despina.language._tensor import tensor
from despina.language.extra import libdevice

__all__ = [
    "gdc_launch_dependents", "gdc_wait", "globaltimer", "libdevice", "num_threads", "num_warps",
    "smid",
]  # fmt: skip

sys.modules[f"{__name__}.libdevice"] = libdevice

_WARP_SIZE = 32


def _options() -> _semantics.Options:
    options = _semantics.options()
    if options is None:
        raise ValueError("the launch options are known only inside a kernel")
    return options


@primitive
def num_warps() -> int:
    """The launch's `num_warps`, at compile time."""
    return _options().num_warps


@primitive
def num_threads() -> int:
    """How many threads run each program, at compile time."""
    return num_warps() * _WARP_SIZE


@primitive
def globaltimer() -> tensor:
    """The GPU's clock, in nanoseconds."""
    return _semantics.inline_asm("mov.u64 $0, %globaltimer;", "=l", (), [_types.int64], False, 1)[0]


@primitive
def smid() -> tensor:
    """The index of the multiprocessor that runs this program."""
    return _semantics.inline_asm("mov.u32 $0, %smid;", "=r", (), [_types.int32], True, 1)[0]


def _control_dependents(action: str) -> None:
    # Before sm_90 a kernel never overlaps the one before it, so there is nothing to do.
    if _options().capability >= 90:
        text = f"griddepcontrol.{action}; mov.u32 $0, 0;"
        _semantics.inline_asm(text, "=r", (), [_types.int32], False, 1)


@primitive
def gdc_wait() -> None:
    """Waits until the kernel before this one has finished. The compiler may wait sooner."""
    _control_dependents("wait")


@primitive
def gdc_launch_dependents() -> None:
    """Lets the next kernel start, once every program has called this or ended."""
    _control_dependents("launch_dependents")
