"""The parts of Triton's compiler interface that PyTorch calls on its way to `make_ir`."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from despina import _C
from despina.backends.compiler import GPUTarget
from despina.compiler import _options

_DIVISIBLE = "D"
_FP8_TYPES = ("fp8e4b15", "fp8e4nv", "fp8e5")


class BaseBackend:
    """What `make_backend` gives. Despina needs no dialects, code generators or module maps."""

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    def hash(self) -> str:
        return f"{self.target.backend}-{self.target.arch}"

    def parse_options(self, options: Mapping[str, Any]) -> SimpleNamespace:
        """An attribute for each keyword that a launch takes as an option."""
        fields = dict.fromkeys(_options._ACCEPTED) | _options.parse(options, "", None)._asdict()
        return SimpleNamespace(**fields, supported_fp8_dtypes=_FP8_TYPES)

    @staticmethod
    def parse_attr(key: str) -> list[list[Any]]:
        return [["tt.divisibility", 16]] if key == _DIVISIBLE else []

    def load_dialects(self, context: object) -> None:
        pass

    def get_codegen_implementation(self, options: object) -> dict[str, Any]:
        return {}

    def get_module_map(self) -> dict[str, Any]:
        return {}


def make_backend(target: GPUTarget) -> BaseBackend:
    """What parses launch options for `target`, for callers that drive compilation themselves."""
    return BaseBackend(target)


def native_specialize_impl(
    backend: object, arg: Any, is_const: bool, specialize_value: bool, align: bool
) -> tuple[Any, Any]:
    """The type of `arg`, with its value if it is a constant or else a key for `parse_attr`."""
    annotation = "*k" if is_const else ""
    parameter = _C.Parameter("arg", (), annotation, specialize_value, specialize_value and align)
    return _split(_C.Signature("specialize", [parameter]).describe((arg,))[0])


def _split(description: Any) -> tuple[Any, Any]:
    if isinstance(description, list):
        parts = [_split(part) for part in description]
        return tuple(kind for kind, _ in parts), tuple(key for _, key in parts)
    kind, detail, *_ = description[:2]
    if kind == "constexpr":
        return kind, detail
    return kind, _DIVISIBLE if detail == 16 else ""
