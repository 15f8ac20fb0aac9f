"""Copies of a launch's tensors, which overlap and are aligned just as the originals are.

A kernel may reach beyond a view, so whole storages are copied.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch

#: No kernel assumes more of an address than this.
_ALIGNMENT = 256
_HOLDERS = ("TensorDescriptor", "TensorWrapper")


def _is_holder(value: object) -> bool:
    return any(kind.__name__ in _HOLDERS for kind in type(value).__mro__)


def tensors_by_name(arguments: Mapping[str, Any]) -> Iterator[tuple[str, torch.Tensor]]:
    """Raises TypeError for memory that is not PyTorch's, and so cannot be copied."""
    for name, value in arguments.items():
        if isinstance(value, tuple | list):
            yield from tensors_by_name({f"{name}[{n}]": item for n, item in enumerate(value)})
        elif _is_holder(value):
            yield from tensors_by_name({name: value.base})
        elif isinstance(value, torch.Tensor):
            if value.untyped_storage().nbytes():
                yield name, value
        elif hasattr(value, "data_ptr"):
            raise TypeError(f"`{name}` is a {type(value).__name__}, which cannot be copied")


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


class Region:
    """Storages that overlap, as two from one NumPy array may. Kernels are given `working`."""

    def __init__(self, storages: list[torch.UntypedStorage]) -> None:
        self.address = min(storage.data_ptr() for storage in storages)
        size = max(storage.data_ptr() + storage.nbytes() for storage in storages) - self.address
        # Triton's interpreter views the storage as each tensor's type, so it has a round size.
        room = -(-size // _ALIGNMENT) * _ALIGNMENT + _ALIGNMENT
        self.device = device = storages[0].device
        pins = device.type == "cpu" and _bytes_of(storages[0]).is_pinned()
        whole = torch.zeros(room, dtype=torch.uint8, device=device, pin_memory=pins)
        lead = (self.address - whole.data_ptr()) % _ALIGNMENT
        self.working = whole[lead : lead + size]
        self._originals = [_bytes_of(storage) for storage in storages]
        for original in self._originals:
            self.working[self._place_of(original)] = original
        self.initial = self.working.clone()

    def _place_of(self, original: torch.Tensor) -> slice:
        start = original.data_ptr() - self.address
        return slice(start, start + len(original))

    def holds(self, tensor: torch.Tensor) -> bool:
        offset = tensor.untyped_storage().data_ptr() - self.address
        return tensor.device == self.device and 0 <= offset < len(self.working)

    def offset_of(self, tensor: torch.Tensor) -> int:
        """In bytes, which is known even for a view with no elements."""
        start = tensor.untyped_storage().data_ptr() - self.address
        return start + int(tensor.storage_offset()) * tensor.element_size()

    def view_like(self, tensor: torch.Tensor) -> torch.Tensor:
        offset = int(self.working.storage_offset()) + self.offset_of(tensor)
        view = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        elements = offset // tensor.element_size()
        return view.set_(self.working.untyped_storage(), elements, tensor.shape, tensor.stride())

    def is_changed(self) -> bool:
        return not torch.equal(self.working, self.initial)

    def restore(self) -> None:
        self.working.copy_(self.initial)

    def restore_originals(self) -> None:
        for original in self._originals:
            original.copy_(self.initial[self._place_of(original)])


class Copies:
    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.originals = dict(tensors_by_name(arguments))
        storages = [tensor.untyped_storage() for tensor in self.originals.values()]
        groups: list[list[torch.UntypedStorage]] = []
        end = 0
        for storage in sorted(storages, key=lambda each: (str(each.device), each.data_ptr())):
            if not groups or storage.device != groups[-1][0].device or storage.data_ptr() >= end:
                groups.append([])
                end = 0
            groups[-1].append(storage)
            end = max(end, storage.data_ptr() + storage.nbytes())
        self.regions = [Region(group) for group in groups]

    def of(self, value: Any) -> Any:
        """`value`, with each tensor in it replaced by its copy."""
        if isinstance(value, tuple | list):
            return getattr(value, "_make", type(value))([self.of(item) for item in value])
        if _is_holder(value):
            holder = copy.copy(value)
            holder.base = self.of(value.base)
            return holder
        if isinstance(value, torch.Tensor) and value.untyped_storage().nbytes():
            return next(region for region in self.regions if region.holds(value)).view_like(value)
        return value

    def restore(self) -> None:
        for region in self.regions:
            region.restore()
