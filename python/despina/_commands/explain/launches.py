"""Watches a program's launches, and keeps the compiled kernels that are to be explained."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from despina import _C
from despina._commands.tuners import is_trial, marking_trials
from despina._commands.understudy import Understudy
from despina._commands.watching import Selection, replaced, wrapped
from despina._compile.kernel import CompiledKernel
from despina._inspect.explain.account import compiled_for
from despina._launch.autotuner import Autotuner
from despina._launch.function import JITFunction, innermost

Grid = tuple[int, ...]


@dataclass
class Usage:
    """The launches of one specialisation."""

    kernel: CompiledKernel
    grids: Counter[Grid] = field(default_factory=Counter)
    #: How many failed a guard, and the pairs of arguments that overlapped when they did.
    general: int = 0
    overlaps: set[tuple[int, int]] = field(default_factory=set)
    #: How many configs its autotuner had, or 0.
    configs: int = 0


class Watcher:
    def __init__(self, selection: Selection, arch: int | None, lacks_card: bool) -> None:
        """If it `lacks_card`, launches and `warmup` return the kernel for `arch`."""
        self.usages: dict[CompiledKernel, Usage] = {}
        #: Whether kernels are compiled and not run.
        self.is_dry = False
        self._selection = selection
        self._arch = arch
        self._lacks_card = lacks_card
        self._understudies: dict[CompiledKernel, CompiledKernel] = {}
        self._thread = threading.local()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with (
            wrapped(JITFunction, "run", self._run),
            wrapped(CompiledKernel, "_launch", self._launch),
            wrapped(Autotuner, "run", self._run_tuned),
            marking_trials(),
        ):
            yield

    def dry(self) -> Any:
        return replaced(self, "is_dry", True)

    def _run(
        self,
        run: Callable[..., Any],
        fn: Any,
        /,
        *args: Any,
        grid: Any,
        warmup: bool,
        **kwargs: Any,
    ) -> Any:
        kernel = run(fn, *args, grid=grid, warmup=warmup or self.is_dry, **kwargs)
        if kernel is not None and not warmup and not is_trial():
            defaults = {each.name: each.default for each in fn.params if each.has_default}
            given = {**defaults, **dict(zip(fn.arg_names, args, strict=False)), **kwargs}
            named = {name: given[name] for name in fn.arg_names}
            self._record(kernel, grid(named) if callable(grid) else grid, tuple(named.values()))
        return self._for_arch(kernel) if kernel is not None and self._lacks_card else kernel

    def _launch(
        self, launch: Callable[..., None], kernel: Any, grid: Any, stream: Any, args: Any
    ) -> None:
        if not self.is_dry:
            launch(kernel, grid, stream, args)
        if not is_trial():
            self._record(kernel, grid, args)

    def _run_tuned(self, run: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with replaced(self._thread, "tuner", tuner):
            return run(tuner, *args, **kwargs)

    def _for_arch(self, kernel: CompiledKernel) -> CompiledKernel:
        if self._arch is None or (kernel._target.arch == self._arch and kernel._target.is_card):
            return kernel
        if not self._lacks_card:
            return compiled_for(kernel, self._arch)
        if kernel not in self._understudies:
            self._understudies[kernel] = Understudy(kernel, self._arch, kernel._launch)
        return self._understudies[kernel]

    def _record(self, kernel: CompiledKernel, grid: Sequence[int], args: tuple[Any, ...]) -> None:
        fn = kernel.src.fn
        # A kernel that is defined inside a function is a new object at every call.
        definition = fn._file, fn.starting_line_number
        if kernel not in self.usages and self._selection.admits(
            kernel.name, definition, kernel.hash
        ):
            tuner = getattr(self._thread, "tuner", None)
            configs = len(tuner.configs) if tuner and innermost(tuner) is fn else 0
            self.usages[kernel] = Usage(self._for_arch(kernel), configs=configs)
        if usage := self.usages.get(kernel):
            usage.grids[tuple(map(int, grid))] += 1
            if usage.kernel._has_binary:
                _check_guards(usage, grid, args)


def _check_guards(usage: Usage, grid: Sequence[int], args: tuple[Any, ...]) -> None:
    kernel = usage.kernel
    values = kernel._select(args)
    if kernel._target.chip:  # it may not be the kernel that ran
        passes = _C.passes_guards(kernel._native, kernel._expectations[0], tuple(grid), values)
    else:
        passes = kernel.general_launches <= usage.general
    if passes:
        return
    usage.general += 1
    reaches = {each.parameter: each for each in kernel._reach(tuple(grid), args)}
    for first, second in kernel.recipe["disjoint"]:
        if {first, second} <= reaches.keys() and reaches[first].conflicts_with(reaches[second]):
            usage.overlaps.add((first, second))
