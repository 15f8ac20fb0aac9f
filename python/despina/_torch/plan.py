"""`torch.ops.despina.launch`: a launch as a node of PyTorch's graphs, where theirs cannot serve.

The operator gets a launch's tensors, integers and grids. All the rest is fixed when the launch is
traced, and is kept in this process as a plan, which the node names. It decomposes into
`launch_on_bases`, which has whole tensors in the place of the views that `bases.py` finds.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from despina import _C
from despina._compile.kernel import CompiledKernel, target_for_kernel
from despina._compile.options import Options, parse_options, require_known
from despina._compile.source import ASTSource, Path
from despina._device.autograd import note_versions
from despina._device.descriptor import TensorDescriptor
from despina._device.tensors import HOST, MockTensor
from despina._launch.autotuner import Autotuner
from despina._launch.function import innermost
from despina._torch.bases import (
    is_functional,
    is_in_partial_input,
    is_updated,
    offset_in,
    remember_bases,
    shared_bases,
)
from despina._torch.effects import Effects, effects_of
from despina._torch.imports import after_import
from despina._torch.inputs import is_partial, refuse_wrong_copies
from despina._torch.staleness import guard_dependencies
from despina._torch.strays import (
    note_input_view,
    remember,
    require_within_storage,
    updated_view_count,
)
from despina.language import constexpr

#: An argument with holes for what is known only at run time. It is one of ("tensor", number),
#: ("integer", number), ("tuple", forms), ("constexpr", form), ("constant", value),
#: ("object", id) and ("record", (the id of a class, the forms of its arguments by name)).
Form = tuple[str, Any]
#: A launch's arguments and options, by name.
Forms = tuple[tuple[str, Form], ...]

#: Stands for any integer. It is not 1, for which a kernel is compiled apart.
_ANY_INTEGER = 2
_ANY_STRIDE = 16


class _Plan(NamedTuple):
    kernel: Any
    #: The arguments as the caller gave them, of which the first `positional` had no keyword.
    given: Forms
    positional: int
    #: For each of the operator's grids, the parameters that the autotuner sets, with their values.
    choices: list[dict[str, Any]]
    is_written: tuple[bool, ...]
    dtypes: tuple[torch.dtype, ...]
    #: Keeps alive the objects whose ids are in `given`.
    example: dict[str, Any]


_plans: dict[str, _Plan] = {}
#: Each plan with the compiled kernels that are known to write no more than it says.
_confirmed: set[tuple[str | int, ...]] = set()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def prepare(function_id: int) -> int:
    """Has a function work out its parameters, which Dynamo can read but not compute."""
    return len(_object(function_id).params)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def make_plan(
    kernel_id: int,
    given: Forms,
    positional: int,
    variants: Sequence[Forms],
    tuned: Sequence[str],
    dtypes: Sequence[torch.dtype],
    device: torch.device,
) -> tuple[str, tuple[bool, ...]]:
    """The name of a plan, and whether it may write each tensor. Dynamo calls this as it traces.

    The name is empty if the kernel may touch a tensor that is no argument.
    `variants` has the complete arguments under each config, and `tuned` names those that vary.
    """
    kernel = _object(kernel_id)
    function = innermost(kernel)
    tensors = [MockTensor(dtype) for dtype in dtypes]

    def example(forms: Forms) -> dict[str, Any]:
        return {name: _fill(form, tensors, None) for name, form in forms}

    calls = [example(variant) for variant in variants]
    guard_dependencies(function, calls)
    target = _C.target_for(device.index if device.type == "cuda" else HOST)
    target = target_for_kernel(function, target)
    effects = effects_of((_source(function, call) for call in calls), target)
    if effects.is_opaque:
        return "", ()
    written = {
        number
        for variant in map(dict, variants)
        for index, name in enumerate(function.arg_names)
        for path, number in _tensors_in(variant[name], (index,))
        if path in effects.written or _tuner_may_write(kernel, name)
    }
    choices = [{name: call[name] for name in tuned} for call in calls]
    is_written = tuple(number in written for number in range(len(tensors)))
    plan = _Plan(kernel, given, positional, choices, is_written, tuple(dtypes), example(given))
    return _register(plan), is_written


def _object(identity: int) -> Any:
    """Dynamo passes only constants, but can take an object's id, and then guards and holds it."""
    return ctypes.cast(identity, ctypes.py_object).value


