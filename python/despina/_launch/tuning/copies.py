"""Private copies of what trial runs write.

The user's memory is only ever read, so a trial cannot leave a trace in it, nor undo what another
thread, stream or process writes meanwhile. Copies overlap and are aligned as the originals are, so
a trial runs the variant that the real launch will.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from despina._base.arrays import as_tensor
from despina._device.descriptor import TensorDescriptor
from despina._device.tensors import (
    HOST,
    Range,
    TensorWrapper,
    element_bytes,
    has_memory,
    is_tensor,
    launch_stream,
    span,
    storage_range,
    tensors_in,
)
from despina._launch.tuning.regions import FileRegion, Region, Unsafe, card_of, host_room, is_pinned

_NOTHING = (0, 0)
#: No storage is this large, unless its extent is not known.
_BOUNDLESS = 2**62
#: A copy also holds this much that a kernel may reach outside a small storage.
_OVERHANG_BYTES = 64 << 20
#: On the host, a storage is not copied for a loaded index if it is larger than the first of these,
#: and than the second times the view. Each trial would take too long to prepare.
_SMALL_BYTES, _SMALL_VIEWS = 8 << 20, 8


class Use(NamedTuple):
    """What a trial may do through one tensor, in absolute addresses."""

    tensor: Any
    read: Range = _NOTHING
    written: Range = _NOTHING
    #: Holds both, but may leave the storage. None if an address depends on what is loaded.
    bound: Range | None = _NOTHING
    #: It may be, although `written` is empty: that is the part within the storage.
    is_written: bool = True

    @classmethod
    def of_elements(cls, tensor: Any) -> Use:
        """By a hook, which may read and write the tensor's own elements."""
        return cls(tensor, span(tensor), span(tensor))


def uses_by(kernel: Any, grid: Sequence[int], args: Sequence[Any]) -> list[Use]:
    """For a launch of a CompiledKernel, with every argument by position."""
    _, written, _, writes_unknown = kernel._native.effects
    if writes_unknown:
        raise Unsafe("it writes through a pointer that it loads or computes")
    reaches = kernel._reach(grid, args)
    if not {reach.parameter for reach in reaches}.issuperset(written):
        raise Unsafe("it writes to an address that it is given as an integer")
    uses = []
    for place, reach in enumerate(reaches):
        (tensor,) = tensors_in([reach.tensor])
        is_written = reach.parameter in written
        if is_written and _is_far(reach):
            # So is the bound on any index that is loaded, but that does not come from the call.
            most = _size(reach.storage) // element_bytes(reach.tensor.dtype)
            modest = [16 if type(value) is int and abs(value) > most else value for value in args]
            again = kernel._reach(grid, modest)[place]
            if again.bound and not _is_far(again):
                raise Unsafe("it may reach far outside the storage of a tensor that it writes")
        bound = None if _is_far(reach) else reach.bound
        uses.append(Use(tensor, reach.read, reach.written, bound, is_written))
    return uses


def _is_far(reach: Any) -> bool:
    """Whether a copy would be too large, if it held all that lies within the bound."""
    size = _size(reach.storage)
    overhang = _size(_hull(reach.bound or _NOTHING, reach.storage)) - size
    return overhang > max(size, _OVERHANG_BYTES)


def with_tensors(value: Any, replace: Callable[[Any], Any]) -> Any:
    """`value` with each tensor replaced, through tuples, dictionaries, descriptors and wrappers."""
    if isinstance(value, dict):
        return {name: with_tensors(item, replace) for name, item in value.items()}
    if isinstance(value, tuple | list) and any(True for _ in tensors_in(value)):
        items = [with_tensors(item, replace) for item in value]
        return getattr(value, "_make", list if isinstance(value, list) else tuple)(items)
    if isinstance(value, TensorDescriptor | TensorWrapper):
        holder = copy.copy(value)
        holder.base = as_tensor(with_tensors(value.base, replace))
        return holder
    is_replaced = not isinstance(value, type) and is_tensor(as_tensor(value))
    return replace(value) if is_replaced else value


def await_pending_copies(values: Iterable[Any], device: int) -> None:
    """The host must not touch pinned memory before the stream's earlier work is done with it."""
    if any(map(is_pinned, tensors_in(values))):
        _synchronize(device)


@contextlib.contextmanager
def on_launch_stream(values: Iterable[Any], device: int) -> Iterator[None]:
    """Has PyTorch, which copies and times, use the stream of a launch on CuPy's arrays."""
    with contextlib.ExitStack() as stack:
        if device != HOST:
            cuda: Any = importlib.import_module("torch").cuda
            stream = launch_stream(values, device)
            if stream != cuda.current_stream(device).cuda_stream:
                stack.enter_context(cuda.stream(cuda.ExternalStream(stream, device)))
        yield


