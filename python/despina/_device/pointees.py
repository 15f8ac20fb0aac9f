"""The tensors that a kernel writes through addresses, as it does with a table of pointers.

An address names no tensor, so the tensor is sought among Python's objects, and then remembered for
as long as its storage lives. Autograd is told of it, and native code is kept within it.
"""

from __future__ import annotations

import bisect
import ctypes
import gc
import sys
import traceback
import types
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._device.autograd import note_versions
from despina._device.graphs import is_in_use, nodes_behind
from despina._device.saved import saved_by
from despina._device.tensors import (
    HOST,
    Range,
    has_memory,
    launch_stream,
    storage_range,
    tensors_in,
)

_WORD = 8
#: A table may hold sizes and offsets too. No heap starts below this.
_LEAST_ADDRESS = 1 << 22
#: From the youngest objects to all, since a new table mostly holds new tensors.
_GENERATIONS = (0, 1, None)
_MOST_REMEMBERED = 1 << 16
_TABLE_TYPES = ("int64", "uint8")


class _Pointee(NamedTuple):
    #: PyTorch's storage, or a NumPy array.
    owner: weakref.ref[Any]
    storage: Range
    #: Tensors that share their versions with those in the storage, and hold none of its memory.
    versions: list[Any]
    #: Whether its elements are of a type in which addresses are kept.
    may_be_table: bool

    def is_current(self) -> bool:
        return (owner := self.owner()) is not None and _range_of(owner) == self.storage


_known: dict[int, list[_Pointee]] = {}
#: The hashes of sets of addresses that were sought in vain.
_vain: set[int] = set()
#: How many objects were frozen at the last search, and the tensors that it found.
_frozen = types.SimpleNamespace(count=0, tensors=[])
#: For a table on a card: the place and the version that were last read, and what they held.
_read: weakref.WeakKeyDictionary[Any, tuple[object, list[int]]] = weakref.WeakKeyDictionary()


def note_pointees(
    integers: list[int], tables: Sequence[tuple[Any, int, int, Range, Range]], inner_tables: int
) -> list[Range]:
    """Gives the storages at those addresses, apart and in order. None unless each was found."""
    entries = [_entries(*table) for table in tables]
    pointees, is_whole = _pointees([*integers, *(e for table in entries for e in table or ())])
    written = _behind_tables(pointees, inner_tables)
    note_versions([tensor for each in written for tensor in each.versions])
    return _merged(each.storage for each in pointees) if is_whole and None not in entries else []


def _pointees(given: Iterable[int]) -> tuple[list[_Pointee], bool]:
    """Those at the addresses, and whether each address has one."""
    addresses = sorted(each for each in set(given) if _LEAST_ADDRESS <= each < 1 << 63)
    found = {address: known for address in addresses if (known := _recall(address))}
    missing = tuple(address for address in addresses if address not in found)
    if missing and hash(missing) not in _vain:
        _forget_some()
        found |= _seek(list(missing))
        _known.update(found)
        if missing := tuple(address for address in missing if address not in found):
            _vain.add(hash(missing))
    return [*{id(each): each for known in found.values() for each in known}.values()], not missing


def _behind_tables(pointees: list[_Pointee], depth: int) -> list[_Pointee]:
    """Replaces each that holds addresses by what is at those, up to `depth` times."""
    written = []
    for _ in range(depth):
        inner: dict[int, _Pointee] = {}
        for each in pointees:
            found, _ = _pointees(_inner_entries(each) or ())
            inner |= {id(pointee): pointee for pointee in found}
            written += [] if found else [each]
        pointees = list(inner.values())
    return written + pointees


