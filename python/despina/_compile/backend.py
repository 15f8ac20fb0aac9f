"""Names a machine to compile for, and the back end that reads its options."""

from __future__ import annotations

from typing import Any, NamedTuple

#: The key of an integer or an address that 16 divides.
DIVISIBLE = "D"


class GPUTarget(NamedTuple):
    """`GPUTarget("cuda", 90, 32)` has compute capability 9.0. The CPU's backend is "cpu"."""

    backend: str
    arch: int | str
    warp_size: int = 32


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
