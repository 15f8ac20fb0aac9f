"""Tells a library that asks whether Gluon is there that it is not.

Some libraries import Gluon unconditionally, and need that to succeed although they may never launch
a Gluon kernel. Others ask:

    try:
        from triton.experimental import gluon
    except ImportError:
        gluon = None

They have a kernel to fall back on, and must be sent to it. So an import fails just when it stands
in such a `try`, and that `try` does not ask after the rest of Triton too.
"""

from __future__ import annotations

import ast
import functools
import linecache
import opcode
import sys
from types import FrameType, ModuleType
from typing import Any

_CATCH_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


class AbsentWhenProbed(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("__") and _is_probing(sys._getframe(1)):
            raise ModuleNotFoundError("Despina cannot compile Gluon kernels", name=self.__name__)
        return super().__getattribute__(name)


def _is_probing(frame: FrameType) -> bool:
    is_importing = frame.f_code.co_code[frame.f_lasti] == opcode.opmap["IMPORT_FROM"]
    if not is_importing:
        return False
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return frame.f_lineno in _probing_lines(source)


@functools.lru_cache(maxsize=1)
def _probing_lines(source: str) -> set[int]:
    try:
        blocks = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Try)]
    except SyntaxError:  # the file has been edited since it was loaded
        return set()
    lines: set[int] = set()
    for block in filter(_survives_failed_import, blocks):
        imports = [
            (node, ast.unparse(node))
            for statement in block.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Import | ast.ImportFrom)
        ]
        if all("gluon" in text for _, text in imports if "triton" in text):
            lines.update(node.lineno for node, _ in imports)
    return lines


def _survives_failed_import(block: ast.Try) -> bool:
    for handler in block.handlers:
        caught = ast.walk(handler.type) if handler.type else [ast.Name("BaseException")]
        if any(getattr(node, "id", None) in _CATCH_IMPORT_ERRORS for node in caught):
            return not isinstance(handler.body[-1], ast.Raise)
    return False
