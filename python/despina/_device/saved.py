"""The tensors that a node of autograd's graph has saved, when a kernel is about to write one."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from despina._device.tensors import has_memory, span


def is_saved_by(node: Any, tensor: Any) -> bool:
    """Whether `node`, which may be None, will read the storage of `tensor`."""
    return any(_saved_aliases(node, tensor))


def keep_for_next_pass(node: Any, tensor: Any) -> None:
    """Has later backward passes through `node` see what the storage of `tensor` holds now.

    They get a copy. The original cannot be put back, since it is often returned as a gradient.
    """
    _refuse_if_unpacked_again(node, tensor)
    copy = None
    for saved in _saved_aliases(node, tensor):
        if saved.unpack_hook is None:
            saved.register_hooks(lambda _: None, _Kept(saved.data.detach()))
        if copy is None:
            copy = tensor.untyped_storage().clone()
        saved.unpack_hook.keep(copy)


def _refuse_if_unpacked_again(node: Any, tensor: Any) -> None:
    """Another's hooks cannot be replaced. They may well unpack a fresh tensor for each pass."""
    torch: Any = sys.modules["torch"]
    if not isinstance(node, torch._C._FunctionBase):
        return
    hooks = (saved.unpack_hook for saved in node._raw_saved_tensors if saved is not None)
    if all(hook is None or isinstance(hook, _Kept) for hook in hooks):
        return
    if not hasattr(node, "_despina_overwritten"):
        node._despina_overwritten = weakref.WeakKeyDictionary()
        node.__class__ = _checking(node.__class__)
    spans = node._despina_overwritten.setdefault(tensor.untyped_storage(), {})
    spans[span(tensor)] = torch._C._current_graph_task_id()


@functools.lru_cache(maxsize=1024)
def _checking(kind: Any) -> type:
    """A kind of node that does not hand out what an earlier pass overwrote."""
    torch: Any = sys.modules["torch"]

    def saved_tensors(node: Any) -> Any:
        tensors, task = kind.saved_tensors.__get__(node), torch._C._current_graph_task_id()
        for tensor in (each for each in tensors if each is not None and has_memory(each)):
            low, high = span(tensor)
            spans = node._despina_overwritten.get(tensor.untyped_storage(), {})
            if any(a < high and low < b and by != task for (a, b), by in spans.items()):
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an "
                    f"inplace operation: a kernel in an earlier pass through {node.name()} "
                    "overwrote a tensor that saved_tensors_hooks hold. Have them unpack a copy"
                )
        return tensors

    return type(kind.__name__, (kind,), {"saved_tensors": property(saved_tensors)})


class _Kept:
    """An unpacking hook. The pass that writes the tensor goes on seeing its own writes."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self._copy: Any = None
        self._written_in = -1

    def intact(self) -> Any:
        """The tensor, unless it has been copied already."""
        return self._tensor if self._copy is None else None

    def keep(self, storage: Any) -> None:
        old = self._tensor
        self._copy = old.new_empty(0).set_(storage, old.storage_offset(), old.shape, old.stride())
        self._written_in = sys.modules["torch"]._C._current_graph_task_id()

    def __call__(self, _: None) -> Any:
        is_later = sys.modules["torch"]._C._current_graph_task_id() != self._written_in
        if self._copy is not None and is_later:
            self._tensor, self._copy = self._copy, None
        return self._tensor


def saved_by(node: Any) -> Iterator[tuple[Any, Any]]:
    """Each of autograd's `SavedTensor`s, with its tensor.

    One with another's hooks, as under checkpointing, is not seen, nor checked by autograd.
    """
    strided = sys.modules["torch"].strided
    for name in _saved_names(node.__class__):
        try:
            found = getattr(node, name)
        except RuntimeError:  # a backward pass has freed them
            return
        for saved in found if isinstance(found, tuple) else (found,):
            hook = getattr(saved, "unpack_hook", None)
            held = hook.intact() if isinstance(hook, _Kept) else getattr(saved, "data", None)
            is_plain = hook is None or isinstance(hook, _Kept)
            if is_plain and held is not None and held.layout is strided:
                yield saved, held


def _saved_aliases(node: Any, tensor: Any) -> Iterator[Any]:
    is_alias = sys.modules["torch"]._C._is_alias_of
    return (saved for saved, held in saved_by(node) if is_alias(held, tensor))


@functools.lru_cache(maxsize=1024)
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]
