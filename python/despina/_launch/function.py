"""`@jit`: a Python function that is compiled for the arguments it is launched with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

from despina import _C, knobs
from despina._base.messages import at_caller
from despina._base.unavailable import unavailable
from despina._compile import specialization as _specialization
from despina._compile.dependencies import Dependencies
from despina._compile.function import KernelFunction
from despina._compile.kernel import CompiledKernel, start_compiling, start_from_source
from despina._compile.options import Options, parse_options, require_known
from despina._compile.source import ASTSource
from despina._compile.specialization import serialize_specialization_data
from despina._device.target import GPUTarget
from despina._device.tensors import (
    MockTensor,
)
from despina._launch.async_compile import current_mode
from despina._launch.binding import (
    Specialization,
    new_device_cache,
)
from despina._launch.detached import reduce_detached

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


def _compiled(
    src: ASTSource, target: GPUTarget | str | None = None, options: Mapping[str, Any] | None = None
) -> CompiledKernel:
    kernel = start_from_source(src, target, options)
    kernel._finish()
    return kernel


class JITFunction(KernelFunction, KernelInterface[_T]):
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
        KernelFunction.__init__(self, fn)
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

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Has `hook` called with the arguments of every launch, before it."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, got {hook!r}")
        self.pre_run_hooks.append(hook)

    def preload(self, specialization_data: str) -> CompiledKernel:
        """Compiles, into the disk cache, the specialisation that a compile hook was told of."""
        source, options = _specialization.loads(self, specialization_data)
        return _compiled(source, options=options)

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
        require_known(kwargs, self.__name__, self.arg_names)
        source = ASTSource._from_call(self, bound_args, specialization.descriptions)
        return backend.parse_options(kwargs), source.signature, source.constants, source.attrs

    def _compile(
        self, key: object, named: dict[str, Any], descriptions: list[Any], device: int, warmup: bool
    ) -> CompiledKernel | None:
        """Called by the launcher for arguments that no compiled kernel serves."""
        require_known(named, self.__name__, self.arg_names)
        source = ASTSource._from_call(self, named, descriptions)
        options = parse_options(named, self.__name__, self.debug)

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

    def _start(self, source: ASTSource, options: Options, device: int) -> CompiledKernel:
        return start_compiling(source, _C.target_for(device), options, device)

    # Helion compiles through these.
    compile = staticmethod(_compiled)
    ASTSource = ASTSource
    _do_compile = unavailable("JITFunction._do_compile", "use knobs.runtime.jit_cache_hook")


def innermost(kernel: Any) -> JITFunction[Any]:
    """The `@jit` function beneath any decorators."""
    while not isinstance(kernel, JITFunction):
        kernel = kernel.fn
    return kernel
