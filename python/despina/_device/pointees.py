"""The tensors that a kernel writes through addresses, as it does with a table of pointers.

An address names no tensor, so the tensor is sought among Python's objects, and then remembered for
as long as its storage lives. Autograd is told of it, and native code is kept within it.
"""

from __future__ import annotations

import bisect
import ctypes
import sys
import traceback
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._device.autograd import note_versions
from despina._device.tensors import HOST, Range, has_memory, storage_range, tensors_in

_WORD = 8
#: A table may hold sizes and offsets too. No heap starts below this.
_LEAST_ADDRESS = 1 << 22
#: From the youngest objects to all, since a new table mostly holds new tensors.
_GENERATIONS = (0, 1, None)
_MOST_REMEMBERED = 1 << 16


class _Pointee(NamedTuple):
    #: PyTorch's storage, or a NumPy array.
    owner: weakref.ref[Any]
    storage: Range
    #: Tensors that share their versions with those in the storage, and hold none of its memory.
    versions: list[Any]

    def is_current(self) -> bool:
        return (owner := self.owner()) is not None and _range_of(owner) == self.storage


_known: dict[int, list[_Pointee]] = {}
#: The hashes of sets of addresses that were sought in vain.
_vain: set[int] = set()
#: For a table on a card: the place and the version that were last read, and what they held.
_read: weakref.WeakKeyDictionary[Any, tuple[object, list[int]]] = weakref.WeakKeyDictionary()


def note_pointees(
    integers: list[int], tables: Sequence[tuple[Any, int, int, Range, Range]]
) -> list[Range]:
    """Gives the storages at those addresses, apart and in order. None unless each was found."""
    entries = [_entries(*table) for table in tables]
    given = {*integers, *(entry for table in entries for entry in table or ())}
    addresses = sorted(each for each in given if _LEAST_ADDRESS <= each < 1 << 63)
    found = {address: known for address in addresses if (known := _recall(address))}
    missing = tuple(address for address in addresses if address not in found)
    if missing and hash(missing) not in _vain:
        _forget_some()
        found |= _seek(list(missing))
        _known.update(found)
        if missing := tuple(address for address in missing if address not in found):
            _vain.add(hash(missing))
    pointees = {id(each): each for known in found.values() for each in known}.values()
    note_versions([tensor for each in pointees for tensor in each.versions])
    return [] if missing or None in entries else _merged(each.storage for each in pointees)


def _entries(
    tensor: Any, device: int, address: int, storage: Range, loaded: Range
) -> Sequence[int] | None:
    """What the kernel may load from one table. None if that cannot be read."""
    begin, end = max(loaded[0], storage[0]), min(loaded[1], storage[1])
    begin += (address - begin) % _WORD
    count = max(end - begin, 0) // _WORD
    if tensor is None or end == 2**64 - 1:
        return None
    if device == HOST:
        return (ctypes.c_uint64 * count).from_address(begin)[:]
    (holder,) = tensors_in([tensor])
    return _entries_on_card(holder, begin - storage[0], count)


def _entries_on_card(table: Any, offset: int, count: int) -> list[int] | None:
    """Reading waits for the stream, so it is done once for each version of the table."""
    torch: Any = sys.modules.get("torch")
    if not hasattr(table, "is_inference") or table.is_inference():  # it has no version
        return None
    storage, state = table.untyped_storage(), (offset, count, table._version)
    if _read.get(storage, (None,))[0] != state:
        if table.is_cuda and torch.cuda.is_current_stream_capturing():
            return None
        whole = table.new_empty(0, dtype=torch.uint8).set_(storage)
        words = whole[offset : offset + count * _WORD].to("cpu", copy=True).view(torch.int64)
        _read[storage] = state, words.tolist()
    return _read[storage][1]


def _recall(address: int) -> list[_Pointee]:
    known = _known.get(address, [])
    return known if all(map(_Pointee.is_current, known)) else []


def _forget_some() -> None:
    if len(_known) + len(_vain) > _MOST_REMEMBERED:
        _known.clear()
        _vain.clear()


def _seek(addresses: list[int]) -> dict[int, list[_Pointee]]:
    """`addresses` are in order."""
    found: dict[int, list[_Pointee]] = {}
    for generation in _GENERATIONS:
        for owner, tensors in _owners(generation):
            storage = _range_of(owner)
            if inside := addresses[slice(*(bisect.bisect_left(addresses, at) for at in storage))]:
                pointee = _Pointee(weakref.ref(owner), storage, _versions_of(tensors))
                for address in inside:
                    found.setdefault(address, []).append(pointee)
        if not (addresses := [address for address in addresses if address not in found]):
            break
    return found


def _owners(generation: int | None) -> Iterator[tuple[Any, list[Any]]]:
    """Storages with their tensors. One that may be a part of another needs the whole search."""
    storages: dict[Any, list[Any]] = {}
    if torch := sys.modules.get("torch"):
        with torch._C.DisableTorchFunction():
            for tensor in filter(has_memory, _C.instances_of(torch.Tensor, generation, True)):
                storages.setdefault(tensor.untyped_storage(), []).append(tensor)
    yield from (each for each in storages.items() if generation is None or each[0].resizable())
    if generation is None and (numpy := sys.modules.get("numpy")):
        # The collector lists no arrays, nor the variables of the functions that are running.
        variables = [dict(frame.f_locals) for frame, _ in traceback.walk_stack(None)]
        arrays = {id(each): each for each in _C.instances_of(numpy.ndarray, None, False)}
        variables.clear()
        yield from ((array, []) for array in arrays.values() if array.size and array.itemsize)


def _range_of(owner: Any) -> Range:
    if hasattr(owner, "data_ptr"):
        return owner.data_ptr(), owner.data_ptr() + owner.nbytes()
    return storage_range(owner)


def _versions_of(tensors: list[Any]) -> list[Any]:
    bases = {id(base): base for each in tensors if (base := each._base) is not None}
    bases |= {id(each): each for each in tensors if each._base is None}
    versions = []
    for tensor in bases.values():
        if not tensor.is_inference():
            with sys.modules["torch"].inference_mode(False):
                versions.append(tensor.detach())
                versions[-1].data = tensor.new_empty(0)
    return versions


def _merged(ranges: Iterable[Range]) -> list[Range]:
    merged: list[Range] = []
    for begin, end in sorted(ranges):
        if merged and begin < merged[-1][1]:
            begin, end = merged[-1][0], max(merged.pop()[1], end)
        merged.append((begin, end))
    return merged
