"""The keywords of a launch that are not the kernel's parameters."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from despina import _C, knobs
from despina._base.errors import NotOfferedError, OutOfResources, UnknownArgumentError
from despina._base.messages import at_caller, quote, suggestion
from despina._base.unavailable import NO_TRITON_IR

_MAX_WARPS = 32
_REGISTERS_PER_THREAD = 255
_REGISTERS_PER_PROGRAM = _C.chip_for(_C.OLDEST_ARCH).registers

#: Triton's other options, with their defaults. None changes what a kernel computes here.
_ACCEPTED: dict[str, Any] = {
    "allowed_dot_input_precisions": ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"),
    "backend_name": "cuda",
    "clc": False,
    "cluster_dims": None,
    "deprecated_fp8_dot_operand_dtypes": (),
    "extern_libs": None,
    "fpsan_homomorphic_casts": False,
    "instrumentation_mode": "",
    "max_num_imprecise_acc_default": None,
    "min_shared_mem": None,
    "ptx_options": None,
    "ptx_version": None,
    "sched4reg": False,
    "supported_fp8_dtypes": ("fp8e4b15", "fp8e4nv", "fp8e5"),
    "warp_size": 32,
}


class _InvalidOption(ValueError, AssertionError):
    """Triton asserts its options, so code written for it may catch either."""


class Options(NamedTuple):
    num_warps: int
    num_stages: int
    num_ctas: int
    maxnreg: int | None
    debug: bool
    enable_fp_fusion: bool
    enable_reflect_ftz: bool
    default_dot_input_precision: str
    launch_cooperative_grid: bool
    #: The chip to compile for in place of the card's, or 0.
    arch: int
    sanitize_overflow: bool = True
    launch_pdl: bool = False


OPTION_NAMES = (*Options._fields, *_ACCEPTED)


def with_accepted(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each of OPTION_NAMES."""
    accepted = {name: keywords.get(name, default) for name, default in _ACCEPTED.items()}
    return accepted | parse_options(keywords, "", None)._asdict()


def require_known(keywords: Mapping[str, Any], kernel: str, parameters: list[str]) -> None:
    """Raises unless each keyword is an option or one of the kernel's parameters."""
    known = [*parameters, *OPTION_NAMES, "ir_override"]
    for name in keywords:
        if name not in known:
            problem = f"kernel '{kernel}' has no parameter or launch option '{name}'"
            raise UnknownArgumentError(at_caller(problem + suggestion(name, known)))


def parse_options(keywords: Mapping[str, Any], kernel: str, debug: bool | None) -> Options:
    """Reads the options among `keywords`. One that is None takes its default."""

    def get(name: str, default: Any) -> Any:
        value = keywords.get(name)
        return default if value is None else getattr(value, "value", value)

    def invalid(name: str, rule: str) -> ValueError:
        got = quote(keywords[name])
        return _InvalidOption(at_caller(f"{name} of kernel '{kernel}' must be {rule}, got {got}"))

    def count(name: str, default: int, least: int) -> int:
        value = get(name, default)
        if not hasattr(value, "__index__") or not least <= value < 2**31:
            raise invalid(name, f"an integer of at least {least}")
        return operator.index(value)

    if get("ir_override", None) is not None:
        raise NotOfferedError("ir_override", NO_TRITON_IR)
    warps = count("num_warps", 4, 1)
    if warps & (warps - 1):
        raise invalid("num_warps", "a power of 2")
    if warps > _MAX_WARPS:
        raise OutOfResources(32 * warps, 32 * _MAX_WARPS, "threads")
    chip = _C.parse_arch(str(get("arch", 0)))
    if chip is None:
        raise invalid("arch", 'such as "sm80"')
    # The assembler may take all that `maxnreg` allows, even if the program then cannot start.
    registers = min(_REGISTERS_PER_THREAD, _REGISTERS_PER_PROGRAM // (32 * warps))
    settings = _C.settings()
    return Options(
        num_warps=warps,
        num_stages=count("num_stages", 3, 0),
        num_ctas=count("num_ctas", 1, 1),
        maxnreg=min(count("maxnreg", 0, 0), registers) or None,
        debug=bool(get("debug", debug)) or settings.debug,
        enable_fp_fusion=knobs.language.fp_fusion_enabled(get("enable_fp_fusion", None)),
        enable_reflect_ftz=bool(get("enable_reflect_ftz", True)),
        default_dot_input_precision=settings.dot_precision
        or get("default_dot_input_precision", ""),
        launch_cooperative_grid=bool(get("launch_cooperative_grid", False)),
        arch=chip,
        sanitize_overflow=bool(get("sanitize_overflow", True)),
        launch_pdl=bool(get("launch_pdl", False)),
    )
