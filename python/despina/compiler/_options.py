"""The keywords of a launch that are not the kernel's parameters."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from despina import _C
from despina.runtime._messages import at_caller, quote, suggestion
from despina.runtime.errors import OutOfResources, UnknownArgumentError

_MAX_WARPS = 32

# Triton's other options. None changes what a kernel computes here.
_ACCEPTED = (
    "arch",
    "backend_name",
    "cluster_dims",
    "extern_libs",
    "instrumentation_mode",
    "launch_pdl",
    "max_num_imprecise_acc_default",
    "ptx_options",
    "ptx_version",
    "sanitize_overflow",
    "warp_size",
)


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


def require_known(keywords: Mapping[str, Any], kernel: str, parameters: list[str]) -> None:
    """Raises unless each keyword is an option or one of the kernel's parameters."""
    known = [*parameters, *Options._fields, *_ACCEPTED]
    for name, value in keywords.items():
        if name not in known and not (name == "ir_override" and value is None):
            problem = f"kernel '{kernel}' has no parameter or launch option '{name}'"
            raise UnknownArgumentError(at_caller(problem + suggestion(name, known)))


def parse(keywords: Mapping[str, Any], kernel: str, debug: bool | None) -> Options:
    """Reads the options among `keywords`. One that is None takes its default."""

    def get(name: str, default: Any) -> Any:
        value = keywords.get(name)
        return default if value is None else getattr(value, "value", value)

    def invalid(name: str, rule: str) -> ValueError:
        got = quote(keywords[name])
        return ValueError(at_caller(f"{name} of kernel '{kernel}' must be {rule}, got {got}"))

    def count(name: str, default: int, least: int) -> int:
        value = get(name, default)
        if not hasattr(value, "__index__") or not least <= value < 2**31:
            raise invalid(name, f"an integer of at least {least}")
        return operator.index(value)

    warps = count("num_warps", 4, 1)
    if warps & (warps - 1):
        raise invalid("num_warps", "a power of two")
    if warps > _MAX_WARPS:
        raise OutOfResources(32 * warps, 32 * _MAX_WARPS, "threads")
    settings = _C.settings()
    return Options(
        num_warps=warps,
        num_stages=count("num_stages", 3, 0),
        num_ctas=count("num_ctas", 1, 1),
        maxnreg=count("maxnreg", 0, 0) or None,
        debug=bool(get("debug", debug)) or settings.debug,
        enable_fp_fusion=bool(get("enable_fp_fusion", settings.fuse_multiply_add)),
        enable_reflect_ftz=bool(get("enable_reflect_ftz", True)),
        default_dot_input_precision=settings.dot_precision
        or get("default_dot_input_precision", ""),
        launch_cooperative_grid=bool(get("launch_cooperative_grid", False)),
    )
