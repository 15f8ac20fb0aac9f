"""Finds the arguments that a graph must be given as parts of a whole tensor.

A graph treats each argument as a tensor of its own. It may compute only the elements of one that is
read, and may copy one that is written and later put it back. That is wrong for a view that the
kernel runs past, and for two arguments that share memory if one is written.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from despina._torch.inputs import is_partial

_Key = TypeVar("_Key")
_BASES = "_despina_bases"
_ORIGINAL = "_despina_original"


@functools.cache
def remember_bases(functional: Any) -> None:
    """`functional` is PyTorch's module. A `_base` is lost by `detach`, and under `triton_op`."""
    create = functional.FunctionalTensor.__new__

    def new(cls: type, elem: Any, mode: Any, *args: Any, **kwargs: Any) -> Any:
        tensor = create(cls, elem, mode, *args, **kwargs)
        if tensor.layout is functional.torch.strided:
            bases = vars(mode).setdefault(_BASES, {})
            # A base is made before any view of it.
            if bases.setdefault(_storage_of(tensor), tensor) is tensor:
                setattr(tensor, _ORIGINAL, functional.torch._from_functional_tensor(elem))
            setattr(tensor, _BASES, bases)
        return tensor

    functional.FunctionalTensor.__new__ = staticmethod(new)


def is_functional(value: object) -> bool:
    """Whether it is a tensor of a graph from which mutation is being removed."""
    return hasattr(value, _BASES)


def is_in_partial_input(tensor: Any) -> bool:
    """A functional tensor's own storage is only as large as its base."""
    return is_functional(tensor) and is_partial(getattr(base_of(tensor), _ORIGINAL))


def is_updated(tensor: Any) -> bool:
    """Whether the graph has written its storage so far, which makes it a new tensor there."""
    has_mutation = importlib.import_module("torch")._functionalize_has_data_mutation
    return is_functional(tensor) and bool(has_mutation(tensor.elem))


def shared_bases(
    tensors: Mapping[_Key, Any], read: Collection[_Key], written: Collection[_Key]
) -> Iterator[tuple[Any, list[_Key]]]:
    """Each base that must stand for some of `tensors`, with those."""
    sharing: dict[int, list[_Key]] = {}
    for key, tensor in tensors.items():
        if is_functional(tensor):
            sharing.setdefault(_storage_of(tensor), []).append(key)
    for keys in sharing.values():
        base = base_of(tensors[keys[0]])
        parts = [key for key in keys if not _is_whole(tensors[key], base)]
        if any(key in written for key in keys):
            if parts or len(keys) > 1:
                yield base, keys
        elif parts := [key for key in parts if key in read]:
            yield base, parts


def offset_in(base: Any, view: Any) -> Any:
    """In the view's elements."""
    before = base.storage_offset() * base.element_size()
    return view.storage_offset() - before // view.element_size()


def base_of(tensor: Any) -> Any:
    return getattr(tensor, _BASES).get(_storage_of(tensor), tensor)


def _storage_of(tensor: Any) -> int:
    return int(tensor.elem.untyped_storage()._cdata)


def _is_whole(view: Any, base: Any) -> bool:
    holds = importlib.import_module("torch.fx.experimental.symbolic_shapes").statically_known_true
    is_as_large = holds(view.numel() * view.element_size() == base.numel() * base.element_size())
    return view is base or (is_as_large and not any(holds(step == 0) for step in view.stride()))
