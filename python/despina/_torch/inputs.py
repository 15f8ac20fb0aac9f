"""Deals with a written input of a graph that is only a part of its storage.

The graph does not have its base. So it cannot know what a kernel does beside the view, and if the
view has a storage offset, Inductor's copy of it holds the wrong elements.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any


def writes_partial_input(graph: Any, written: Iterable[Any]) -> bool:
    """`graph` is Dynamo's, and `written` are fake tensors."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    storages = {tensor.untyped_storage()._cdata for tensor in written}
    for node in graph.find_nodes(op="placeholder"):
        value = node.meta.get("example_value")
        if _is_dense_tensor(value) and (storage := value.untyped_storage())._cdata in storages:
            size = value.numel() * value.element_size()
            if not statically_known_true(size >= storage.nbytes()):
                return True
    return False


def _is_dense_tensor(value: Any) -> bool:
    return str(getattr(value, "layout", "")) == "torch.strided"


@functools.cache
def refuse_wrong_copies(post_grad: Any) -> None:
    """`post_grad` is Inductor's module of that name."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    update_in_place = post_grad.reinplace_inplaceable_ops

    @functools.wraps(update_in_place)
    def update_and_check(updater: Any, graph: Any, **options: Any) -> None:
        update_in_place(updater, graph, **options)
        for copied in _copied_for_kernels(graph):
            offset = copied.meta["val"].storage_offset()
            if copied.op == "placeholder" and not statically_known_true(offset == 0):
                raise NotImplementedError(
                    "a kernel writes an input of the compiled function that starts inside a larger "
                    "tensor, and Inductor would copy it wrongly. Pass the whole tensor, and slice "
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
