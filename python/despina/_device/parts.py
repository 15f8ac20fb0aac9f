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
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from despina._device.graphs import before_each_backward_pass, node_of, nodes_behind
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


class _Write(NamedTuple):
    #: The numbers of the node that made the storage, and of the next node to be made. Each thread
    #: numbers its own nodes.
    first: int
    end: int
    #: The thread that ran the forward pass. None in a backward pass.
    thread: int | None = None
    #: The nodes of the Functions that were running, which save their tensors only afterwards.
    writers: tuple[weakref.ref[Any], ...] = ()


class _Graph:
    def __init__(self, roots: Iterable[Any]) -> None:
        numbered = ((node, node._sequence_nr()) for node in nodes_behind(roots))
        self.numbers: dict[Any, int] = {n: at for n, at in numbered if at != _LAST_NUMBER}
        self._nodes = sorted(self.numbers, key=self.numbers.__getitem__)
        self._examined: set[Any] = set()
        #: By storage: a node, and the part that it has saved.
        self._saved: dict[int, list[tuple[Any, _Part]]] = {}

    def between(self, first: int, end: int) -> set[Any]:
        number = self.numbers.__getitem__
        low, high = (bisect.bisect_left(self._nodes, at, key=number) for at in (first, end))
        return set(self._nodes[low:high])

    def require_unsaved(
        self, storage: Any, part: _Part, nodes: set[Any], writers: Collection[Any] = ()
    ) -> None:
        """What follows one of `writers` has saved the new bytes."""
        for node in nodes - self._examined:
            for _, tensor in saved_by(node):
                if has_memory(tensor):
                    identity = tensor.untyped_storage()._cdata
                    self._saved.setdefault(identity, []).append((node, _Part.of(tensor)))
        self._examined |= nodes
        for node, saved in self._saved.get(storage._cdata, ()):
            is_suspect = node in nodes and node not in writers and part.overlaps(saved)
            if is_suspect and not any(each in writers for each in nodes_behind([node])):
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an "
                    f"inplace operation: {node.name()} saved a tensor of shape "
                    f"{list(saved.shape[:-1])}, which a kernel in an autograd.Function overwrites. "
                    "Give that kernel a copy"
                )

    def writers(self, write: _Write) -> list[Any]:
        if write.writers or write.thread is None:
            return [node for ref in write.writers if (node := ref()) in self.numbers]
        # With `setup_context`, a forward pass is not given its node. That is the newest.
        return list(filter(_is_function, self.between(write.end - 1, write.end)))

    def before(self, write: _Write) -> set[Any]:
        """The nodes that may be earlier, which those of another thread than the writer's are."""
        if write.thread is None:
            return self.between(write.first, write.end)
        if write.thread == threading.get_ident():
            nodes = self.between(_next_number(), _LAST_NUMBER)
        else:
            nodes = self.between(0, _next_number())
        if write.first <= write.end and not self._is_out_of_order:
            return nodes | self.between(write.first, write.end)
        return nodes | self.between(0, write.end) | set(nodes_behind(self.writers(write)))

    @functools.cached_property
    def _is_out_of_order(self) -> bool:
        return any(
            number <= self.numbers.get(source, -1)
            for node, number in self.numbers.items()
            for source, _ in node.next_functions
        )


_overwritten: weakref.WeakKeyDictionary[Any, dict[_Part, _Write]] = weakref.WeakKeyDictionary()
#: The graph of the latest backward pass that asked, until that ends.
_running: dict[int, _Graph] = {}
#: The nodes that accumulate gradients have this number, and save nothing.
_LAST_NUMBER = 2**64 - 1


def note_forward_write(tensor: Any, written: Range) -> None:
    writers = tuple(map(weakref.ref, _running_functions()))
    write = _Write(_first_number(tensor), _next_number(), threading.get_ident(), writers)
    _note(tensor.untyped_storage(), _Part.written_through(tensor, written), write)


def note_backward_write(tensor: Any, written: Range, writer: Any) -> None:
    """Raises if the pass that is running still needs those bytes, outside the node `writer`."""
    graph = _running_graph(writer)
    storage, part = tensor.untyped_storage(), _Part.written_through(tensor, written)
    first = _first_number(tensor)
    graph.require_unsaved(storage, part, graph.between(first, writer._sequence_nr()))
    _note(storage, part, _Write(first, max(graph.numbers.values()) + 1))


def _running_functions() -> Iterator[Any]:
    """Their nodes, which only their forward passes are told of."""
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        code = frame.f_code
        # To ask a module's frame for its variables would keep them all alive until it returns.
        first = code.co_varnames[0] if code.co_name == "forward" and code.co_argcount else "self"
        if first != "self" and _is_function(node := frame.f_locals.get(first)):
            yield node


def _running_graph(writer: Any) -> _Graph:
    """A node is not told where its pass began, so that is read from the caller's frame."""
    torch: Any = sys.modules["torch"]
    task = torch._C._current_graph_task_id()
    if (graph := _running.get(task)) is None or writer not in graph.numbers:
        code = torch.autograd.graph._engine_run_backward.__code__
        stacks = map(traceback.walk_stack, sys._current_frames().values())
        passes = [frame for stack in stacks for frame, _ in stack if frame.f_code is code]
        outputs = [each for frame in passes for each in frame.f_locals[code.co_varnames[0]]]
        _running.clear()
        graph = _running[task] = _Graph([writer, *map(node_of, outputs)])
        torch.autograd.Variable._execution_engine.queue_callback(_running.clear)
    return graph


def _note(storage: Any, part: _Part, write: _Write) -> None:
    _overwritten.setdefault(storage, {})[part] = write
    before_each_backward_pass(_refuse_overwritten)


def _refuse_overwritten(outputs: Sequence[Any]) -> None:
    if not _overwritten:
        return
    graph = _Graph(map(node_of, outputs))
    for storage, parts in list(_overwritten.items()):
        for part, write in list(parts.items()):
            graph.require_unsaved(storage, part, graph.before(write), graph.writers(write))


def _first_number(tensor: Any) -> int:
    maker = (tensor if tensor._base is None else tensor._base).grad_fn
    return int(maker._sequence_nr()) if maker else 0


def _next_number() -> int:
    return int(sys.modules["torch"]._C._autograd._get_sequence_nr())


def _is_function(node: Any) -> bool:
    return isinstance(node, sys.modules["torch"]._C._FunctionBase)
