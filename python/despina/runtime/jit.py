"""`@jit`, and the parts of a launch that libraries call themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, overload

from despina import _C, knobs, language
from despina._base.names import publish
from despina._base.source import get_def_col_number, get_def_line_number
from despina._compile.kernel import CompiledKernel as CompiledKernel
from despina._compile.parameters import KernelParam
from despina._compile.source import ASTSource as ASTSource
from despina._compile.specialization import serialize_specialization_data
from despina._device.tensors import (
    MockTensor,
    TensorWrapper,
    reinterpret,
    type_canonicalisation_dict,
)
from despina._launch.binding import compute_cache_key, native_specialize_impl
from despina._launch.function import JITFunction, KernelInterface
from despina._utils import find_paths_if, get_iterable_path
from despina.language._functions import ConstexprFunction, constexpr_function

__all__ = [
    "ConstexprFunction",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "compute_cache_key",
    "constexpr_function",
    "find_paths_if",
    "get_def_col_number",
    "get_def_line_number",
    "get_iterable_path",
    "jit",
    "mangle_type",
    "native_specialize_impl",
    "reinterpret",
    "serialize_specialization_data",
    "type_canonicalisation_dict",
]
publish(__name__, JITFunction, KernelInterface, KernelParam, MockTensor, TensorWrapper)


def mangle_type(arg: Any, specialize: bool = False) -> Any:
    """The type of `arg` as a signature spells it, such as "*fp32"."""
    if isinstance(arg, tuple):
        return tuple(mangle_type(item, specialize) for item in arg)
    parameter = _C.Parameter("arg", (), "", specialize, specialize)
    return _C.Signature("mangle_type", [parameter]).describe((arg,))[0][0]


@overload
def jit(fn: Callable[..., Any]) -> JITFunction[Any]: ...


@overload
def jit(
    *,
    version: object = None,
    repr: Callable[[Any], str] | None = None,
    launch_metadata: Callable[..., dict[str, Any]] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Callable[[Callable[..., Any]], JITFunction[Any]]: ...


def jit(
    fn: Callable[..., Any] | None = None,
    *,
    version: object = None,
    repr: Callable[[Any], str] | None = None,
    launch_metadata: Callable[..., dict[str, Any]] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Any:
    """Marks a function as written in the kernel language.

    A kernel is compiled apart for an integer argument of 1, and for an integer or an address that
    16 divides. `do_not_specialize` names parameters, or gives their numbers, for which neither
    happens; `do_not_specialize_on_alignment` stops only the second. `debug` keeps assertions.
    `repr(specialization)` names the compiled kernel, from its `signature` and `constants`.
    `launch_metadata(grid, metadata, arguments)` adds to what launch hooks get. Calls are always
    inlined, whatever `noinline` says.
    """

    def decorate(function: Callable[..., Any]) -> JITFunction[Any]:
        kind: type[JITFunction[Any]] = JITFunction
        if knobs.runtime.interpret:
            from despina.runtime.interpreter import InterpretedFunction

            kind = InterpretedFunction
        return kind(
            function,
            version,
            do_not_specialize,
            do_not_specialize_on_alignment,
            debug,
            noinline,
            repr,
            launch_metadata,
        )

    return decorate if fn is None else decorate(fn)


# Triton's module of random numbers exports it too.
vars(language.random)["jit"] = jit
