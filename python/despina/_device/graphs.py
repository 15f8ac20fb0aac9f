"""Autograd's graphs, whichever thread made them: whether there are any, and when one is run.

PyTorch counts nodes for each thread alone. So until the process has run a backward pass, graphs are
sought among Python's objects.
"""

from __future__ import annotations

import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from despina import _C
from despina._device.tensors import has_memory

_in_use = threading.Event()
#: Each count of nodes at which a thread has looked for a graph.
_looked_at = threading.local()
_looks = itertools.count(1)


def has_other_thread_a_graph() -> bool:
    """Asked by a thread that has made none. A server that only infers is spared the search."""
    if (torch := sys.modules.get("torch")) is None:
        return False
    before_each_backward_pass(_note_pass)
    return threading.active_count() > 1 and not torch.is_inference_mode_enabled() and _seek()


def is_in_use() -> bool:
    """Nodes alone prove nothing, since `torch.compile` makes some even for inference."""
    if _in_use.is_set() or (torch := sys.modules.get("torch")) is None:
        return _in_use.is_set()
    before_each_backward_pass(_note_pass)
    nodes = torch._C._autograd._get_sequence_nr()
    if nodes == getattr(_looked_at, "nodes", 0) or next(_looks).bit_count() != 1:
        return False
    _looked_at.nodes = nodes
    return _seek()


@functools.cache
def before_each_backward_pass(observer: Callable[[Sequence[Any]], None]) -> None:
    """`observer` is given the outputs, which are tensors or `GradientEdge`s."""
    autograd = sys.modules["torch"].autograd
    run = autograd._engine_run_backward

    @functools.wraps(run)
    def run_observed(outputs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        observer(outputs)
        return run(outputs, *args, **kwargs)

    autograd._engine_run_backward = run_observed


def node_of(output: Any) -> Any:
    return output.grad_fn if hasattr(output, "grad_fn") else output.node


def nodes_behind(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(roots), {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += (source for source, _ in node.next_functions)
            yield node


def _note_pass(outputs: Sequence[Any]) -> None:
    if not _in_use.is_set() and any(not hasattr(o, "grad_fn") or has_memory(o) for o in outputs):
        _note_use()


def _seek() -> bool:
    torch: Any = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        tensors = _C.instances_of(torch.Tensor, None, True)
        # A view has its base's graph, and to ask for its own could make a node.
        if any(t._base is None and not t.is_leaf and has_memory(t) for t in tensors):
            _note_use()
    return _in_use.is_set()


def _note_use() -> None:
    _in_use.set()
    _C.note_autograd_use()
