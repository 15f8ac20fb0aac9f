"""Runs the frontend, or recalls from the cache what it made of the same source.

Lowering takes far longer than reading a binary from the cache, so its result is kept too, under the
text of the kernel's dependencies. Where those are opaque, nothing is kept: the frontend runs, and
the binary is still found under the IR's own digest.
"""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._base.source import SourceFunction
from despina._compile.dependencies import Dependencies
from despina._compile.options import Options
from despina._compile.replays import kept_replays, replays_of
from despina._compile.source import ASTSource
from despina.language._functions import PythonCall, observing_calls
from despina.language._rules import followed_minor

_FORMAT = 3


class TileProgram(NamedTuple):
    text: str
    #: The parameters read and written, then whether unknown memory is read, and written.
    effects: Sequence[Any]
    reads: _C.Reads
    holds_inline_ptx: bool = False
    #: Those that it made into Python. Only a kernel that calls none of the user's is recalled.
    calls: Sequence[PythonCall] = ()


def lower(src: ASTSource, options: Options, target: _C.Target, name: str = "") -> TileProgram:
    """The IR calls the kernel `name`, or else what its function is called."""
    visible: dict[str, Any] = {
        "name": name or src.name,
        "debug": options.debug,
        "num_warps": options.num_warps,
        "capability": target.arch,
        "default_dot_precision": options.default_dot_input_precision,
        "checks_overflow": options.debug and options.sanitize_overflow,
        "large_parameters": src._large_parameters(),
        "triton_minor": followed_minor(),
    }
    arguments = (*src.signature.values(), src.constants)
    dependencies = Dependencies(src.fn, arguments)
    key = None
    # The reference evaluator keeps nothing on disk.
    if (target.arch or target.processor) and not dependencies.is_opaque:
        parts = [_library_version(), dependencies.digest(_describe), list(src.signature), src.attrs]
        parts += [f"{options.num_ctas} {target.is_card}"] * src.fn.is_gluon()
        key = _C.digest(f"lowering {_FORMAT} {parts!a} {visible!a}")
        if entry := _C.cache_load(key):
            header, _, text = entry.decode().partition("\n")
            effects, holds_ptx = json.loads(header)
            return TileProgram(text, effects, dependencies.reads, holds_ptx)

    def run_frontend() -> Any:
        gluon = src.fn._gluon_program(options.num_warps, options.num_ctas, target)
        return _C.lower(src.fn, src._frontend_arguments(), _C.FrontendOptions(**visible), gluon)

    calls: list[PythonCall] = []
    with observing_calls(calls.append):
        lowered = run_frontend()
    text, effects, holds_ptx = _C.summarize(lowered)
    if dependencies.is_outdated():  # Python that ran has filled a cache, or imported
        key, dependencies = None, Dependencies(src.fn, arguments)
    replays = replays_of(calls, dependencies, lambda: _C.summarize(run_frontend())[0])
    if replays:
        # What a replay itself changes, such as a log, would make the kernel stale at every launch.
        dependencies.reads.forget_changed()
    for replay in replays.values():
        dependencies.reads.add_probe(replay)
    if replays:
        kept_replays(src.fn).update(replays)
    dependencies.add_globals(lowered.globals)
    if key and not dependencies.is_opaque:
        _C.cache_store(key, f"{json.dumps([effects, holds_ptx])}\n{text}".encode())
    return TileProgram(text, effects, dependencies.reads, holds_ptx, calls)


def _describe(function: SourceFunction) -> str:
    """The IR has positions in it. The whole file stands for the function, which is not parsed."""
    place = function.__name__, function._file, function.starting_line_number
    return repr([place, _text_digest(function._definition_lines), function.fn.__annotations__])


_last_text: tuple[list[str], str] = ([], "")


def _text_digest(lines: list[str]) -> str:
    """The functions of one file share their list of its lines."""
    global _last_text
    known = _last_text
    if known[0] is not lines:
        known = _last_text = lines, _C.digest(ascii("".join(lines)))
    return known[1]


@functools.cache
def _library_version() -> str:
    """Changes when the Python half of the frontend is edited, as it is in a checkout."""
    root = os.path.dirname(os.path.dirname(__file__))
    folders = (
        "_base",
        "_compile",
        "language",
        "language/_gluon",
        "language/extra",
        "language/extra/cuda",
    )
    stamps = [
        f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}"
        for folder in folders
        for file in os.scandir(os.path.join(root, folder))
        if file.name.endswith(".py")
    ]
    return _C.digest(" ".join(sorted(stamps)))
