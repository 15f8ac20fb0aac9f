"""Runs launches with their bounds checked, and reads what they recorded when the program ends."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from despina import _C
from despina._base.diagnostics import render
from despina._base.errors import Finding
from despina._commands.check.bounds import Bounds, bounds_of
from despina._commands.intercepting import Launch
from despina._compile.kernel import CompiledKernel
from despina._device.tensors import HOST
from despina._inspect.explain.account import parameter_names
from despina._inspect.instrumented import Instrumented, words

_NO_RECORD = -1
_OFFSETS = 1 << _C.OVERRUN_OFFSET_BITS
_LAST_PROGRAM = 2**64 // _OFFSETS - 2


class _Setting(NamedTuple):
    """Launches that agree in all this share their records."""

    twin: Instrumented
    device: int
    grid: tuple[int, ...]
    bounds: tuple[tuple[int, Bounds], ...]


class OverrunFinder:
    def __init__(self, is_strict: bool) -> None:
        #: How many launches needed no checks.
        self.proved = 0
        #: For a kernel's name, why some of its accesses went unchecked.
        self.gaps: dict[str, str] = {}
        self._is_strict = is_strict
        self._twins: dict[tuple[object, ...], Instrumented] = {}
        self._records: dict[_Setting, Any] = {}

    def run(self, launch: Launch) -> None:
        kernel, device = launch.kernel, launch.device()
        bounds: dict[int, Bounds] = {}
        suspects, limits = set[int](), list[int]()
        reaches = kernel._reach(launch.grid, launch.args)
        for reach in reaches:
            pointer, own = bounds_of(reach, self._is_strict)
            if own:
                bounds[reach.parameter] = own
                limits += own.arguments(pointer)
                if not own.contains(reach, pointer):
                    suspects.add(reach.parameter)
        read, written, *makes_pointers = kernel._native.effects
        is_covered = not any(makes_pointers) and bounds.keys() >= {*read, *written}
        if not is_covered:
            self.gaps[kernel.name] = "it uses pointers that come from no tensor of known size"
        if not suspects:
            self.proved += is_covered
            return launch.run()

        twin = self._twin(kernel, bounds, suspects, limits)
        setting = _Setting(twin, device, tuple(map(int, launch.grid)), tuple(bounds.items()))
        if setting not in self._records:
            if launch.is_captured():
                self.gaps[kernel.name] = "a CUDA graph captured it before it had run on such shapes"
                return launch.run()
            self._records[setting] = words(2 + len(twin.legend), _NO_RECORD, device)
            self._records[setting][:1] = 0  # what a compare-and-swap finds out of bounds
        twin.start(launch.grid, launch.stream, launch.args, self._records[setting], *limits)

    def findings(self) -> Iterator[Finding]:
        for card in {setting.device for setting in self._records} - {HOST}:
            importlib.import_module("torch").cuda.synchronize(card)
        for setting, records in self._records.items():
            _, *found, completeness = records.tolist()
            if completeness != _NO_RECORD:
                self.gaps[setting.twin.name] = "it divides an index that was negative"
            for access, record in zip(setting.twin.legend, found, strict=True):
                if record != _NO_RECORD:
                    yield _finding(setting, access, record % 2**64)

    def _twin(
        self,
        kernel: CompiledKernel,
        bounds: dict[int, Bounds],
        suspects: set[int],
        limits: list[int],
    ) -> Instrumented:
        levels = {parameter: len(own.levels) for parameter, own in bounds.items()}
        are_aligned = math.gcd(*limits) % 16 == 0
        key = kernel.hash, tuple(levels.items()), frozenset(suspects), are_aligned
        if key not in self._twins:
            self._twins[key] = Instrumented(
                kernel,
                lambda native: _C.check_bounds(native, levels, suspects, are_aligned),
                ["*i64", *["i64"] * len(limits)],
            )
        return self._twins[key]


def _finding(setting: _Setting, access: Any, record: int) -> Finding:
    kind, parameters, element_bytes, where = access
    number, offset = divmod(record, _OFFSETS)
    offset = (offset - _OFFSETS * (offset >= _OFFSETS // 2)) // element_bytes
    grid = (*setting.grid, 1, 1)[:3]
    program = tuple(number // math.prod(grid[:axis]) % grid[axis] for axis in range(3))
    later = " or a later one" * (number == _LAST_PROGRAM)
    name, *others = (f"'{parameter_names(setting.twin)[each]}'" for each in parameters)
    extent = dict(setting.bounds)[parameters[0]].describe(element_bytes)
    message = (
        f"out-of-bounds {kind} in program {program}{later}: offset {offset} from {name}, {extent}"
        + f". It is not in {' or '.join(others)} either" * bool(others)
        + "\nhelp: look for a missing mask, a wrong stride, or a loaded index that is out of range"
    )
    return Finding(render(message, where), (kind, *where))
