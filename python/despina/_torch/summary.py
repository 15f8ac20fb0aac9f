"""Answers `ASTSource.make_ir`, from which PyTorch works out what a kernel writes.

PyTorch walks Triton's IR and traces each store back to a parameter. Despina knows the answer
already, so it presents the shortest function that has the same effects:

    tt.func @axpy(%x, %y, %out) { tt.load %x; tt.load %y; tt.store %out; tt.store %out; tt.return }

A store comes twice because later releases of PyTorch rewrite the source of a kernel with only one.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from despina import _C
from despina._compile.options import Options, parse_options
from despina._compile.source import ASTSource, _parse_descriptor
from despina._launch.autotuner import Autotuner
from despina._torch.effects import effects_of


class _Node:
    """A value or a region, of which PyTorch asks only the identity."""

    def id(self) -> int:
        return id(self)


class _Block(_Node):
    def __init__(self, arguments: Sequence[_Node]) -> None:
        self._arguments = arguments
        self._region = _Node()

    def get_num_arguments(self) -> int:
        return len(self._arguments)

    def get_argument(self, index: int) -> _Node:
        return self._arguments[index]

    def get_parent(self) -> _Node:
        return self._region


class _Operation:
    def __init__(
        self,
        name: str,
        block: _Block | None,
        operands: Sequence[_Node] = (),
        regions: Sequence[_Node] = (),
        symbol: str = "",
    ) -> None:
        self._name = name
        self._block = block
        self._operands = operands
        self._regions = regions
        self._symbol = symbol

    def get_name(self) -> str:
        return self._name

    def get_block(self) -> _Block | None:
        return self._block

    def get_num_operands(self) -> int:
        return len(self._operands)

    def get_operand(self, index: int) -> _Node:
        return self._operands[index]

    def get_num_results(self) -> int:
        return 0

    def get_num_regions(self) -> int:
        return len(self._regions)

    def get_region(self, index: int) -> _Node:
        return self._regions[index]

    def get_str_attr(self, name: str) -> str | None:
        return self._symbol if name == "sym_name" else None


class Summary:
    """The module that `make_ir` returns."""

    def __init__(self, source: ASTSource, target: _C.Target) -> None:
        self.effects = effects = effects_of(_variants(source), target)
        slots = {index: [_Node() for _ in range(count)] for index, count in _slot_counts(source)}
        body = _Block([slot for group in slots.values() for slot in group])

        def accesses(name: str, paths: set[tuple[int, ...]]) -> list[_Operation]:
            return [_Operation(name, body, slots[n][:1]) for n in slots if (n,) in paths]

        self._operations = [
            *accesses("tt.load", effects.read),
            *accesses("tt.store", effects.written) * 2,
            _Operation("tt.return", body),
            _Operation("tt.func", None, regions=[body.get_parent()], symbol=source.name),
        ]

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[Any], object]) -> None:
        for operation in self._operations:
            visit(operation)


def _slot_counts(source: ASTSource) -> Iterator[tuple[int, int]]:
    """The number of each parameter that PyTorch counts, and how many arguments Triton gives it."""
    for index, name in enumerate(source.fn.arg_names):
        if (index,) not in source.constants:
            descriptor = _parse_descriptor(str(source.signature[name]))
            yield index, 1 + 2 * len(descriptor[1]) if descriptor else 1


def _variants(source: ASTSource) -> Iterator[tuple[ASTSource, Options]]:
    """The kernel under each config that may run.

    PyTorch lists every scalar as a constant, with 2 in the place of a symbolic size, so only those
    that the signature calls constexpr keep their values.
    """
    names = source.fn.arg_names
    given = {names[path[0]]: value for path, value in source.constants.items() if len(path) == 1}
    for keywords in _configs(source, given) or [{}]:
        values = given | keywords
        constants = {
            path: value
            for index, name in enumerate(names)
            if name in values
            for path, value in _constants((index,), source.signature[name], values[name])
        }
        variant = ASTSource(source.fn, source.signature, constants)
        yield variant, parse_options(values, source.name, source.fn.debug)


def _constants(
    path: tuple[int, ...], spelling: Any, value: Any
) -> Iterator[tuple[tuple[int, ...], Any]]:
    if spelling == "constexpr":
        yield path, value
    elif isinstance(spelling, tuple):
        for index, parts in enumerate(zip(spelling, value, strict=True)):
            yield from _constants((*path, index), *parts)


def _configs(source: ASTSource, given: dict[str, Any]) -> list[dict[str, Any]]:
    """The keywords of every config of the autotuner that `source` came from, if there is one.

    PyTorch asks about the first config alone, though another may write another tensor. It does not
    say which autotuner it means, but keeps a table of all those that it has traced.
    """
    tracing = sys.modules.get("torch._higher_order_ops.triton_kernel_wrap")
    traced = list(tracing.kernel_side_table.id_to_kernel.values()) if tracing else []
    found: list[dict[str, Any]] = []
    for tuner in traced:
        if not isinstance(tuner, Autotuner) or tuner.fn is not source.fn:
            continue
        first = tuner.configs[0].kwargs
        if first and any(given[name] != first[name] for name in first.keys() & given.keys()):
            continue
        # What only the first config sets has its default under the others.
        defaults = {
            p.name: p.default for p in source.fn.params if p.has_default and p.name in first
        }
        for config in tuner.configs:
            # No kernel can read the number of stages, unless it is also a parameter.
            keywords = {**defaults, **config.kwargs, "num_warps": config.num_warps}
            if keywords not in found:
                found.append(keywords)
    return found
