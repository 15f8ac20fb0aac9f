"""Makes Despina's twin of a kernel, or of any other value, that belongs to the real Triton.

A twin has the same code object. Only the names that it sees are bound differently: `tl` is
Despina's language, and each kernel that it calls is a twin too. The program's own objects are left
as they were.
"""

from __future__ import annotations

import dis
import functools
import importlib
import inspect
import re
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import despina
from despina import language
from despina._launch.autotuner import Autotuner
from despina._launch.heuristics import Heuristics

#: Where a function of Triton's library may be, if not in the module of the same name.
_LIBRARY = ("language.extra.cuda", "language", "language.math", "language.core", "")
_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")


class NoTwin(Exception):
    """The kernel uses something that Triton has already made its own."""


def _kind_in_triton(value: object) -> str:
    """The name of the nearest of Triton's classes that `value` is an instance of, or nothing."""
    return next((kind.__name__ for kind in type(value).__mro__ if _is_tritons(kind.__module__)), "")


def _is_tritons(module_name: object) -> bool:
    return str(module_name).partition(".")[0] == "triton"


class Twins:
    def __init__(self) -> None:
        #: By identity. Each entry keeps its original alive.
        self._made: dict[int, tuple[object, Any]] = {}

    def of(self, value: Any) -> Any:
        if id(value) in self._made:
            return self._made[id(value)][1]
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)([self.of(item) for item in value])
        if type(value) is list:
            return [self.of(item) for item in value]
        if type(value) is dict:
            return {self.of(key): self.of(item) for key, item in value.items()}
        if isinstance(value, ModuleType):
            return self._keep(value, self._module(value))
        if isinstance(value, FunctionType | type):
            if getattr(value, "__triton_aggregate__", False):
                raise NoTwin(f"it uses the aggregate {value.__name__}, which is bound to Triton")
            if _is_tritons(value.__module__):
                return _from_library(value)
            if getattr(value, "__triton_builtin__", False):
                return self._rebound(value, value, language.core.builtin)
            return value
        convert = getattr(self, f"_from_{_kind_in_triton(value).lower()}", None)
        return convert(value) if convert else value

    def _keep(self, original: object, twin: Any) -> Any:
        self._made[id(original)] = original, twin
        return twin

    def _module(self, module: ModuleType) -> ModuleType:
        if _is_tritons(module.__name__) and (own := _own_module(module.__name__)):
            return own
        if module.__name__.partition(".")[0] == "despina":
            return module
        twin = ModuleType(module.__name__.replace("triton", "twin", 1))
        twin.__getattr__ = lambda name: self.of(getattr(module, name))  # type: ignore[method-assign]
        return twin

    # Values

    def _from_constexpr(self, value: Any) -> Any:
        return language.constexpr(self.of(value.value))

    def _from_dtype(self, value: Any) -> Any:
        return language.dtype(value.name)

    def _from_pointer_type(self, value: Any) -> Any:
        return language.pointer_type(self.of(value.element_ty), const=value.const)

    def _from_propagate_nan(self, value: Any) -> Any:
        return getattr(language.PropagateNan, value.name)

    def _from_tensorwrapper(self, value: Any) -> Any:
        return despina.TensorWrapper(value.base, self.of(value.dtype))

    def _from_tensordescriptor(self, value: Any) -> Any:
        fields = (
            value.shape,
            value.strides,
            list(value.block_shape),
            getattr(value, "padding", "zero"),
        )
        tritons: type = type(value)
        return _descriptor_of_both(tritons)(value.base, *fields)

    # Functions

    def _from_jitfunction(self, kernel: Any) -> Any:
        if _is_tritons(kernel.fn.__module__):
            return _from_library(kernel.fn)
        # The interpreter's kind of kernel keeps its options in a dictionary.
        given = getattr(kernel, "kwargs", None) or vars(kernel)
        options = {name: given.get(name) for name in _JIT_OPTIONS}
        return self._rebound(kernel, kernel.fn, lambda fn: despina.JITFunction(fn, **options))

    _from_interpretedfunction = _from_jitfunction

    def _from_constexprfunction(self, value: Any) -> Any:
        if _is_tritons(value.fn.__module__):
            return _from_library(value.fn)
        return self._rebound(value, value.fn, despina.constexpr_function)

    def _rebound(self, owner: object, fn: Any, decorate: Callable[[FunctionType], Any]) -> Any:
        """Decorates first and fills the scope afterwards, as functions may name each other."""
        original = inspect.unwrap(fn)
        scope = dict(original.__globals__)
        cells = tuple(CellType() for _ in original.__closure__ or ())
        function = FunctionType(original.__code__, scope, original.__name__, None, cells)
        function.__qualname__ = original.__qualname__
        function.__defaults__ = self.of(original.__defaults__)
        function.__kwdefaults__ = self.of(original.__kwdefaults__)
        function.__annotations__ = self.of(original.__annotations__)
        twin = self._keep(owner, decorate(function))
        try:
            texts = (each for each in original.__annotations__.values() if isinstance(each, str))
            names = {*_globals_read(original.__code__), *re.findall(r"\w+", " ".join(texts))}
            for name in names & scope.keys():
                scope[name] = self.of(scope[name])
            for cell, source in zip(cells, original.__closure__ or (), strict=True):
                cell.cell_contents = self.of(source.cell_contents)
        except BaseException:
            del self._made[id(owner)]
            raise
        return twin

    # Tuning

    def _from_config(self, config: Any) -> Any:
        names = ("num_warps", "num_stages", "num_ctas", "maxnreg", "pre_hook")
        options = {name: getattr(config, name) for name in names}
        return despina.Config(self.of(config.kwargs), **options)

    def _from_heuristics(self, kernel: Any) -> Any:
        rules = {name: self._giving_twins(rule) for name, rule in kernel.values.items()}
        return self._keep(kernel, Heuristics(self.of(kernel.fn), kernel.arg_names, rules))

    def _from_autotuner(self, tuner: Any) -> Any:
        prune = tuner.early_config_prune
        twin = Autotuner(
            self.of(tuner.fn),
            tuner.arg_names,
            self.of(list(tuner.configs)),
            tuner.keys,
            tuner.reset_to_zero,
            tuner.restore_value,
            pre_hook=tuner.pre_hook if tuner.user_defined_pre_hook else None,
            post_hook=tuner.post_hook if tuner.user_defined_post_hook else None,
            prune_configs_by={
                "perf_model": tuner.perf_model,
                "top_k": tuner.configs_top_k,
                "early_config_prune": prune and self._giving_twins(prune),
            },
        )
        return self._keep(tuner, twin)

    def _giving_twins(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: self.of(function(*args, **kwargs))


@functools.cache
def _descriptor_of_both(tritons: type) -> type:
    """A config's hook may ask whether its argument is Triton's descriptor."""
    return type("TensorDescriptor", (despina.tools.tensor_descriptor.TensorDescriptor, tritons), {})


def _own_module(name: str) -> ModuleType | None:
    own = "despina" + name.removeprefix("triton")
    try:
        return importlib.import_module(own.replace("extra.cuda.libdevice", "extra.libdevice"))
    except ImportError:
        return None


def _from_library(value: Any) -> Any:
    homes = [value.__module__, *(f"triton.{home}".rstrip(".") for home in _LIBRARY)]
    for module in filter(None, map(_own_module, homes)):
        if hasattr(module, value.__name__):
            return getattr(module, value.__name__)
    return value  # a kernel that calls it fails there, as it would under `despina run`


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)
