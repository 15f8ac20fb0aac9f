"""Gives a user's kernel the same scalar types under Inductor as in a plain launch.

Inductor ignores annotations, and until PyTorch 2.12 passes a Python float as a float64.
"""

from __future__ import annotations

import functools
from contextvars import ContextVar
from typing import Any

#: What `cpp_wrapper` and AOTInductor can pass.
_C_TYPES = ("i32", "i64", "fp32", "fp64")

_defining: ContextVar[Any] = ContextVar("despina_defining", default=None)


def type_as_launched(wrapper: Any) -> None:
    """`wrapper` is Inductor's module that writes the code around its kernels."""
    define = wrapper.PythonWrapperCodegen.define_user_defined_triton_kernel
    spell = wrapper.signature_to_meta

    @functools.wraps(define)
    def define_kernel(codegen: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        token = _defining.set(kernel)
        try:
            return define(codegen, kernel, *args, **kwargs)
        finally:
            _defining.reset(token)

    @functools.wraps(spell)
    def signature_to_meta(*args: Any, **kwargs: Any) -> Any:
        signature = spell(*args, **kwargs)
        kernel = _defining.get()
        for parameter in kernel.params if kernel else ():
            if (given := signature.get(parameter.name)) in _C_TYPES:
                wanted = _type_of(parameter.annotation, given)
                if wanted not in _C_TYPES and wrapper.V.graph.cpp_wrapper:
                    raise NotImplementedError(
                        f"parameter '{parameter.name}' of kernel '{kernel.__name__}' is {wanted}, "
                        "which AOTInductor and cpp_wrapper cannot pass. Cast it in the kernel"
                    )
                signature[parameter.name] = wanted
        return signature

    wrapper.PythonWrapperCodegen.define_user_defined_triton_kernel = define_kernel
    wrapper.signature_to_meta = signature_to_meta


def _type_of(annotation: str, given: str) -> str:
    if annotation and not annotation.startswith("*"):
        return annotation
    return "fp32" if given == "fp64" else given
