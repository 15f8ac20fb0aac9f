"""What the compiler needs to know of a `@jit` function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from despina._base.source import SourceFunction
from despina._compile.parameters import KernelParam


class KernelFunction(SourceFunction):
    """A function's source, with the options that its decorator was given."""

    do_not_specialize: list[int | str]
    do_not_specialize_on_alignment: list[int | str]
    debug: bool | None
    launch_metadata: Callable[..., dict[str, Any]] | None
    _repr: Callable[[Any], str] | None

    def repr(self, specialization: object = None) -> str:
        """The name of the kernel that is compiled for `specialization`."""
        return self._repr(specialization) if self._repr else self.__name__

    def is_gluon(self) -> bool:
        return False

    def _gluon_program(self, warps: int, blocks: int, target: Any) -> object:
        """What the frontend needs to lower it as a Gluon kernel, if it is one."""
        return None

    @cached_property
    def params(self) -> list[KernelParam]:
        def among(names: Sequence[int | str], index: int, parameter: inspect.Parameter) -> bool:
            return index in names or parameter.name in names

        return [
            KernelParam(
                index,
                parameter,
                among(self.do_not_specialize, index, parameter),
                among(self.do_not_specialize_on_alignment, index, parameter),
                self.__globals__,
            )
            for index, parameter in enumerate(self.signature.parameters.values())
        ]

    @property
    def constexprs(self) -> list[int]:
        """The positions of the `tl.constexpr` parameters."""
        return [parameter.num for parameter in self.params if parameter.is_constexpr]
