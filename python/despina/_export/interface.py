"""The parameters of the exported function, which all of its variants share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from despina._compile.source import Path
from despina._export.arguments import Argument, Kind, field_name
from despina._export.variant import Variant


class Parameter(NamedTuple):
    name: str
    kind: Kind
    #: Whether a variant takes None for it.
    is_optional: bool = False
    #: None if the kernel does not see it.
    path: Path | None = None

    @property
    def field(self) -> str:
        return field_name(self.name)


def parameters_of(variants: Sequence[Variant], extra: Sequence[str]) -> list[Parameter]:
    """The kernel's own in their order, and then the extra ones."""
    paths = [[each.path for each in variant.inputs] for variant in variants]
    if any(other != paths[0] for other in paths):
        raise ValueError("all variants must give tuples of the same lengths")
    merged = [_merge(alike) for alike in zip(*(each.inputs for each in variants), strict=True)]
    found = [parameter for parameter in merged if parameter]
    for name in extra:
        if name not in variants[0].function.arg_names:
            found.append(Parameter(name, Kind.INTEGER))
        elif not any(parameter.name == name for parameter in found):
            raise ValueError(f"'{name}' must be an integer or a bool to be an extra parameter")
    fields = [parameter.field for parameter in found]
    if repeated := [each.name for each in found if fields.count(each.field) > 1]:
        raise ValueError(f"two parameters would be named '{repeated[0]}'")
    return found


def _merge(alike: Sequence[Argument]) -> Parameter | None:
    """None if there is nothing for the caller to pass."""
    name, kinds = alike[0].name, {each.kind for each in alike}
    if kinds <= {Kind.NONE, Kind.FIXED}:
        return None
    others = kinds - {Kind.NONE}
    if len(kinds) > 1 and others not in ({Kind.TENSOR}, {Kind.DESCRIPTOR}):
        first, second, *_ = sorted(kind.value for kind in kinds)
        raise ValueError(f"'{name}' is {first} in one variant, and {second} in another")
    return Parameter(name, others.pop(), Kind.NONE in kinds, alike[0].path)


def require_reachable(variants: Sequence[Variant], parameters: Sequence[Parameter]) -> None:
    """A variant behind one that takes all of its calls was meant to be chosen in some other way."""
    kinds = {parameter.name: parameter.kind for parameter in parameters}
    demands = [{check.condition for check in variant.checks(kinds)} for variant in variants]
    for later, conditions in enumerate(demands):
        for earlier in range(later):
            if demands[earlier] <= conditions:
                raise ValueError(
                    f"variant {later} would never run, because variant {earlier} fits every call "
                    "that it does. Put it first, tell them apart with 'when', or name the "
                    "constexpr in which they differ in `extra`"
                )
