"""Looks dotted names up in whatever `import triton` gives.

It imports nothing of Despina's, since it also runs as a script, to ask the installed Triton.
"""

from __future__ import annotations

import importlib
import itertools
import sys
from pathlib import Path
from types import ModuleType


def look_up(name: str) -> list[object]:
    """The value of each prefix of `name`, as far as there is one."""
    parts = name.split(".")
    values: list[object] = [importlib.import_module(parts[0])]
    for count, part in enumerate(parts[1:], 2):
        try:
            values.append(_member(values[-1], part, ".".join(parts[:count])))
        except (AttributeError, ImportError):
            break
        except Exception:  # it is there, but needs something that this machine lacks, such as a GPU
            rest = itertools.takewhile(_is_mentioned, parts[count:])
            return [*values, None, *(None for _ in rest)]
    return values


def _is_mentioned(word: str) -> bool:
    package = Path(*importlib.import_module("triton.runtime").__path__).parent
    return any(word.encode() in file.read_bytes() for file in package.rglob("*.py"))


def _member(owner: object, part: str, name: str) -> object:
    try:
        return getattr(owner, part)
    except AttributeError:
        # An object may hide the module of its own name, as `runtime.driver` does.
        module = (
            owner if isinstance(owner, ModuleType) else sys.modules.get(name.rpartition(".")[0])
        )
        if module is None:
            raise
        return getattr(module, part) if hasattr(module, part) else importlib.import_module(name)


if __name__ == "__main__":
    for each in sys.stdin.read().split():
        if len(look_up(each)) <= each.count("."):
            print(each)
