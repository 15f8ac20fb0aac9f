"""Tuning choices on disk.

Unlike a binary, a choice outlives the release that made it. So nothing of Despina's own build
enters its key, and a change to a key or to a field needs a new format and a migration.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from despina import _C
from despina._base.source import SourceFunction
from despina._compile.mentions import mentions
from despina._device.tensors import HOST
from despina.language import constexpr, dtype

_FORMAT = 2
_KEY_BYTES = 20


def source_of(function: SourceFunction, seen: set[int]) -> Iterator[str]:
    """How a key spells a kernel: its text, and the functions and constants that it names.

    This is part of the format, and need not be all that the kernel depends on: any choice is right.
    """
    if id(function) in seen:
        return
    seen.add(id(function))
    yield function.src
    names = sorted(mentions(function._code).names)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function._cells.values()]
    for module in [value for value in values if isinstance(value, ModuleType)]:
        values += [vars(module)[name] for name in names if name in vars(module)]
    for value in values:
        while isinstance(value, _C.Launchable) and not isinstance(value, SourceFunction):
            value = getattr(value, "fn", None)
        if isinstance(value, SourceFunction):
            yield from source_of(value, seen)
        elif isinstance(value, (constexpr, dtype, int, float, str, tuple)):
            yield repr(value)


def key_for(work: tuple[Any, ...], device: int) -> str:
    """The key of `work` on that device, under the settings that change its speed."""
    target = _C.target_for(device)
    machine: tuple[Any, ...] = ()
    if device != HOST:
        machine = _C.card_identity(device)
    elif target.processor:
        machine = target.processor["name"], _C.host_threads()
    disabled = sorted(os.environ.get("DESPINA_DISABLE", "").replace(",", " ").split())
    text = f"tuning {_FORMAT} {(work, target.name, target.arch, machine, disabled)!r}"
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=_KEY_BYTES).hexdigest()


class Record(NamedTuple):
    """Configs are known by their places among those that were tried."""

    choice: int
    #: Only for reports. A record need not have them.
    timings: list[tuple[int, list[float]]]


def load(key: str) -> Record | None:
    stored = _C.cache_load(key)
    fields = json.loads(stored) if stored else None
    return Record(int(fields["choice"]), fields.get("timings", [])) if fields else None


def store(key: str, record: Record) -> None:
    _C.cache_store(key, json.dumps({"format": _FORMAT, **record._asdict()}).encode())
