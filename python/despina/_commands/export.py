"""`python -m despina export`."""

from __future__ import annotations

import argparse
import ast
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from typing import Any

import despina
from despina._base.errors import TritonError
from despina._base.messages import at_caller
from despina._export import export
from despina._launch.function import KernelInterface, innermost


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kernel", metavar="FILE:KERNEL", help="a script or a module, and a kernel that it defines")
    add("-o", "--folder", required=True, help="where to write")
    add(
        "--variant",
        action="append",
        required=True,
        help="such as 'x=*fp16:16, n=i32, BLOCK=1024, num_warps=8'; repeat it for more",
    )
    add("--grid", help="such as 'cdiv(n, BLOCK)' (default: the caller passes it)")
    add("--target", action="append", help="such as sm_90, cpu or x86-64-v3; repeat it for more")
    add("--name", help="of the files, the C function and the operator (default: the kernel's)")
    add("--namespace", default="exported", help="the operator's, in torch.ops")
    add("--extra", action="append", default=[], help="a further integer for the caller to pass")
    add("--no-general", action="store_true", help="refuse a call that fails a launch guard")


def run(options: argparse.Namespace) -> int:
    place, _, kernel_name = options.kernel.rpartition(":")
    if not place or (place.endswith(".py") and not os.path.exists(place)):
        return _fail(f"expected FILE:KERNEL with a file that exists, got {options.kernel}")
    scope = _variables(place)
    kernel = scope.get(kernel_name)
    if not isinstance(kernel, KernelInterface):
        known = [name for name, value in scope.items() if isinstance(value, KernelInterface)]
        return _fail(f"{place} has no kernel '{kernel_name}'. It has: {', '.join(known) or 'none'}")
    try:
        exported = export(
            kernel,
            options.folder,
            [_parse_variant(text, kernel, scope) for text in options.variant],
            grid=options.grid,
            target=options.target,
            name=options.name,
            namespace=options.namespace,
            extra=options.extra,
            general=not options.no_general,
        )
    except (OSError, TritonError, TypeError, ValueError) as error:
        return _fail(str(error).removeprefix(at_caller("")))
    print(*map(os.path.relpath, exported.files), sep="\n")
    return 0


def _fail(problem: str) -> int:
    print(f"despina export: {problem}", file=sys.stderr)
    return 2


def _variables(place: str) -> dict[str, Any]:
    """The variables of a script or a module, which may import `triton`. It is not `__main__`."""
    despina.install_as_triton()
    if not os.path.isfile(place):
        sys.path.insert(1, os.getcwd())
        return vars(importlib.import_module(place))
    sys.path.insert(1, os.path.dirname(os.path.realpath(place)))
    sys.argv = [place]
    name = os.path.splitext(os.path.basename(place))[0]
    loader = importlib.machinery.SourceFileLoader(name, place)
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    module.__file__ = place
    sys.modules.setdefault(name, module)
    loader.exec_module(module)
    return vars(module)


def _parse_variant(text: str, kernel: Any, scope: dict[str, Any]) -> dict[str, Any]:
    """A constexpr's value is Python, in the file's scope. Another is a literal, or else a type."""
    constexprs = [each.name for each in innermost(kernel).params if each.is_constexpr]
    variant = {}
    for item in _split(text):
        name, equals, value = (word.strip() for word in item.partition("="))
        if not equals or name in variant:
            raise ValueError(f"a variant is NAME=VALUE, once for each name. Got {item.strip()!r}")
        try:
            variant[name] = eval(value, scope) if name in constexprs else ast.literal_eval(value)
        except (AttributeError, NameError, SyntaxError, ValueError) as error:
            if name in constexprs:
                raise ValueError(f"cannot evaluate {name}={value}: {error}") from error
            variant[name] = value
    return variant


def _split(text: str) -> Iterator[str]:
    """At the commas that are outside brackets."""
    depth = begin = 0
    for at, letter in enumerate(text + ","):
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and (depth == 0 or at == len(text)):
            if text[begin:at].strip():
                yield text[begin:at]
            begin = at + 1