def _fill(form: Form, tensors: Sequence[Any], integers: Sequence[int] | None) -> Any:
    kind, detail = form
    if kind == "tensor":
        return tensors[detail]
    if kind == "integer":
        return _ANY_INTEGER if integers is None else integers[detail]
    if kind == "tuple":
        return tuple([_fill(part, tensors, integers) for part in detail])
    if kind == "constexpr":
        return constexpr(_fill(detail, tensors, integers))
    if kind == "record":
        fields = {name: _fill(part, tensors, integers) for name, part in detail[1]}
        if integers is None and "strides" in fields:  # a descriptor refuses most integers
            fields["strides"] = (*[_ANY_STRIDE] * (len(fields["strides"]) - 1), 1)
        return _object(detail[0])(**fields)
    return _object(detail) if kind == "object" else detail


def _tensors_in(form: Form, path: Path) -> Iterator[tuple[Path, int]]:
    kind, detail = form
    if kind == "tensor":
        yield path, detail
    elif kind == "tuple":
        for index, part in enumerate(detail):
            yield from _tensors_in(part, (*path, index))
    elif kind == "record":
        for _, part in detail[1]:
            yield from _tensors_in(part, path)


def _source(function: Any, call: dict[str, Any]) -> tuple[ASTSource, Options]:
    require_known(call, function.__name__, function.arg_names)
    descriptions = function._binder.describe(tuple(call[name] for name in function.arg_names))
    options = parse_options(call, function.__name__, function.debug)
    return ASTSource._from_call(function, call, descriptions), options


def _tuner_may_write(kernel: Any, name: str) -> bool:
    """Whether an autotuner zeroes the argument, or has a hook, which might do anything to it."""
    while kernel is not innermost(kernel):
        if isinstance(kernel, Autotuner) and (
            name in kernel.reset_to_zero
            or kernel.user_defined_pre_hook
            or kernel.user_defined_post_hook
            or any(config.pre_hook for config in kernel.configs)
        ):
            return True
        kernel = kernel.fn
    return False


def _spelled(form: Form) -> Any:
    """Without the ids, which differ from run to run."""
    kind, detail = form
    if kind == "record":
        return _object(detail[0]), [(name, _spelled(part)) for name, part in detail[1]]
    if kind == "tuple":
        return [*map(_spelled, detail)]
    if kind == "constexpr":
        return kind, _spelled(detail)
    return _object(detail) if kind == "object" else form


def _register(plan: _Plan) -> str:
    """The name enters the keys of PyTorch's caches, so it is the same in each run of a program."""
    function = innermost(plan.kernel)
    arguments = [(key, _spelled(form)) for key, form in plan.given]
    text = repr([function.cache_key, arguments, plan.choices, plan.is_written, plan.dtypes])
    stem = f"{function.__name__}-{_C.digest(text)[:16]}"
    for name in (f"{stem}-{number}" for number in itertools.count()):
        if _plans.setdefault(name, plan)[:-1] == plan[:-1]:
            break
    return name


def _plan_named(name: str) -> _Plan:
    if name not in _plans:
        raise RuntimeError(
            f"the launch '{name}' was traced in another process. To save a graph that holds "
            "Despina's kernels, call despina.install_as_triton() before tracing it"
        )
    return _plans[name]


def _launch(
    name: str,
    read: Sequence[torch.Tensor],
    written: Sequence[torch.Tensor],
    integers: Sequence[int],
    grids: Sequence[int],
) -> None:
    plan = _plan_named(name)
    is_written = plan.is_written
    sources = iter(read), iter(written)
    tensors = {number: next(sources[each]) for number, each in enumerate(is_written)}
    note_versions([each for each in written if is_functional(each)])
    for parameter, form in plan.given:
        for tensor in (tensors[number] for _, number in _tensors_in(form, ())):
            if is_partial(tensor) or is_in_partial_input(tensor):
                is_copied = is_updated(tensor) and is_in_partial_input(tensor)
                note_input_view(innermost(plan.kernel).__name__, parameter, is_copied)
    bases: list[torch.Tensor] = []
    # Those that are only read follow the other tensors that are, and are numbered from the end.
    read_bases: list[torch.Tensor] = []
    views: list[int] = []
    changed = {number for number in tensors if is_written[number]}
    for base, numbers in shared_bases(dict(tensors), set(tensors), changed):
        if changed.isdisjoint(numbers):
            read_bases.insert(0, base)
            which = -len(read_bases)
        else:
            which = len(bases)
            bases.append(base)
        for number in numbers:
            view = tensors.pop(number)
            views += [number, which, offset_in(base, view), view.dim()]
            views += [*view.shape, *view.stride()]
    read = [tensor for number, tensor in tensors.items() if not is_written[number]] + read_bases
    written = [tensor for number, tensor in tensors.items() if is_written[number]]
    torch.ops.despina.launch_on_bases(name, read, written, bases, views, integers, grids)


