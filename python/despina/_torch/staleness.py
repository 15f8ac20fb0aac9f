"""Has Dynamo trace a function again when something that one of its kernels read has changed."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from typing import Any

from torch._guards import Guard, TracingContext

from despina._compile.dependencies import Dependencies
from despina._compile.replays import kept_replays
from despina._launch.function import innermost

#: The kernels that each trace has met.
_traced: weakref.WeakKeyDictionary[TracingContext, list[Any]] = weakref.WeakKeyDictionary()


def guard_dependencies(kernel: Any, constants: Iterable[Any] = ()) -> None:
    """Adds a guard to the function that Dynamo is tracing, if it is tracing one."""
    from torch._dynamo.source import GlobalStateSource  # it imports this package's callers

    function, constants = innermost(kernel), list(constants)

    def kernel_dependencies(builder: Any, guard: Any) -> None:
        # This runs after the graph is compiled, which may itself fill a cache that a kernel reads.
        reads = Dependencies(function, constants).reads
        for replay in kept_replays(function).values():
            replay()
            reads.forget_changed()
        for replay in kept_replays(function).values():
            reads.add_probe(replay)
        reason = [f"what kernel '{function.__name__}' read is unchanged"]
        builder.guard_manager.root.add_lambda_guard(lambda _: reads.are_current(), reason, None)

    context = TracingContext.try_get()
    if context is not None and (constants or function not in _traced.setdefault(context, [])):
        _traced.setdefault(context, []).append(function)
        context.guards_context.dynamo_guards.add(Guard(GlobalStateSource(), kernel_dependencies))


def guard_traced_kernels(nodes: Any) -> None:
    """`nodes` is PyTorch's module for launches in its graphs.

    Every kernel enters its table as it is traced, by Dynamo or inside a `triton_op`.
    """
    add_kernel = nodes.KernelSideTable.add_kernel

    @functools.wraps(add_kernel)
    def add_guarded(table: Any, kernel: Any) -> Any:
        guard_dependencies(kernel)
        return add_kernel(table, kernel)

    nodes.KernelSideTable.add_kernel = add_guarded


def key_graphs_by_kernels(cache: Any) -> None:
    """`cache` is PyTorch's module that keeps compiled graphs on the disk.

    It seeks the kernels of a `triton_op` in the operator's text, and often finds none.
    """
    details = cache.AOTAutogradCacheDetails
    sources_of = details.get_triton_source_codes_from_gm

    @functools.wraps(sources_of)
    def with_dependencies(*args: Any, **kwargs: Any) -> list[str]:
        context = TracingContext.try_get()
        functions = _traced.get(context, []) if context else []
        return [*sources_of(*args, **kwargs), *(function.cache_key for function in functions)]

    details.get_triton_source_codes_from_gm = with_dependencies