def _inner_entries(table: _Pointee) -> Sequence[int] | None:
    owner, (begin, end) = table.owner(), table.storage
    if not table.may_be_table or owner is None:
        return None
    if not getattr(owner, "is_cuda", False):
        return (ctypes.c_uint64 * ((end - begin) // _WORD)).from_address(begin)[:]
    versions = [each._version for each in table.versions]
    return _entries_on_card(owner, 0, (end - begin) // _WORD, versions)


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
    if not hasattr(holder, "untyped_storage"):
        return _foreign_entries(holder, device, begin, count)
    has_version = hasattr(holder, "is_inference") and not holder.is_inference()
    versions = [holder._version] if has_version else []
    return _entries_on_card(holder.untyped_storage(), begin - storage[0], count, versions)


def _entries_on_card(
    storage: Any, offset: int, count: int, versions: list[int]
) -> list[int] | None:
    """Reading waits for the stream, so it is done once for each version, if there are versions."""
    torch: Any = sys.modules["torch"]
    state = offset, count, versions
    if not versions or _read.get(storage, (None,))[0] != state:
        is_captured = storage.is_cuda and torch.cuda.is_current_stream_capturing()
        if is_captured or not (versions or is_in_use()):
            return None
        whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        words = whole[offset : offset + count * _WORD].to("cpu", copy=True).view(torch.int64)
        _read[storage] = state, words.tolist()
    return _read[storage][1]


def _foreign_entries(table: Any, device: int, address: int, count: int) -> list[int] | None:
    """Those of a table that is not PyTorch's, which is read on the stream of its own library."""
    torch: Any = sys.modules.get("torch")
    if not count or not is_in_use() or not torch.cuda.is_initialized():
        return None
    handle = launch_stream([table], device)
    stream = torch.cuda.ExternalStream(handle, device) if handle else None
    interface = {"shape": (count,), "typestr": "<i8", "data": (address, False), "version": 2}
    with torch.cuda.device(device), torch.cuda.stream(stream):
        if torch.cuda.is_current_stream_capturing():
            return None
        words = torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__=interface))
        return list(words.tolist())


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
                may_be_table = any(str(t.dtype).endswith(_TABLE_TYPES) for t in tensors or [owner])
                pointee = _Pointee(weakref.ref(owner), storage, _versions_of(tensors), may_be_table)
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
            tensors = _C.instances_of(torch.Tensor, generation, True)
            if generation is None:
                tensors += _frozen_tensors(torch)
                tensors += _saved_tensors(tensors)
            for tensor in filter(has_memory, tensors):
                storages.setdefault(tensor.untyped_storage(), []).append(tensor)
    yield from (each for each in storages.items() if generation is None or each[0].resizable())
    if generation is None and (numpy := sys.modules.get("numpy")):
        # The collector lists no arrays, nor the variables of the functions that are running.
        variables = [dict(frame.f_locals) for frame, _ in traceback.walk_stack(None)]
        arrays = {id(each): each for each in _C.instances_of(numpy.ndarray, None, False)}
        variables.clear()
        yield from ((array, []) for array in arrays.values() if array.size and array.itemsize)


def _saved_tensors(tensors: list[Any]) -> list[Any]:
    """Those in their graphs, which Python may no longer have."""
    roots = [(each if each._base is None else each._base).grad_fn for each in tensors]
    return [held for node in nodes_behind(roots) for _, held in saved_by(node)]


def _frozen_tensors(torch: Any) -> list[Any]:
    """The collector does not list what `gc.freeze` puts aside, so references are followed."""
    if (count := gc.get_freeze_count()) > _frozen.count:
        frames = [dict(frame.f_locals) for frame, _ in traceback.walk_stack(None)]
        pending, seen = [sys.modules, *frames, *gc.get_objects()], dict[int, Any]()
        while pending:
            new = {id(each): each for each in filter(gc.is_tracked, pending)}
            pending = [each for key, each in new.items() if key not in seen]
            seen |= new
            pending = gc.get_referents(*pending)
        _frozen.tensors = [
            weakref.ref(each) for each in seen.values() if issubclass(type(each), torch.Tensor)
        ]
        seen.clear()
        frames.clear()
    _frozen.count = count
    return [tensor for each in _frozen.tensors if (tensor := each()) is not None]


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
