"""Prepares kernels for Dynamo and for PyTorch's profiler, if and when a program imports them."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import sys
from typing import Any

from despina import _alias
from despina._launch import services
from despina._launch.autotuner import Autotuner
from despina._launch.function import JITFunction
from despina._launch.heuristics import Heuristics
from despina._torch.imports import after_import
from despina._torch.releases import release_of, shortfall
from despina._torch.subscript import make_traceable

_DYNAMO = "torch._dynamo"
#: In PyTorch 2.6 this fails to import a class of Triton's, even before Dynamo is asked to compile.
_HINTS = "torch._inductor.runtime.hints"
_WORKERS_PATH = "TORCH_CUSTOM_PYTHONPATH"
#: Under the alias, each of these modules of PyTorch's is given to a function in this package.
_ADAPTERS = [
    ("torch._dynamo.variables.functions", "dynamo.break_at_opaque_launches"),
    ("torch._dynamo.variables.builder", "gluon.trace_as_operator"),
    ("torch._subclasses.functional_tensor", "bases.remember_bases"),
    ("torch._higher_order_ops.triton_kernel_wrap", "views.launch_on_bases"),
    ("torch._higher_order_ops.triton_kernel_wrap", "staleness.guard_traced_kernels"),
    ("torch._functorch._aot_autograd.autograd_cache", "staleness.key_graphs_by_kernels"),
    ("torch._inductor.codegen.wrapper", "scalars.type_as_launched"),
    ("torch._inductor.codegen.wrapper", "large_tensors.mark_large_tensors"),
    ("torch._inductor.runtime.triton_heuristics", "trials.time_on_copies"),
    ("torch._inductor.runtime.triton_heuristics", "strays.check_first_launches"),
    ("torch._inductor.fx_passes.post_grad", "inputs.refuse_wrong_copies"),
    ("torch._inductor.compile_worker.subproc_pool", "workers.stop_before_exit"),
]


def watch_for_profiler() -> None:
    after_import("torch.autograd.profiler", functools.partial(_adapt, "profiler.name_launches"))


def watch_for_dynamo() -> None:
    if _DYNAMO in sys.modules:
        _prepare()
    else:
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    """Sees each import, and finds nothing."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == _DYNAMO:
            _prepare()
        elif name == _HINTS and _alias._PATH in sys.path and release_of(_version()) == (2, 6):
            raise ImportError(shortfall(_version()))


def _prepare() -> None:
    with contextlib.suppress(AttributeError):  # it is PyTorch's private API, and only saves time
        _hide_launcher()
    # Under the alias Dynamo knows the kernels' classes. It may be the first to import `triton`.
    if _alias._PATH not in sys.path:
        make_traceable(shortfall(_version()))
    elif shortfall(_version()):
        after_import(_DYNAMO, _refuse_to_compile)
    else:
        for name, adapter in _ADAPTERS:
            after_import(name, functools.partial(_adapt, adapter))
        if release_of(_version()) >= (2, 12):
            _keep_alias_first_in_workers()


def _version() -> str:
    return str(importlib.import_module("torch.version").__version__)


@functools.cache
def _adapt(adapter: str, module: Any) -> None:
    home, _, function = adapter.partition(".")
    getattr(importlib.import_module(f"despina._torch.{home}"), function)(module)


def _refuse_to_compile(dynamo: Any) -> None:
    """Much imports Dynamo and never compiles: an optimiser, or a library that only decorates."""

    def refuse(*args: object, **kwargs: object) -> None:
        raise RuntimeError(shortfall(_version()))

    def decorate(target: Any) -> Any:
        if not inspect.isroutine(target):
            refuse()
        return functools.wraps(target)(lambda *args, **kwargs: refuse())

    dynamo.optimize = lambda *args, **kwargs: decorate


def _keep_alias_first_in_workers() -> None:
    """Unless told otherwise, later releases of PyTorch start their compile workers with the folder
    that holds `torch` ahead of the search path, and the real Triton is in that folder too.
    """
    chosen = os.environ.get(_WORKERS_PATH, "").split(os.pathsep)
    is_users = chosen[0] not in ("", _alias._PATH)
    entries = dict.fromkeys([_alias._PATH, *(chosen if is_users else sys.path)])
    os.environ[_WORKERS_PATH] = os.pathsep.join(entries)


def _hide_launcher() -> None:
    """Stops Dynamo from compiling Despina's own Python, when a launch runs between two graphs."""
    frames = importlib.import_module("torch")._C._dynamo.eval_frame
    with_callees = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    methods = [JITFunction.run, JITFunction._compile, Autotuner.run, Heuristics.run]
    for function in filter(inspect.isfunction, [*methods, *vars(services).values()]):
        frames.set_code_exec_strategy(function.__code__, with_callees)