class Copies:
    """A context, which ends when no trial is running any more. Making it may raise Unsafe."""

    def __init__(self, uses: Iterable[Use], device: int) -> None:
        self._device = device
        private = _needing_copies([use for use in uses if has_memory(use.tensor)])
        #: Whether a kernel that reads past a view would find zeros there.
        self.is_partial = False
        self._regions: dict[int, Region] = {}
        self._inputs: list[tuple[Region, Range, Any]] = []
        self._is_pinned = any(is_pinned(use.tensor) for use in private)
        self._wait()
        for extent in _merged(map(_extent, private)):
            members = [use for use in private if _holds(extent, use.tensor.data_ptr())]
            region = FileRegion.over(extent) if any(map(_reads_few_of_many, members)) else None
            if region is None:
                self.is_partial |= any(_is_in_large_storage(u) and _size(u.read) for u in members)
                members = [_within_view(u) if _is_in_large_storage(u) else u for u in members]
                _require_room(members)
            self._populate(region or Region(extent, members[0].tensor), members)

    def __enter__(self) -> Copies:
        return self

    def __exit__(self, *exception: object) -> None:
        self._wait()

    def of(self, value: Any) -> Any:
        """`value`, with each tensor that has a copy replaced by that."""
        return with_tensors(value, self.of_tensor)

    def of_tensor(self, original: Any) -> Any:
        tensor = as_tensor(original)
        region = self._regions.get(tensor.data_ptr()) if has_memory(tensor) else None
        return region.view_like(tensor) if region else original

    def refresh(self) -> None:
        """Makes the next trial read what the real launch will."""
        self._wait()
        for region, part, tensor in self._inputs:
            region.fill(part, tensor)

    def _populate(self, region: Region, members: list[Use]) -> None:
        self._regions |= {use.tensor.data_ptr(): region for use in members}
        written = _merged(use.written for use in members)
        by_storage = {storage_range(use.tensor): use.tensor for use in members}
        for storage, tensor in by_storage.items():
            for read in _merged(_common(use.read, storage) for use in members):
                region.fill(read, tensor)
                changed = _merged(_common(read, each) for each in written)
                self._inputs += [(region, part, tensor) for part in changed]

    def _wait(self) -> None:
        if self._is_pinned:
            _synchronize(self._device)


def _needing_copies(uses: list[Use]) -> list[Use]:
    """Every use of the tensors that are written, or that read what is written."""
    written = _merged(use.written for use in uses)
    addresses = {
        use.tensor.data_ptr()
        for use in uses
        if use.is_written or any(_size(_common(use.read, each)) for each in written)
    }
    return [use for use in uses if use.tensor.data_ptr() in addresses]


def _extent(use: Use) -> Range:
    """What a copy must hold, so that no access through it lands anywhere else."""
    storage, elements = storage_range(use.tensor), span(use.tensor)
    if max(_size(storage), _size(elements)) > _BOUNDLESS:
        raise Unsafe(f"a {type(use.tensor).__name__} cannot be copied")
    first = use.tensor.data_ptr()
    return _hull((first, first + 1), elements, use.read, use.written, use.bound or storage)


def _reads_few_of_many(use: Use) -> bool:
    """Whether an index that is loaded chooses among too many of the host's bytes to copy."""
    is_pageable = card_of(use.tensor) is None and not is_pinned(use.tensor)
    return is_pageable and use.bound is None and _size(use.read) > _SMALL_BYTES


def _is_in_large_storage(use: Use) -> bool:
    if use.bound is not None or card_of(use.tensor) is not None:
        return False
    limit = max(_SMALL_BYTES, _SMALL_VIEWS * _size(span(use.tensor)))
    return _size(_hull(use.read, use.written)) > limit


def _within_view(use: Use) -> Use:
    elements = span(use.tensor)
    return use._replace(read=_common(use.read, elements), written=_common(use.written, elements))


def _require_room(uses: list[Use]) -> None:
    """The host's allocator never refuses: the process would be killed as it filled the pages."""
    on_host = [use for use in uses if card_of(use.tensor) is None]
    size = sum(map(_size, _merged(part for use in on_host for part in (use.read, use.written))))
    if size > _SMALL_BYTES and size > host_room():
        raise Unsafe(f"there is no room for a copy of {size:,} bytes")


def _synchronize(device: int) -> None:
    cuda: Any = importlib.import_module("torch").cuda
    cuda.current_stream(None if device == HOST else device).synchronize()


def _size(part: Range) -> int:
    return max(part[1] - part[0], 0)


def _holds(part: Range, address: int) -> bool:
    return part[0] <= address < part[1]


def _common(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])


def _hull(*parts: Range) -> Range:
    begins, ends = zip(*(list(filter(_size, parts)) or [_NOTHING]), strict=True)
    return min(begins), max(ends)


def _merged(parts: Iterable[Range]) -> list[Range]:
    """The same addresses, in ranges that are not empty and do not overlap."""
    merged: list[Range] = []
    for part in sorted(filter(_size, parts)):
        if merged and part[0] < merged[-1][1]:
            merged[-1] = _hull(merged[-1], part)
        else:
            merged.append(part)
    return merged
