"""Everything that the extension looks up in Python, when a launch leaves its fast path."""

from __future__ import annotations

import enum
import numbers
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial

from despina._base.diagnostics import note, render
from despina._base.errors import (
    CompilationError,
    CompilerBug,
    DriverError,
    ExecutionError,
    Finding,
    OutOfResources,
    PTXASError,
    RaceError,
)
from despina._base.messages import at_caller, quote
from despina._base.source import SourceFunction
from despina._compile.dependencies import parts_of_constant
from despina._device.autograd import note_write
from despina._device.descriptor import TensorDescriptor
from despina._device.graphs import has_other_thread_a_graph
from despina._device.pointees import note_pointees
from despina._device.tensors import (
    TensorWrapper,
    cupy_stream,
    current_stream,
    default_device,
    describe_tensor,
    exchange_api,
    is_private,
    is_reachable_anywhere,
    require_memory,
    storage_range,
)
from despina._launch.autotuner import Autotuner, choose_config
from despina._launch.config import Config
from despina._launch.function import JITFunction
from despina.language import constexpr, dtype
from despina.language._functions import ConstexprFunction
from despina.language._observers import deliver

__all__ = [
    "Autotuner",
    "CompilerBug",
    "Config",
    "DriverError",
    "JITFunction",
    "OutOfResources",
    "PTXASError",
    "TensorDescriptor",
    "TensorWrapper",
    "at_caller",
    "choose_config",
    "constexpr",
    "cupy_stream",
    "current_stream",
    "default_device",
    "describe_tensor",
    "exchange_api",
    "has_other_thread_a_graph",
    "is_private",
    "is_reachable_anywhere",
    "note_pointees",
    "note_write",
    "partial",
    "parts_of_constant",
    "quote",
    "require_memory",
    "storage_range",
]


def is_compile_time_value(value: object) -> bool:
    """Whether `value` can only be a constant, and so needs no annotation to be one."""
    return isinstance(value, (str, constexpr, dtype, SourceFunction, ConstexprFunction, enum.Enum))


def as_number(value: object) -> bool | int | float | None:
    """One of Python's own numbers for a scalar of NumPy or another library. Otherwise None."""
    if isinstance(value, constexpr):
        return as_number(value.value)
    if type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else None


def compilation_error(message: str, stack: Iterable[Sequence[object]]) -> CompilationError:
    error = CompilationError(None, None, message)
    error.message = render(message, stack)
    return error


def execution_error(
    message: str, stack: Iterable[Sequence[object]], check: str | None
) -> ExecutionError:
    return ExecutionError(render(message, stack), check)


def race_error(
    races: Iterable[tuple[str, list[tuple[object, ...]], str, list[tuple[object, ...]], str]],
) -> RaceError:
    found = [
        Finding(
            render(f"{message}\nhelp: {advice}", where, note(other, other_where)),
            frozenset(map(tuple, (where, other_where))),
        )
        for message, where, other, other_where, advice in races
    ]
    return RaceError("\n\n".join(race.text for race in found), found)


def print_output(text: bytes) -> None:
    if not deliver(text):
        print(text.decode(errors="replace"), end="")


def package_roots() -> list[str]:
    """The folders that may hold NVIDIA's packages. PyTorch's comes first, to match its CUDA."""
    torch = getattr(sys.modules.get("torch"), "__file__", None)
    beside_torch = [os.path.dirname(os.path.dirname(torch))] if torch else []
    return list(dict.fromkeys([*beside_torch, *(os.fspath(entry) for entry in sys.path if entry)]))
