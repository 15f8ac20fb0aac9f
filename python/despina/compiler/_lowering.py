"""Runs the frontend, or recalls from the cache what it made of the same source.

Lowering takes far longer than reading a binary from the cache, so its result is kept too. The key
is the kernel's fingerprint with its arguments and options. Which variables lowering will read is
not known until it runs, so the entry lists those that it did read, with a digest of their values,
and counts only while they still give that digest. Where a value is opaque, nothing is kept: the
frontend runs, and the binary is still found under the IR's own digest.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from types import CellType
from typing import Any, NamedTuple

from despina import _C
from despina.compiler._fingerprint import Fingerprint, Opaque
from despina.compiler._options import Options
from despina.compiler._source import ASTSource

_FORMAT = 1

#: A module's dictionary or a closure's cell, a variable's name, and its value.
_Read = tuple[Any, str, Any]


class TileProgram(NamedTuple):
    text: str
    #: The parameters read and written, then whether unknown memory is read, and written.
    effects: Sequence[Any]
    reads: list[_Read]


def lower(src: ASTSource, options: Options, target: _C.Target) -> TileProgram:
    visible: dict[str, Any] = {
        "debug": options.debug,
        "num_warps": options.num_warps,
        "capability": target.arch,
        "default_dot_precision": options.default_dot_input_precision,
        "checks_overflow": options.debug and options.sanitize_overflow,
        "widens_addresses": src._has_large_tensor(),
    }
    key = None
    if target.arch or target.processor:  # the reference evaluator keeps nothing on disk
        with contextlib.suppress(Opaque):
            key = _fingerprint(src, visible).digest()
            if program := _recall(key, _fingerprint(src, visible)):
                return program

    lowered = _C.lower(src.fn, src._frontend_arguments(), _C.FrontendOptions(**visible))
    text, effects, reads = _C.summarize(lowered)
    program = TileProgram(text, effects, [read for read in reads if not _is_library(read[0])])
    if key:
        with contextlib.suppress(Opaque):
            _keep(key, _fingerprint(src, visible), program)
    return program


def _is_library(scope: Any) -> bool:
    return isinstance(scope, dict) and str(scope.get("__name__")).startswith("despina.language")


def _fingerprint(src: ASTSource, visible: dict[str, Any]) -> Fingerprint:
    fingerprint = Fingerprint()
    tables = (src.signature, src.constants, src.attrs, visible)
    fingerprint.add(["lowering", _FORMAT, src.fn, *(list(table.items()) for table in tables)])
    return fingerprint


def _keep(key: str, fingerprint: Fingerprint, program: TileProgram) -> None:
    places = []
    for scope, name, value in program.reads:
        number = next((n for n, known in enumerate(fingerprint.scopes) if known is scope), None)
        if number is None:
            return
        places.append((number, name))
        fingerprint.add(value)
    header = json.dumps([places, fingerprint.digest(), program.effects])
    _C.cache_store(key, f"{header}\n{program.text}".encode())


def _recall(key: str, fingerprint: Fingerprint) -> TileProgram | None:
    entry = _C.cache_load(key)
    if entry is None:
        return None
    header, _, text = entry.decode().partition("\n")
    places, digest, effects = json.loads(header)
    reads = []
    for number, name in places:
        try:
            scope = fingerprint.scopes[number]
            value = scope.cell_contents if isinstance(scope, CellType) else scope[name]
        except (LookupError, ValueError):
            return None
        reads.append((scope, name, value))
        fingerprint.add(value)
    return TileProgram(text, effects, reads) if fingerprint.digest() == digest else None
