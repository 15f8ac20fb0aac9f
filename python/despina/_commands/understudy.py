"""A compiled kernel for a card that is absent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from despina._compile.kernel import CompiledKernel
from despina._inspect.explain.account import compiled_for
from despina._inspect.explain.resources import allocation_of


class Understudy(CompiledKernel):
    """Programs size their grids by a kernel's registers and shared memory, so it has the card's.

    Its launches go to `launch(grid, stream, arguments)`, which runs them on the CPU.
    """

    def __init__(self, on_cpu: CompiledKernel, arch: int, launch: Callable[..., object]) -> None:
        vars(self).update(vars(compiled_for(on_cpu, arch)))
        self._launch_on_cpu = launch

    def _launch(self, grid: Sequence[int], stream: int | None, args: tuple[Any, ...]) -> None:
        self._launch_on_cpu(grid, None, args)

    @cached_property
    def _handles(self) -> tuple[int, ...]:
        allocation = allocation_of(self)
        registers, local = allocation[:2] if allocation else (0, 0)
        return 0, 0, registers, local, self.recipe["threads"]
