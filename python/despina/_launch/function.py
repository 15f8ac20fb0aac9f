"""`@jit`: a Python function that is compiled for the arguments it is launched with."""

from __future__ import annotations

import importlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, overload

from despina import _C, knobs
from despina._source import SourceFunction, get_def_col_number, get_def_line_number
from despina._torch.detached import reduce_detached
from despina._unavailable import unavailable
from despina._utils import find_paths_if, get_iterable_path
from despina.compiler import _options, _specialization
from despina.compiler._dependencies import Dependencies
from despina.compiler._specialization import serialize_specialization_data
from despina.compiler.compiler import ASTSource, CompiledKernel, _start_compiling, compile
from despina.language._functions import ConstexprFunction, constexpr_function
from despina.runtime._async_compile import current_mode
from despina.runtime._binding import (
    Specialization,
    compute_cache_key,
    native_specialize_impl,
    new_device_cache,
)
from despina.runtime._messages import at_caller
from despina.runtime._parameters import KernelParam
from despina.runtime._tensors import (
    MockTensor,
    TensorWrapper,
    reinterpret,
    type_canonicalisation_dict,
)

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

_T = TypeVar("_T")


class KernelInterface(_C.Launchable, Generic[_T]):
    """Something that is launched as `kernel[grid](*args, **kwargs)`.

    That calls `run(*args, grid=grid, warmup=False, **kwargs)`, which a subclass defines. `grid` is
    one to three integers, or a function from a dictionary of the arguments to those.
    """

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        """What a launch calls. With `warmup` set, it only compiles."""
        raise NotImplementedError(f"{type(self).__name__} must define run()")

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compiles for these arguments without launching. A dtype may stand in for a tensor."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)


class JITFunction(SourceFunction, KernelInterface[_T]):
    """What `@jit` makes: a kernel to launch, or a function for kernels to call."""

    #: PyTorch saves and restores this. Here each compiled kernel records the globals that it read.
    used_global_vals = None
    #: `cache_key`, and what it was made from.
    _keyed: tuple[_C.Reads, str] | None = None

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        SourceFunction.__init__(self, fn)
        self.version = version
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.debug = debug
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., object]] = []
        #: For each device's number, a tuple whose first item holds its compiled kernels.
        self.device_caches = defaultdict[int, Any](partial(new_device_cache, self))
        self._repr = repr

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> CompiledKernel:
        """Compiles for these arguments if need be, and launches unless `warmup` is set."""
        if warmup and (mode := current_mode()):
            future: CompiledKernel = mode._submit(partial(_C.run, self, grid, True, args, kwargs))
            return future
        return _C.run(self, grid, bool(warmup), args, kwargs)

    def is_gluon(self) -> bool:
        return False

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Has `hook` called with the arguments of every launch, before it."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, got {hook!r}")
        self.pre_run_hooks.append(hook)

    def preload(self, specialization_data: str) -> CompiledKernel:
        """Compiles, into the disk cache, the specialisation that a compile hook was told of."""
        source, options = _specialization.loads(self, specialization_data)
        return compile(source, options=options)

    def repr(self, specialization: object = None) -> str:
        """The name of the kernel that is compiled for `specialization`."""
        return self._repr(specialization) if self._repr else self.__name__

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

    @property
    def cache_key(self) -> str:
        """A digest of the function's source, and of all that it depends on."""
        if not self._keyed or not self._keyed[0].are_current():
            dependencies = Dependencies(self)
            self._keyed = dependencies.reads, dependencies.digest(lambda function: function.src)
        return self._keyed[1]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(
            at_caller(
                f"'{self.__name__}' is a @jit function, so only a kernel can call it. "
                f"To launch it, write {self.__name__}[grid](...)"
            )
        )

    def __repr__(self) -> str:
        return f"JITFunction({self.__module__}:{self.__qualname__})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Like a plain function, it is pickled by name and a copy of it is itself."""
        return reduce_detached(self) if self.fn is None else self.__qualname__

    @cached_property
    def _binder(self) -> _C.Signature:
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                problem = f"kernel '{self.__name__}' cannot take {parameter}. Pass a tuple instead"
                raise TypeError(at_caller(problem))
        return _C.Signature(self.__name__, [parameter._native() for parameter in self.params])

    def _pack_args(
        self,
        backend: Any,
        kwargs: dict[str, Any],
        bound_args: dict[str, Any],
        specialization: Specialization,
        options: object,
    ) -> tuple[Any, ...]:
        """The options, signature, constants and attributes for what the binder returned."""
        _options.require_known(kwargs, self.__name__, self.arg_names)
        source = ASTSource._from_call(self, bound_args, specialization.descriptions)
        return backend.parse_options(kwargs), source.signature, source.constants, source.attrs

    def _compile(
        self, key: object, named: dict[str, Any], descriptions: list[Any], device: int, warmup: bool
    ) -> CompiledKernel | None:
        """Called by the launcher for arguments that no compiled kernel serves."""
        _options.require_known(named, self.__name__, self.arg_names)
        source = ASTSource._from_call(self, named, descriptions)
        options = _options.parse(named, self.__name__, self.debug)

        def notify(hook: Callable[..., Any] | None) -> Any:
            if hook is None:
                return None
            facts = {"signature": source.signature, "constants": source.constants, "key": key}
            facts["specialization_data"] = serialize_specialization_data(
                source.name, source.signature, source.constants, source.attrs, options, key
            )
            return hook(
                key=key,
                repr=f"{self.__name__}({source.signature})",
                fn=SimpleNamespace(module=self.__module__, name=self.__name__, jit_function=self),
                compile={**facts, "device": device, "configs": [source.attrs], **options._asdict()},
                is_manual_warmup=warmup,
                already_compiled=False,
            )

        if notify(knobs.runtime.jit_cache_hook):
            return None
        kernel = self._start(source, options, device)
        self.device_caches[max(device, 0)][0][key] = kernel
        kernel._finish()
        notify(knobs.runtime.jit_post_compile_hook)
        return kernel

    def _start(self, source: ASTSource, options: _options.Options, device: int) -> CompiledKernel:
        return _start_compiling(source, _C.target_for(device), options, device)

    # Helion compiles through these.
    compile = staticmethod(compile)
    ASTSource = ASTSource
    _do_compile = unavailable("JITFunction._do_compile", "use knobs.runtime.jit_cache_hook")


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
            kind = importlib.import_module("despina.runtime.interpreter").InterpretedFunction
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
