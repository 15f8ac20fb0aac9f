"""The names that a piece of Python mentions, from its bytecode."""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

#: From 3.11 on, the lowest bit of LOAD_GLOBAL's argument is a flag.
_GLOBAL_SHIFT = int(sys.version_info >= (3, 11))


class Mentions(NamedTuple):
    globals: list[str]
    imports: list[str]
    #: Attributes, and the two kinds above.
    names: frozenset[str]
    #: Literals from which the name of an attribute could be made.
    words: frozenset[str]


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    """Those of `code`, and of the functions and comprehensions in it."""
    parts = list(with_nested(code))
    loaded = {name for part in parts for name in _operands(part, "LOAD_GLOBAL", _GLOBAL_SHIFT)}
    loaded.update(name for part in parts for name in _operands(part, "LOAD_NAME"))
    literals = [constant for part in parts for constant in part.co_consts]
    literals += [each for group in literals if type(group) in (tuple, frozenset) for each in group]
    return Mentions(
        sorted(filter(str.isidentifier, loaded)),  # pytest adds others, to rewrite an `assert`
        sorted({name for part in parts for name in _operands(part, "IMPORT_NAME")}),
        frozenset(name for part in parts for name in part.co_names),
        frozenset(each for each in literals if isinstance(each, str) and each.isidentifier()),
    )


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def _operands(code: CodeType, instruction: str, shift: int = 0) -> Iterator[str]:
    """`dis.get_instructions` would take longer than recalling a kernel from the cache does."""
    opcodes, arguments = code.co_code[::2], code.co_code[1::2]
    wanted, at = dis.opmap[instruction], -1
    while (at := opcodes.find(wanted, at + 1)) >= 0:
        high = arguments[at - 1] if opcodes[at - 1] == dis.EXTENDED_ARG else 0
        yield code.co_names[(high << 8 | arguments[at]) >> shift]
