"""Finds and parses the source of a `@jit` function.

Decorating only takes hold of the file's lines, which all of its functions share, so that a later
edit cannot change the kernel. Parsing waits for the first compilation.
"""

from __future__ import annotations

import ast
import inspect
import io
import linecache
import os
import re
import sys
import time
import tokenize
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CellType, CodeType
from typing import Any

from despina._base.diagnostics import Place
from despina._base.errors import CompilationError

_IMPORT_TIME = time.time()


class SourceFunction:
    """A Python function that the frontend compiles from its source, or inlines where called."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        written = inspect.unwrap(fn)
        if not inspect.isfunction(written):
            raise TypeError(f"@jit needs a function made by 'def', got {fn!r}")
        self.fn = fn
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__module__ = fn.__module__
        self.__doc__ = fn.__doc__
        self.__globals__ = written.__globals__
        self._code = written.__code__
        self._cells: dict[str, CellType] = dict(
            zip(self._code.co_freevars, written.__closure__ or (), strict=True)
        )
        self._function = written
        self._lines = _read_lines(self._code, self.__globals__)
        self._may_be_edited = _may_be_edited(self._code.co_filename, self.__globals__)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.fn)

    @cached_property
    def arg_names(self) -> list[str]:
        return list(self.signature.parameters)

    @property
    def starting_line_number(self) -> int:
        """The line of the first decorator, or of `def`. Setting it moves what diagnostics cite."""
        return self._code.co_firstlineno

    @starting_line_number.setter
    def starting_line_number(self, line: int) -> None:
        self._define(self.src, get_def_line_number(self.raw_src, line))
        self._code = self._code.replace(co_firstlineno=line)

    def get_capture_scope(self) -> dict[str, Any]:
        """The names that the function can see: its globals, and the variables of its closure."""
        captured = {name: cell.cell_contents for name, cell in self._cells.items()}
        return self.__globals__ | captured if captured else self.__globals__

    @cached_property
    def raw_src(self) -> list[str]:
        """The function's lines as they are in the file, decorators included."""
        return self._file_lines[self.starting_line_number - 1 : self._written.end_lineno]

    @cached_property
    def src(self) -> str:
        """The function's text from `def` onward, without its indentation."""
        lines = self._file_lines[self._written.lineno - 1 : self._written.end_lineno]
        indent = lines[0][: self._written.col_offset]
        return "".join(line.removeprefix(indent) for line in lines)

    def parse(self) -> ast.Module:
        """A new syntax tree of `src`."""
        return ast.parse(self.src)

    def _unsafe_update_src(self, new_src: str) -> None:
        """Replaces the function's text. The kernels that depend on it are compiled again."""
        self._define(new_src, self._definition.lineno)

    def _define(self, src: str, line: int) -> None:
        """Makes `src` the function's text, as if it began on `line` of the file."""
        text = "\n" * (line - 1) + src
        tree = ast.parse(text)
        vars(self).update(
            raw_src=self.raw_src,
            src=src,
            _definition=tree.body[0],
            _definition_lines=_split_lines(text),
        )
        # Cache keys take from the code which globals the function may read.
        module = compile(tree, self._code.co_filename, "exec", dont_inherit=True)
        code = next(each for each in _nested_code(module) if each.co_name == self._definition.name)
        self._code = code.replace(co_firstlineno=self._code.co_firstlineno)

    @cached_property
    def _file(self) -> str:
        """Read late: a generator of kernels names its template's file after decorating."""
        return self._function.__code__.co_filename

    @cached_property
    def _encoded_file(self) -> bytes:
        return os.fsencode(self._file)

    @cached_property
    def _definition(self) -> ast.FunctionDef:
        """What the frontend walks. Its positions are those of the file."""
        return self._written

    @cached_property
    def _definition_lines(self) -> list[str]:
        return self._file_lines

    def _place(self, node: ast.expr | ast.stmt) -> Place:
        """Where `node` is, in characters: Python's syntax tree counts bytes of UTF-8."""
        text = self._definition_lines[node.lineno - 1].rstrip()
        encoded = text.encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before = encoded[: node.col_offset].decode(errors="replace")
        inside = encoded[node.col_offset : end].decode(errors="replace")
        return Place(self._file, node.lineno, len(before) + 1, len(inside), text)

    @cached_property
    def _file_lines(self) -> list[str]:
        lines = self._lines or _read_lines(self._code, self.__globals__)
        if not lines:
            raise self._error(
                "cannot be found. Define the kernel in a file or a notebook cell, or register the "
                "text that was given to exec() with the linecache module"
            )
        return lines

    @cached_property
    def _written(self) -> ast.FunctionDef:
        if self._code.co_name == "<lambda>":
            raise self._error("is a lambda, and a kernel must be made by 'def'")
        node = _parse_definition(self._file_lines, self._code)
        if node is None or (self._may_be_edited and not _compiles_to(self._file_lines, self._code)):
            raise self._error("has changed since the file was imported. Import it again")
        return node

    def _error(self, problem: str) -> CompilationError:
        place = f"{self._code.co_filename}:{self.starting_line_number}"
        return CompilationError(
            None, None, f"{place}: error: the source of '{self.__name__}' {problem}"
        )


