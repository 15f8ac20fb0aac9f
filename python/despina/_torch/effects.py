"""Which of a kernel's parameters it reads and writes, by Despina's own analysis."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from despina import _C
from despina.compiler._lowering import lower
from despina.compiler._options import Options
from despina.compiler._source import ASTSource, Path
from despina.compiler.errors import CompileTimeAssertionFailure


class Effects(NamedTuple):
    """The paths of the arguments through which memory may be read, and written."""

    read: set[Path]
    written: set[Path]


def effects_of(variants: Iterable[tuple[ASTSource, Options]], target: _C.Target) -> Effects:
    """What any of a kernel's variants may do. An access with an unknown target touches all."""
    effects = Effects(set(), set())
    failure: CompileTimeAssertionFailure | None = None
    is_known = False
    for source, options in variants:
        try:
            read, written, reads_unknown, writes_unknown = lower(source, options, target).effects
        except CompileTimeAssertionFailure as error:  # an autotuner skips such a variant
            failure = error
            continue
        is_known = True
        leaves = list(source._leaves())
        # The numbers count kernel parameters, and a descriptor makes several.
        owners = [leaf.path for leaf in leaves for _ in leaf.divisors]
        tensors = [leaf.path for leaf in leaves if leaf.type.startswith(("*", "tensordesc"))]
        effects.read.update(tensors if reads_unknown else (owners[number] for number in read))
        effects.written.update(tensors if writes_unknown else (owners[n] for n in written))
    if failure and not is_known:
        raise failure
    return effects
