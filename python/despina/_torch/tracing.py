"""What `kernel[grid](...)` does while Dynamo traces it, for a kernel that Dynamo does not know.

Those are the kernels in Gluon, and all when Despina is not `triton`.

Dynamo traces this file too, so integers here may be symbolic. It works out the grid of every config
and leaves one call of `torch.ops.despina.launch`, which makes the real launch, tuning included.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from despina import _C
from despina._base.source import SourceFunction
from despina._device.descriptor import TensorDescriptor
from despina._launch.autotuner import Autotuner
from despina._launch.function import JITFunction
from despina._launch.heuristics import Heuristics
from despina._torch.effects import OPAQUE
from despina._torch.plan import Form, Forms, make_plan, prepare
from despina.language import constexpr, dtype
from despina.language._functions import ConstexprFunction
from despina.language._gluon.layouts import Layout


def traced_launcher(kernel: Any, grid: Any) -> Callable[..., Any]:
    def launch(*args: Any, **kwargs: Any) -> Any:
        function = kernel
        while isinstance(function, (Autotuner, Heuristics)):
            function = function.fn
        values = (*args, *kwargs.values())
        if not isinstance(function, JITFunction) or not _is_traceable(values):
            return _launch_outside_graph(kernel, grid, args, kwargs)
        return _trace(kernel, function, grid, args, kwargs)

    return launch


@torch.compiler.disable(  # type: ignore[untyped-decorator, no-untyped-call]
    reason="Here Despina traces only @jit, @autotune and @heuristics kernels, whose arguments are "
    "tensors, descriptors, numbers, strings, dtypes, layouts, kernels or plain tuples"
)
def _launch_outside_graph(kernel: Any, grid: Any, args: Any, kwargs: Any) -> Any:
    return _C.Launchable.__getitem__(kernel, grid)(*args, **kwargs)


@torch.compiler.disable(reason=f"The kernel {OPAQUE}")  # type: ignore[untyped-decorator, no-untyped-call]
def _launch_opaque(kernel: Any, grid: Any, args: Any, kwargs: Any) -> Any:
    return _C.Launchable.__getitem__(kernel, grid)(*args, **kwargs)


def _is_traceable(value: Any) -> bool:
    if type(value) in (tuple, torch.Size):
        return all(_is_traceable(part) for part in value)
    if isinstance(value, constexpr):
        return _is_traceable(value.value)
    if isinstance(value, _RECORDS):
        return _is_traceable(tuple(_fields(value).values()))
    return value is None or isinstance(value, (torch.Tensor, *_NUMBERS, *_CONSTANTS, *_OBJECTS))


_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_CONSTANTS = (str, enum.Enum, torch.dtype)
_OBJECTS = (dtype, SourceFunction, ConstexprFunction)
#: These may be made as the graph is traced, so each launch makes them again from their fields.
_RECORDS = (TensorDescriptor, Layout)


def _fields(record: Any) -> dict[str, Any]:
    names = [name for name in type(record).__dataclass_fields__ if name[0] != "_"]
    return {name: _frozen(getattr(record, name)) for name in names}


def _frozen(value: Any) -> Any:
    return tuple([_frozen(part) for part in value]) if isinstance(value, list) else value


class _Operands:
    """Collects the values that the operator takes, as it describes the arguments that hold them."""

    def __init__(self, is_constexpr: dict[str, bool]) -> None:
        self.tensors: list[torch.Tensor] = []
        self.integers: list[int] = []
        self._is_constexpr = is_constexpr

    def forms(self, named: dict[str, Any], constants: Sequence[str] = ()) -> Forms:
        # A keyword that is not a parameter is an option, and so a constant too.
        fixed = {**self._is_constexpr, **dict.fromkeys(constants, True)}
        return tuple([(name, self._form(named[name], fixed.get(name, True))) for name in named])

    def _form(self, value: Any, is_fixed: bool) -> Form:
        if isinstance(value, constexpr):
            return "constexpr", self._form(value.value, True)
        if isinstance(value, torch.Tensor):
            known = [number for number, tensor in enumerate(self.tensors) if tensor is value]
            if not known:
                self.tensors.append(value)
            return "tensor", known[0] if known else len(self.tensors) - 1
        if isinstance(value, _RECORDS):
            fields = _fields(value)
            forms = [
                (
                    name,
                    self._form(
                        fields[name], name not in ("shape", "strides") or isinstance(value, Layout)
                    ),
                )
                for name in fields
            ]
            return "record", (id(type(value)), tuple(forms))
        if isinstance(value, tuple):
            return "tuple", tuple([self._form(part, is_fixed) for part in value])
        if isinstance(value, (int, torch.SymInt)) and not (is_fixed or isinstance(value, bool)):
            self.integers.append(value)  # type: ignore[arg-type]
            return "integer", len(self.integers) - 1
        if isinstance(value, _NUMBERS):
            return "constant", guard_scalar(value)
        return ("object", id(value)) if isinstance(value, _OBJECTS) else ("constant", value)


def _trace(
    kernel: Any, function: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    prepare(id(function))
    is_constexpr = {each.name: each.is_constexpr for each in function.params}
    names = list(is_constexpr)
    if len(args) > len(names) or any(name in kwargs for name in names[: len(args)]):
        raise TypeError("a kernel is given too many arguments, or one of them twice")
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    operands = _Operands(is_constexpr)
    given_forms = operands.forms(given)
    tensor_count, integers = len(operands.tensors), list(operands.integers)

    defaults = {each.name: each.default for each in function.params if each.has_default}
    tuned: list[str] = []
    variants, grids = [], []
    for added in _additions(kernel, given, tuned):
        named = {**defaults, **given, **added}
        extents = tuple(grid(named) if callable(grid) else grid)
        if not 1 <= len(extents) <= 3:
            raise ValueError("a kernel's grid must be a tuple of one to three integers")
        grids += [*extents, 1, 1][:3]
        variants.append((*operands.forms(defaults), *given_forms, *operands.forms(added, tuned)))

    tensors = operands.tensors
    if len(tensors) > tensor_count or not tensors:
        return _launch_outside_graph(kernel, grid, args, kwargs)  # type: ignore[no-any-return]
    cards = [tensor.device for tensor in tensors if tensor.is_cuda]
    plan, is_written = make_plan(
        id(kernel),
        given_forms,
        len(args),
        tuple(variants),
        tuple([name for name in names if name in tuned]),
        tuple([tensor.dtype for tensor in tensors]),
        cards[0] if cards else tensors[0].device,
    )
    if not plan:
        return _launch_opaque(kernel, grid, args, kwargs)  # type: ignore[no-any-return]
    read = [tensor for number, tensor in enumerate(tensors) if not is_written[number]]
    written = [tensor for number, tensor in enumerate(tensors) if is_written[number]]
    with torch.no_grad():
        torch.ops.despina.launch(plan, read, written, integers, grids)


def _additions(kernel: Any, named: dict[str, Any], tuned: list[str]) -> list[dict[str, Any]]:
    """What the wrappers add to `named`, for each choice of configs. Those set what is `tuned`."""
    if isinstance(kernel, Autotuner):
        choices = [config.all_kwargs() for config in kernel.configs]
        tuned.extend([name for choice in choices for name in choice])
    elif isinstance(kernel, Heuristics):
        choices = [{}]
        for name, rule in kernel.values.items():
            choices[0][name] = rule({**named, **choices[0]})
    else:
        return [{}]
    return [
        {**choice, **added}
        for choice in choices
        for added in _additions(kernel.fn, {**named, **choice}, tuned)
    ]
