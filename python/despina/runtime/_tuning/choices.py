"""Tuning choices on disk.

Unlike a binary, a choice outlives the release that made it. So nothing of Despina's own build
enters its key, and a change to a key or a record needs a new format and a migration.
"""

from __future__ import annotations

import hashlib
import json
import os
from typing import Any

from despina import _C
from despina.runtime._tensors import HOST

_FORMAT = 2
_KEY_BYTES = 20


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


def load(key: str) -> int | None:
    """The place of the chosen config among those that were tried."""
    stored = _C.cache_load(key)
    return int(json.loads(stored)["choice"]) if stored else None


def store(key: str, choice: int) -> None:
    _C.cache_store(key, json.dumps({"format": _FORMAT, "choice": choice}).encode())
