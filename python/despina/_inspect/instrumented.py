"""A compiled kernel's twin, with checks or clocks added to its tile IR."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from despina import _C
from despina._compile.kernel import CompiledKernel
from despina._compile.lowering import TileProgram
from despina._compile.native import start_native
from despina._device.tensors import HOST

#: Gives the new text, its effects, and what the caller needs to read the kernel's findings.
Rewrite = Callable[[_C.Kernel], tuple[str, Sequence[Any], Any]]


class Instrumented(CompiledKernel):
    """It takes the original's arguments, and then one for each type in `added`."""

    def __init__(self, original: CompiledKernel, rewrite: Rewrite, added: Sequence[str]) -> None:
        text, effects, self.legend = rewrite(original._native)
        program = TileProgram(text, effects, _C.Reads(), original._native.holds_inline_ptx)
        name, target, options = original.name, original._target, original._options
        native = start_native(name, target, options, program)
        super().__init__(original.src, name, options, target, native, original._device)
        self._recipe_of_twin = original, rewrite, added
        names = self.src.fn.arg_names
        kinds = [(names[leaf.path[0]], leaf.type) for leaf in self._leaves]
        kinds += [(f"instrument {number}", kind) for number, kind in enumerate(added)]
        parameters = [_C.Parameter(name, (), kind, False, False) for name, kind in kinds]
        self._signature = _C.Signature(name, parameters)
        self._divisors = original._expectations[1] + [1] * len(added)
        self._finish()

    def start(self, grid: Sequence[int], stream: int | None, args: Any, *added: object) -> None:
        values = (*self._select(args), *added)
        _C.run_compiled(self, self._signature, self._divisors, grid, stream, values)

    def _widened(self, large: tuple[int, ...]) -> CompiledKernel:
        if large not in self._wide_variants:
            original, rewrite, added = self._recipe_of_twin
            wide = original._widened(large)
            twin = self if wide is original else Instrumented(wide, rewrite, added)
            self._wide_variants[large] = twin
        return self._wide_variants[large]


def words(count: int, value: int, device: int) -> Any:
    """An array of 64-bit integers for a twin to write, which any stream may use at once."""
    if device == HOST and "torch" not in sys.modules:
        return importlib.import_module("numpy").full(count, value, "int64")
    torch: Any = importlib.import_module("torch")
    array = torch.full(
        (count,), value, dtype=torch.int64, device="cpu" if device == HOST else device
    )
    if device != HOST:
        torch.cuda.current_stream(device).synchronize()
    return array
