"""A back end as Triton's callers know it: what reads the options of a launch."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from despina._compile.options import OPTION_NAMES, with_accepted
from despina._device.target import GPUTarget

#: The key of an integer or an address that 16 divides.
DIVISIBLE = "D"


class BaseBackend:
    """What PyTorch calls on its way to `make_ir`. Despina needs no dialects or code generators."""

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    def hash(self) -> str:
        return f"{self.target.backend}-{self.target.arch}"

    @staticmethod
    def parse_attr(key: str) -> list[list[Any]]:
        return [["tt.divisibility", 16]] if key == DIVISIBLE else []

    @staticmethod
    def get_int_specialization(arg: int, align: bool = False) -> str:
        return DIVISIBLE if align and arg % 16 == 0 else ""

    @staticmethod
    def get_tensor_specialization(arg: Any, align: bool = False) -> str:
        return BaseBackend.get_int_specialization(arg.data_ptr(), align)

    def load_dialects(self, context: object) -> None:
        pass

    def get_codegen_implementation(self, options: object) -> dict[str, Any]:
        return {}

    def get_module_map(self) -> dict[str, Any]:
        return {}


def _default(option: str) -> Any:
    return with_accepted({})[option]


#: A field for each option of a launch. Libraries read the fields to learn which there are.
CUDAOptions: Any = dataclasses.make_dataclass(
    "CUDAOptions",
    [
        (name, Any, dataclasses.field(default_factory=functools.partial(_default, name)))
        for name in OPTION_NAMES
    ],
    frozen=True,
)


class CUDABackend(BaseBackend):
    """What `make_backend` gives, for the CPU too, since every target takes the same options."""

    binary_ext = "cubin"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in ("cuda", "cpu")

    def parse_options(self, options: Mapping[str, Any]) -> Any:
        """A CUDAOptions of the keywords that a launch takes as options. It ignores the others."""
        return CUDAOptions(**with_accepted(options))


def make_backend(target: GPUTarget) -> CUDABackend:
    """What parses launch options for `target`, for callers that drive compilation themselves."""
    return CUDABackend(target)
