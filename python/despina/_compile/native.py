"""The extension's half of a compiled kernel, and how it passes between processes.

Inductor compiles in workers and pickles the result. What travels is the tile IR: the process that
receives it finds the binary in the cache, or else compiles it again.
"""

from __future__ import annotations

import copyreg
from typing import Any

from despina import _C
from despina._compile.lowering import TileProgram
from despina._compile.options import Options
from despina._compile.verdicts import Use, withheld
from despina._device.tensors import HOST


def start_native(
    name: str, target: _C.Target, options: Options, program: TileProgram, device: int | None = None
) -> _C.Kernel:
    """Starts a compilation on a worker thread."""
    paths = withheld(target, program.text, Use.RUNNING, device)
    compilation = _compilation(name, target, options, paths)
    return _C.Kernel(compilation, *program[:4], options.launch_cooperative_grid, options.launch_pdl)


class PortableKernel(_C.Kernel):
    """A kernel that can be pickled. A launch takes longer to unwrap it."""

    def __init__(
        self, name: str, target: _C.Target, options: Options, program: TileProgram, use: Use
    ) -> None:
        compilation = _compilation(name, target, options, withheld(target, program.text, use))
        super().__init__(
            compilation, *program[:4], options.launch_cooperative_grid, options.launch_pdl
        )
        self._request, self._use = (name, target, options), use

    def __reduce__(self) -> tuple[Any, ...]:
        program = TileProgram(self.tile, self.effects, _C.Reads(), self.holds_inline_ptx)
        return PortableKernel, (*self._request, program, self._use)


def _compilation(name: str, target: _C.Target, options: Options, paths: set[str]) -> _C.Compilation:
    return _C.Compilation(
        name=name,
        target=target,
        num_warps=options.num_warps,
        num_stages=max(options.num_stages, 1),
        max_registers=options.maxnreg or 0,
        fuse_multiply_add=options.enable_fp_fusion,
        flush_denormals=options.enable_reflect_ftz,
        withheld=paths,
    )


def _target_here(chip: int) -> _C.Target:
    return _C.card_target(chip) if chip else _C.target_for(HOST)


# What was read in one process says nothing of another.
copyreg.pickle(_C.Reads, lambda reads: (_C.Reads, ()))
copyreg.pickle(_C.Target, lambda target: (_target_here, (target.chip if target.is_card else 0,)))
