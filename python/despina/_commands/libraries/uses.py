"""Finds the names of Triton that a package's source uses, without running any of it."""

from __future__ import annotations

import ast
import importlib.util
import re
import warnings
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MAY_USE_TRITON = re.compile(rb"triton|\btl\.")
#: A condition that mentions one of these decides whether a name is there, or is needed.
_GUARDS = re.compile(r"TYPE_CHECKING|hasattr|getattr")
#: Each step follows a name to the module that it was imported from. This bounds a cycle.
_MOST_REEXPORTS = 8


class Use(NamedTuple):
    name: str
    file: Path
    line: int
    #: Whether the code is ready for the name to be missing, or never evaluates it.
    is_guarded: bool


def uses_in(package: str, root: Path) -> list[Use]:
    """`root` is the package's folder, or its only file."""
    uses: list[Use] = []
    imported: dict[str, str] = {}
    for file in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
        parts = [package, *file.relative_to(root).with_suffix("").parts] if root.is_dir() else []
        if tree := _parse(file):
            reader = _Reader(file, ".".join(parts[:-1]))
            reader.visit(tree)
            uses += reader.uses
            module = ".".join(parts).removesuffix(".__init__") or package
            imported |= {f"{module}.{name}": to for name, to in reader.scope.items() if to}
    resolved = (use._replace(name=_origin(use.name, imported)) for use in uses)
    return [use for use in resolved if use.name.startswith("triton.")]


def _parse(file: Path) -> ast.Module | None:
    """None for a file that has nothing to do with Triton, or is a template and no Python."""
    try:
        source = file.read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source) if _MAY_USE_TRITON.search(source) else None
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def _origin(name: str, imported: dict[str, str]) -> str:
    """Turns "vllm.triton_utils.tl.load" into "triton.language.load"."""
    for _ in range(_MOST_REEXPORTS):
        prefix = next((each for each in _prefixes(name) if each in imported), None)
        if prefix is None:
            break
        name = imported[prefix] + name.removeprefix(prefix)
    return name


def _prefixes(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


class _Reader(ast.NodeVisitor):
    """Collects every dotted name of one file that begins with something imported."""

    def __init__(self, file: Path, package: str) -> None:
        self.uses: list[Use] = []
        #: What each variable was imported as. It is empty for one that hides an import.
        self.scope = ChainMap[str, str]()
        self._file = file
        self._package = package
        self._is_guarded = False
        self._defers_annotations = False

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            self._bind(alias.asname or top, alias.name if alias.asname else top)
            self._note(alias.name, node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        try:
            module = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), self._package
            )
        except ImportError:
            return
        for alias in node.names:
            name = f"{module}.{alias.name}".removesuffix(".*")
            self._defers_annotations |= name == "__future__.annotations"
            self._bind(alias.asname or alias.name, name)
            self._note(name, node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        path: list[str] = []
        owner: ast.expr = node if isinstance(node.ctx, ast.Load) else node.value
        while isinstance(owner, ast.Attribute):
            path.insert(0, owner.attr)
            owner = owner.value
        if not isinstance(owner, ast.Name):
            self.visit(owner)
        elif origin := self.scope.get(owner.id):
            self._note(".".join([origin, *path]), node)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store) and len(self.scope.maps) > 1:
            self.scope.maps[0].setdefault(node.id, "")

    def visit_arg(self, node: ast.arg) -> None:
        self._visit_annotation(node.annotation)
        self.scope[node.arg] = ""

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._visit_all(*node.decorator_list)
        self._visit_annotation(node.returns)
        self.scope = self.scope.new_child()
        self._visit_all(node.args, *node.body)
        self.scope = self.scope.parents

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Try(self, node: ast.Try) -> None:
        self._visit_all(*node.body, *node.handlers, *node.orelse, is_guarded=bool(node.handlers))
        self._visit_all(*node.finalbody)

    def visit_With(self, node: ast.With) -> None:
        suppresses = any("suppress(" in ast.unparse(item) for item in node.items)
        self._visit_all(*node.items, *node.body, is_guarded=suppresses)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        # `if TYPE_CHECKING or HAS_TRITON` does run.
        is_either = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or)
        is_guard = not is_either and bool(_GUARDS.search(ast.unparse(node.test)))
        self._visit_all(*ast.iter_child_nodes(node), is_guarded=is_guard)

    visit_IfExp = visit_If

    def _visit_annotation(self, node: ast.expr | None) -> None:
        if node:
            self._visit_all(node, is_guarded=self._defers_annotations)

    def _visit_all(self, *nodes: ast.AST, is_guarded: bool = False) -> None:
        outer = self._is_guarded
        self._is_guarded |= is_guarded
        for node in nodes:
            self.visit(node)
        self._is_guarded = outer

    def _bind(self, variable: str, origin: str) -> None:
        # Of `try: import a as x` and `except ImportError: import b as x`, the first counts.
        if not self.scope.maps[0].get(variable):
            self.scope[variable] = origin

    def _note(self, name: str, node: ast.stmt | ast.expr) -> None:
        self.uses.append(Use(name, self._file, node.lineno, self._is_guarded))
