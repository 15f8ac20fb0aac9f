"""Which of a kernel's parameters it reads and writes, by Despina's own analysis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._base.errors import CompileTimeAssertionFailure
from despina._compile.lowering import lower
from despina._compile.options import Options
from despina._compile.source import ASTSource, Leaf, Path
from despina._torch.redefinition import lost_name
from despina.language._functions import PythonCall

OPAQUE = (
    "goes through a pointer that it loads or computes, so a graph cannot know which tensors it "
    "touches. Launch it outside the graph, or in a torch.library.custom_op that takes those tensors"
)


class Effects(NamedTuple):
    """The paths of the arguments through which memory may be read, and written."""

    read: set[Path]
    written: set[Path]
    #: It goes through a pointer that it loads or computes, so may touch what is no argument.
    is_opaque: bool
    #: A variable that it needs, and that is lost if it is defined again from its source.
    lost_name: str | None = None

    @classmethod
    def of(cls, leaves: Sequence[Leaf], numbered: Sequence[Any]) -> Effects:
        """From the extension's form of them. An access with an unknown target touches all."""
        read, written, reads_unknown, writes_unknown = numbered
        # The numbers count kernel parameters, and a descriptor makes several.
        owners = [leaf.path for leaf in leaves for _ in leaf.divisors]
        tensors = {leaf.path for leaf in leaves if leaf.type.startswith(("*", "tensordesc"))}
        return cls(
            tensors if reads_unknown else {owners[number] for number in read},
            tensors if writes_unknown else {owners[number] for number in written},
            reads_unknown or writes_unknown,
        )


def effects_of(variants: Iterable[tuple[ASTSource, Options]], target: _C.Target) -> Effects:
    """What any of a kernel's variants may do."""
    found: list[Effects] = []
    failures = []
    calls: list[PythonCall] = []
    for source, options in variants:
        try:
            program = lower(source, options, target)
            found.append(Effects.of(list(source._leaves()), program.effects))
            calls += program.calls
        except CompileTimeAssertionFailure as error:  # an autotuner skips such a variant
            failures.append(error)
    if not found:
        raise failures[0]
    return Effects(
        {path for each in found for path in each.read},
        {path for each in found for path in each.written},
        any(each.is_opaque for each in found),
        lost_name(calls),
    )
