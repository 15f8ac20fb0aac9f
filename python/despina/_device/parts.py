"""Writes to one part of a storage, inside an `autograd.Function`.

Raising the version would spoil the other parts, such as `k` and `v` when `q` is rotated in place.
So the write is noted beside the storage. While any such note lasts, each backward pass first looks
for a node that saved those very bytes before they were written.
"""

from __future__ import annotations

import bisect
import functools
import sys
import threading
import traceback
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from despina._device.saved import saved_by
from despina._device.tensors import Range, has_memory, span, storage_range


class _Part(NamedTuple):
    """Some bytes of a storage, as the arguments of `as_strided` on a tensor of them all."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Any) -> _Part:
        size = tensor.element_size()
        strides = (stride * size for stride in tensor.stride())
        return cls((*tensor.shape, size), (*strides, 1), tensor.storage_offset() * size)

    @classmethod
    def written_through(cls, tensor: Any, written: Range) -> _Part:
        (first, last), (begin, end) = span(tensor), storage_range(tensor)
        low, high = max(written[0], begin), min(written[1], end)
        if low >= high or (first <= low and high <= last):
            return cls.of(tensor)
        return cls((high - low,), (1,), low - begin)

    def end(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        last = sum((extent - 1) * stride for extent, stride in steps)
        return self.offset if 0 in self.shape else self.offset + last + 1

    def overlaps(self, other: _Part) -> bool:
        if max(self.offset, other.offset) >= min(self.end(), other.end()):
            return False
        torch: Any = sys.modules["torch"]
        begin, end = min(self.offset, other.offset), max(self.end(), other.end())
        marks = torch.zeros(end - begin, dtype=torch.bool, device="cpu")
        marks.as_strided(self.shape, self.strides, self.offset - begin).fill_(True)
        return bool(marks.as_strided(other.shape, other.strides, other.offset - begin).any())


class _Savers(NamedTuple):
    """The numbers of the nodes that may have saved a part before it was written."""

    first: int
    end: int
    #: The one that ran the forward pass, since each numbers its own nodes. None in a backward pass.
    thread: int | None


class _Graph:
    def __init__(self, roots: Iterable[Any]) -> None:
        self._nodes = {node._sequence_nr(): node for node in _nodes_behind(roots)}
        self._numbers = sorted(self._nodes)
        self._examined: set[int] = set()
        #: By storage: a node's number, and the part that it has saved.
        self._saved: dict[int, list[tuple[int, _Part]]] = {}

    def between(self, first: int, end: int) -> list[int]:
        return self._numbers[slice(*(bisect.bisect_left(self._numbers, n) for n in (first, end)))]

    def is_function(self, number: int) -> bool:
        return isinstance(self._nodes[number], sys.modules["torch"]._C._FunctionBase)

    def require_unsaved(self, storage: Any, part: _Part, numbers: set[int]) -> None:
        for number in numbers - self._examined:
            for _, tensor in saved_by(self._nodes[number]):
                if has_memory(tensor):
                    identity = tensor.untyped_storage()._cdata
                    self._saved.setdefault(identity, []).append((number, _Part.of(tensor)))
        self._examined |= numbers
        for number, saved in self._saved.get(storage._cdata, ()):
            if number in numbers and part.overlaps(saved):
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an "
                    f"inplace operation: {self._nodes[number].name()} saved a tensor of shape "
                    f"{list(saved.shape[:-1])}, which a kernel in an autograd.Function overwrites. "
                    "Give that kernel a copy"
                )


_overwritten: weakref.WeakKeyDictionary[Any, dict[_Part, _Savers]] = weakref.WeakKeyDictionary()
#: The graph of the latest backward pass that asked, until that ends.
_running: dict[int, _Graph] = {}
#: The nodes that accumulate gradients have this number, and save nothing.
_LAST_NUMBER = 2**64 - 1


def note_forward_write(tensor: Any, written: Range) -> None:
    now = sys.modules["torch"]._C._autograd._get_sequence_nr()
    savers = _Savers(_first_number(tensor), now, threading.get_ident())
    _note(tensor.untyped_storage(), _Part.written_through(tensor, written), savers)


def note_backward_write(tensor: Any, written: Range, writer: Any) -> None:
    """Raises if the pass that is running still needs those bytes, outside the node `writer`."""
    graph, first = _running_graph(writer), _first_number(tensor)
    storage, part = tensor.untyped_storage(), _Part.written_through(tensor, written)
    graph.require_unsaved(storage, part, set(graph.between(first, writer._sequence_nr())))
    _note(storage, part, _Savers(first, max(graph.between(0, _LAST_NUMBER), default=0) + 1, None))


def _running_graph(writer: Any) -> _Graph:
    """A node is not told where its pass began, so that is read from the caller's frame."""
    torch: Any = sys.modules["torch"]
    task = torch._C._current_graph_task_id()
    if (graph := _running.get(task)) is None:
        code = torch.autograd.graph._engine_run_backward.__code__
        stacks = map(traceback.walk_stack, sys._current_frames().values())
        passes = [frame for stack in stacks for frame, _ in stack if frame.f_code is code]
        outputs = [each for frame in passes for each in frame.f_locals[code.co_varnames[0]]]
        _running.clear()
        graph = _running[task] = _Graph([writer, *map(_node_of, outputs)])
        torch.autograd.Variable._execution_engine.queue_callback(_running.clear)
    return graph


def _first_number(tensor: Any) -> int:
    maker = (tensor if tensor._base is None else tensor._base).grad_fn
    return int(maker._sequence_nr()) if maker else 0


def _note(storage: Any, part: _Part, savers: _Savers) -> None:
    _overwritten.setdefault(storage, {})[part] = savers
    _check_backward_passes(sys.modules["torch"].autograd)


@functools.cache
def _check_backward_passes(autograd: Any) -> None:
    run = autograd._engine_run_backward

    @functools.wraps(run)
    def run_checked(outputs: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        if _overwritten:
            _refuse_overwritten(_Graph(map(_node_of, outputs)))
        return run(outputs, *args, **kwargs)

    autograd._engine_run_backward = run_checked


def _refuse_overwritten(graph: _Graph) -> None:
    for storage, parts in list(_overwritten.items()):
        for part, (first, end, thread) in list(parts.items()):
            numbers = graph.between(first, end) if thread in (None, threading.get_ident()) else []
            # The newest is the Function that wrote, which saves its tensors only afterwards.
            if numbers and thread and graph.is_function(numbers[-1]):
                numbers.pop()
            graph.require_unsaved(storage, part, set(numbers))


def _node_of(output: Any) -> Any:
    """An output is a tensor or a `GradientEdge`."""
    return output.grad_fn if hasattr(output, "grad_fn") else output.node


def _nodes_behind(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(roots), {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += (source for source, _ in node.next_functions)
            yield node
