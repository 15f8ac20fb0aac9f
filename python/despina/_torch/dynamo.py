"""Keeps out of PyTorch's graphs the launches that a graph cannot describe.

A graph knows a kernel's effects only by its arguments. One that goes through a pointer that it
loads may touch any tensor, which the graph would read too early or write too late.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from despina._base.errors import TritonError
from despina._launch.function import innermost
from despina._torch.effects import OPAQUE, Effects
from despina._torch.inputs import has_partial_input
from despina._torch.strays import note_input_view, note_symbols


def kernel_nodes() -> Any:
    """PyTorch's module for launches in its graphs."""
    return importlib.import_module("torch._higher_order_ops.triton_kernel_wrap")


def effects_of_node(node: Mapping[str, Any], arguments: Mapping[str, Any]) -> Effects | None:
    """`arguments` are those of the node's that are not constants, with fake tensors.

    None if the kernel does not compile, which PyTorch goes on to report.
    """
    table = kernel_nodes().kernel_side_table
    kernel = table.get_kernel(node["kernel_idx"])
    named = {**arguments, **table.get_constant_args(node["constant_args_idx"])}
    try:
        summary, _ = kernel_nodes().generate_ttir(kernel, named, node["tma_descriptor_metadata"])
    except (TritonError, TypeError, ValueError):
        return None
    effects: Effects = summary.effects
    return effects


def break_at_opaque_launches(functions: Any) -> None:
    """Has Dynamo run them between two graphs. `functions` is its module of that name."""
    tracer = functions.DynamoTritonHOPifier
    add_node = tracer.call_HOP

    @functools.wraps(add_node)
    def call_hop(self: Any, variable: Any, *rest: Any) -> Any:
        result = add_node(self, variable, *rest)
        output = rest[-1].output
        node = next(iter(reversed(output.graph.nodes))).kwargs
        examples = {
            name: value.meta["example_value"] if hasattr(value, "meta") else value
            for name, value in node["kwargs"].items()
        }
        if any(hasattr(value, "is_neg") and value.is_neg() for value in examples.values()):
            self.raise_unsupported("an argument is lazily negated. Pass its `.resolve_neg()`")
        effects, graph = effects_of_node(node, examples), output.root_tracer.graph
        if effects and effects.is_opaque:
            self.raise_unsupported(explain_opaque(variable.kernel))
        if effects and effects.lost_name:
            self.raise_unsupported(
                f"a kernel reads {effects.lost_name}, which Inductor cannot copy into the code "
                "that it generates. Pass the value as a tl.constexpr argument"
            )
        if effects and not output.root_tx.one_graph:
            written = [examples[variable.kernel.arg_names[path[0]]] for path in effects.written]
            if has_partial_input(graph, written):
                self.raise_unsupported("it writes an input that is a part of a larger tensor")
        note_symbols(innermost(variable.kernel).__name__, examples.values())
        for name, value in examples.items():
            if hasattr(value, "untyped_storage") and has_partial_input(graph, [value]):
                note_input_view(innermost(variable.kernel).__name__, name)
        return result

    tracer.call_HOP = call_hop


def explain_opaque(kernel: Any) -> str:
    return f"kernel '{getattr(kernel, 'base_fn', kernel).__name__}' {OPAQUE}"
