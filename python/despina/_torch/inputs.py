"""Deals with a written input of a graph that is only a part of its storage.

The graph does not have its base. So it cannot know what a kernel does beside the view, which a copy
of the view lacks. If the view has a storage offset, Inductor even copies the wrong elements.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any


def has_partial_input(graph: Any, tensors: Iterable[Any]) -> bool:
    """Whether one of the fake `tensors` lies in such an input of `graph`, which is Dynamo's."""
    storages = {tensor.untyped_storage()._cdata for tensor in tensors}
    inputs = (node.meta.get("example_value") for node in graph.find_nodes(op="placeholder"))
    return any(
        value.untyped_storage()._cdata in storages and is_partial(value)
        for value in inputs
        if str(getattr(value, "layout", "")) == "torch.strided"
    )


def is_partial(tensor: Any) -> bool:
    """Judged on the call that is traced. The size of a storage has a symbol of its own, or none."""
    sizes = tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()
    own, whole = (size if isinstance(size, int) else size.node.hint for size in sizes)
    return own is not None and whole is not None and bool(own < whole)


@functools.cache
def refuse_wrong_copies(post_grad: Any) -> None:
    """`post_grad` is Inductor's module of that name."""
    update_in_place = post_grad.reinplace_inplaceable_ops

    @functools.wraps(update_in_place)
    def update_and_check(updater: Any, graph: Any, **options: Any) -> None:
        update_in_place(updater, graph, **options)
        for copied in _copied_for_kernels(graph):
            if copied.op == "placeholder" and is_partial(copied.meta["val"]):
                raise NotImplementedError(
                    "a kernel writes an input of the compiled function that is a part of a larger "
                    "tensor, which Inductor cannot copy rightly. Pass the whole tensor, and slice "
                    "it inside the function"
                )

    post_grad.reinplace_inplaceable_ops = update_and_check


def _copied_for_kernels(graph: Any) -> Iterator[Any]:
    """The nodes that Inductor has found it cannot let a kernel write in place."""
    for node in graph.nodes:
        if getattr(node.target, "__name__", "") == "triton_kernel_wrapper_functional":
            yield from (node.kwargs["kwargs"][name] for name in node.kwargs["tensors_to_clone"])
        elif "_all_bases" in node.kwargs and getattr(node.args[0], "namespace", "") == "despina":
            yield from (node.kwargs["_all_bases"][n] for n in node.meta["only_clone_these_tensors"])