def get_def_line_number(raw_src: list[str], starting_line_number: int) -> int:
    """The line of `def`, given a function's lines with its decorators and where those begin."""
    found = (offset for offset, line in enumerate(raw_src) if re.match(r"\s*def\b", line))
    return starting_line_number + next(found, 0)


def get_def_col_number(raw_src_str: str) -> int:
    """The column of `def` in a function's text, counted from 1."""
    lines = _split_lines(raw_src_str)
    return _indentation(lines[get_def_line_number(lines, 0)]) + 1


def _read_lines(code: CodeType, module_globals: dict[str, Any]) -> list[str]:
    file = code.co_filename
    # Recent Pythons keep what is typed at the prompt under its code, not under a file's name.
    typed_lines = getattr(linecache, "_getlines_from_code", None)
    if typed_lines and file.startswith("<") and (typed := typed_lines(code)):
        return list(typed)
    if file == "<string>" and file not in linecache.cache:
        return _command_line_program() if module_globals.get("__name__") == "__main__" else []
    linecache.checkcache(file)
    return linecache.getlines(file, module_globals)


def _command_line_program() -> list[str]:
    """The text after `python -c`."""
    if sys.argv[:1] != ["-c"]:
        return []
    return _split_lines(sys.orig_argv[-len(sys.argv)].removeprefix("-c"))


def _split_lines(text: str) -> list[str]:
    """As Python counts lines: `str.splitlines` would also split at a form feed."""
    return io.StringIO(text, newline=None).readlines()


def _may_be_edited(file: str, module_globals: dict[str, Any]) -> bool:
    """Whether `file` may have changed between its import and now. Making sure takes 10 ms."""
    if getattr(module_globals.get("__spec__"), "_initializing", False):
        return False
    try:
        return os.stat(file).st_mtime >= _IMPORT_TIME
    except (OSError, ValueError):
        return False


def _parse_definition(lines: list[str], code: CodeType) -> ast.FunctionDef | None:
    """Parses only the function's own lines: a file of kernels can take 100 ms as a whole."""
    start = code.co_firstlineno - 1
    if start >= len(lines):
        return None
    # An indented function becomes the body of an `if`, which keeps its columns and its strings.
    is_indented = _indentation(lines[start].lstrip("\f")) > 0
    prefix = "\n" * (start - 1) + "if 1:\n" if is_indented else "\n" * start
    # From `def` on, because in Python 3.10 `getblock` may stop at a lambda in a decorator.
    header = get_def_line_number(lines[start:], start)
    try:
        end = header + len(inspect.getblock(lines[header:]))
        node = ast.parse(prefix + "".join(lines[start:end])).body[0]
    except (SyntaxError, tokenize.TokenError, IndexError):
        return None
    if isinstance(node, ast.If):
        node = node.body[0]
    return node if isinstance(node, ast.FunctionDef) and node.name == code.co_name else None


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" \t\f"))


def _compiles_to(lines: list[str], code: CodeType) -> bool:
    """Whether the file's text still gives the names and constants of the imported function."""
    if "@pytest_ar" in code.co_names:  # pytest rewrote an assert, so the code cannot be compared
        return True
    try:
        module = compile("".join(lines), code.co_filename, "exec", dont_inherit=True)
    except SyntaxError:
        return False
    return any(_essence(other) == _essence(code) for other in _nested_code(module))


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


def _essence(code: CodeType) -> tuple[object, ...]:
    constants = [repr(value) for value in code.co_consts if not isinstance(value, CodeType)]
    return code.co_name, code.co_firstlineno, code.co_code, code.co_names, constants
