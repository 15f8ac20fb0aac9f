"""Tells a user's kernel which tensors are large, where Despina's launcher will not be there to.

`cpp_wrapper` and AOTInductor launch one cubin, so its offsets must suit every call of the graph.
"""

from __future__ import annotations

import functools
from typing import Any

from despina._compile.source import _LARGE

#: As in the launcher.
_LARGE_ELEMENTS = 2**31 - 2**20


def mark_large_tensors(wrapper: Any) -> None:
    """`wrapper` is Inductor's module that writes the code around its kernels."""
    promise = wrapper.config_of

    @functools.wraps(promise)
    def config_of(arguments: Any, *, indices: Any, **options: Any) -> Any:
        attrs = promise(arguments, indices=indices, **options)
        graph = wrapper.V.graph
        for index, argument in zip(indices, arguments, strict=True):
            if graph.cpp_wrapper and hasattr(argument, "buffer") and _may_be_large(graph, argument):
                attrs[(index,)] = [*attrs.get((index,), ()), [_LARGE, True]]
        return attrs

    wrapper.config_of = config_of


def _may_be_large(graph: Any, tensor: Any) -> bool:
    buffer = graph.try_get_buffer(tensor.buffer)
    layout = buffer.maybe_get_layout() if buffer is not None else None
    if layout is None:
        return True
    elements = layout.storage_size() * layout.dtype.itemsize // tensor.dtype.itemsize
    # A packaged model checks no guards. Otherwise one has a larger tensor traced again.
    decides = (
        graph.sizevars.statically_known_true if graph.aot_mode else graph.sizevars.guard_or_false
    )
    return not decides(elements < _LARGE_ELEMENTS)
