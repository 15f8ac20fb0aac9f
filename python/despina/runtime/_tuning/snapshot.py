"""Keeps trial runs from leaving a trace in a kernel's arguments."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import Any

from despina._arrays import ArrayTensor
from despina.runtime import _tensors

_Span = tuple[int, int]


class Unrestorable(Exception):
    """A tensor is neither PyTorch's nor an array, so has no copy. The argument names its type."""


class Snapshot:
    """Copies of tensors, each made before the first trial that may change it."""

    def __init__(self) -> None:
        self._saved: dict[_Span, tuple[Any, Any]] = {}
        self._inputs: set[_Span] = set()

    def save(self, values: Iterable[Any]) -> None:
        """Copies the tensors among `values`, to the host if the card is full."""
        for tensor in _tensors.tensors_in(values):
            span = _tensors.span(tensor)
            if span in self._saved or span[0] == span[1]:
                continue
            if isinstance(tensor, ArrayTensor) and hasattr(tensor.array, "copy"):
                whole = tensor.owner()  # Two views may share a span, but not their elements.
                self._saved[span] = whole, whole.clone()
                continue
            if not hasattr(tensor, "untyped_storage"):
                raise Unrestorable(type(tensor).__name__)
            torch: Any = importlib.import_module("torch")
            # Raw bytes serve for any strides and dtype, and autograd does not see them change.
            storage = tensor.untyped_storage()
            memory = torch.empty(0, dtype=torch.uint8, device=tensor.device)
            memory.set_(storage, span[0] - storage.data_ptr(), (span[1] - span[0],))
            try:
                self._saved[span] = memory, memory.clone()
            except torch.cuda.OutOfMemoryError:
                self._saved[span] = memory, memory.to("cpu", copy=True)

    def keep_fresh(self, read: Iterable[Any], written: Iterable[Any]) -> None:
        """Marks for `restore_inputs` each of the `written` that overlaps one of the `read`."""
        reads = [_tensors.span(tensor) for tensor in _tensors.tensors_in(read)]
        for begin, end in map(_tensors.span, _tensors.tensors_in(written)):
            if any(begin < read_end and read_begin < end for read_begin, read_end in reads):
                self._inputs.add((begin, end))

    def restore_inputs(self) -> None:
        """Makes the next trial read what the real launch will."""
        self._restore(self._inputs)

    def restore_all(self) -> None:
        self._restore(self._saved.keys())

    def _restore(self, spans: Any) -> None:
        # Where two overlap, the earlier copy is the older, so it goes last.
        for span, (memory, copy) in reversed(self._saved.items()):
            if span in spans:
                memory.copy_(copy)