def _views_of(
    bases: Sequence[torch.Tensor], views: Sequence[int], plan: _Plan
) -> Iterator[tuple[int, torch.Tensor]]:
    """Each with its number among the launch's tensors."""
    fields = iter(views)
    for number in fields:
        which, offset, rank = itertools.islice(fields, 3)
        shape, strides = (list(itertools.islice(fields, rank)) for _ in range(2))
        base, dtype = bases[which], plan.dtypes[number]
        offset += int(base.storage_offset()) * base.element_size() // dtype.itemsize
        if dtype == base.dtype:
            yield number, base.as_strided(shape, strides, offset)
        else:
            view = base.new_empty(0, dtype=dtype)
            yield number, view.set_(base.untyped_storage(), offset, shape, strides)


def _launch_on_bases(
    name: str,
    read: Sequence[torch.Tensor],
    written: Sequence[torch.Tensor],
    bases: Sequence[torch.Tensor],
    views: Sequence[int],
    integers: Sequence[int],
    grids: Sequence[int],
) -> None:
    plan = _plan_named(name)
    found = dict(_views_of([*bases, *read], views, plan)) if views else {}
    sources = iter(read), iter(written)
    tensors = [
        found[number] if number in found else next(sources[is_written])
        for number, is_written in enumerate(plan.is_written)
    ]
    values = [(key, _fill(form, tensors, integers)) for key, form in plan.given]

    launched: list[Any] = []

    def grid(arguments: dict[str, Any]) -> Sequence[int]:
        for index, choice in enumerate(plan.choices):
            if choice.items() <= arguments.items():
                launched[:] = arguments.values()
                return grids[3 * index : 3 * index + 3]
        raise RuntimeError(
            f"inside torch.compile, the autotuner of '{innermost(plan.kernel).__name__}' must "
            "choose one of its own configs, but pruning has made another"
        )

    args = [value for _, value in values[: plan.positional]]
    compiled = plan.kernel[grid](*args, **dict(values[plan.positional :]))
    if not isinstance(compiled, CompiledKernel):
        return
    if (launch := (name, compiled.hash, updated_view_count(), *integers)) not in _confirmed:
        _confirm_writes(compiled, dict(values), list(itertools.compress(tensors, plan.is_written)))
        named = dict(zip(compiled.src.fn.arg_names, launched, strict=True))
        if not require_within_storage(compiled, tuple(grid(named)), launched):
            remember(_confirmed, launch)


def _confirm_writes(
    compiled: CompiledKernel, named: dict[str, Any], declared: Sequence[torch.Tensor]
) -> None:
    """A kernel is compiled again when a global changes, but an exported graph has no guards."""
    paths = Effects.of(compiled._leaves, compiled._native.effects).written
    for path in paths:
        parameter = compiled.src.fn.arg_names[path[0]]
        if parameter not in named:
            continue
        tensor = functools.reduce(operator.getitem, path[1:], named[parameter])
        tensor = tensor.base if isinstance(tensor, TensorDescriptor) else tensor
        if isinstance(tensor, torch.Tensor) and not any(tensor is each for each in declared):
            raise RuntimeError(
                f"kernel '{compiled.name}' now writes '{parameter}', which it did not when "
                "torch.compile traced it. After changing a global that it reads, call "
                "torch.compiler.reset()"
            )


_library: Any = torch.library.Library("despina", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define(
    "launch(str plan, Tensor[] read, Tensor(a!)[] written, SymInt[] ints, SymInt[] grids) -> ()",
    tags=[torch.Tag.needs_exact_strides],
)
_library.impl("launch", _launch, "CompositeImplicitAutograd")
_library.define(
    "launch_on_bases(str plan, Tensor[] read, Tensor(a!)[] written, Tensor(b!)[] bases, "
    "SymInt[] views, SymInt[] ints, SymInt[] grids) -> ()",
    tags=[torch.Tag.needs_exact_strides],
)
_library.impl("launch_on_bases", _launch_on_bases, "CompositeExplicitAutograd")
# As in eager mode, autograd does not differentiate a launch.
_library.impl("launch_on_bases", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("despina::launch_on_bases", lambda *arguments: None, lib=_library)
remember_bases(torch._subclasses.functional_tensor)
after_import("torch._inductor.fx_passes.post_grad", refuse_wrong_copies)
