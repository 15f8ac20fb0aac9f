"""The parameters of a `@jit` function, and what their annotations mean."""

from __future__ import annotations

import inspect
import re
from typing import Any

from despina import _C, language
from despina._device.tensors import type_spelling

_PYTHON_TYPES = {"int": "i32", "float": "fp32", "i1": "u1"}


class KernelParam:
    """One parameter. `annotation` is "constexpr", a type such as "i64" or "*fp16", or empty."""

    def __init__(
        self,
        num: int,
        param: inspect.Parameter,
        do_not_specialize: bool,
        do_not_specialize_on_alignment: bool,
        scope: dict[str, Any] | None = None,
    ) -> None:
        self.num = num
        self.name = param.name
        self.default = param.default
        self.has_default = param.default is not param.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        self.annotation = _interpret(param.annotation, scope or {})
        self.is_constexpr = self.annotation == "constexpr"
        self.is_const = self.annotation.startswith("*k")

    def _native(self) -> _C.Parameter:
        return _C.Parameter(
            name=self.name,
            default=(self.default,) if self.has_default else (),
            annotation=self.annotation,
            specializes_one=not self.do_not_specialize,
            specializes_alignment=not (
                self.do_not_specialize or self.do_not_specialize_on_alignment
            ),
        )


def _interpret(annotation: Any, scope: dict[str, Any]) -> str:
    if annotation is inspect.Parameter.empty:
        return ""
    if isinstance(annotation, str):
        return _interpret_text(annotation.strip(" '\""), scope)
    if isinstance(annotation, language.pointer_type):
        return ("*k" if annotation.const else "*") + _interpret(annotation.element_ty, scope)
    if isinstance(annotation, language.dtype):
        return type_spelling(annotation) or ""
    # A class, or something such as `Optional[tl.constexpr]`.
    name = annotation.__name__ if isinstance(annotation, type) else repr(annotation)
    return _interpret_name(name)


def _interpret_text(text: str, scope: dict[str, Any]) -> str:
    """A signature's spelling, or an annotation that Python has left unevaluated."""
    if pointer := re.fullmatch(r"\*(k?)(\w+)", text):
        return f"*{pointer[1]}{_interpret_name(pointer[2])}"
    if known := _interpret_name(text):
        return known
    try:
        value = eval(text, scope)
    except Exception:  # it names something local, or something that only a type checker imports
        return ""
    return "" if isinstance(value, str) else _interpret(value, scope)


def _interpret_name(name: str) -> str:
    if re.search(r"\bconstexpr\b", name):
        return "constexpr"
    last = name.rpartition(".")[2]
    return "*k" if last == "const" else _PYTHON_TYPES.get(last) or type_spelling(last) or ""
