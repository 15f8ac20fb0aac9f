"""The C that checks an argument against a variant, and passes it to the kernel.

Each function takes `value`, the C expression that gives the argument.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from despina._base.scalars import SCALARS
from despina._device.tensors import dtype_text, element_bytes
from despina._export.arguments import Argument, Kind
from despina._export.symbolic import literal

#: From this many elements on, a launch takes code that computes addresses in 64 bits.
_LARGE_ELEMENTS = 2**31 - 2**20


class Check(NamedTuple):
    """A condition in C, and what to say if it is false."""

    condition: str
    complaint: str


def checks(argument: Argument, divisors: list[int], value: str) -> Iterator[Check]:
    """All that the compiler assumed of it. `divisors` has an entry for each kernel parameter."""
    name, kind = f"'{argument.name}'", argument.kind
    if kind is Kind.TENSOR:
        yield from _tensor_checks(name, argument.element, divisors[0], value)
    elif kind is Kind.DESCRIPTOR:
        yield from _descriptor_checks(name, argument.element, divisors, value)
    elif argument.is_constant and kind in (Kind.INTEGER, Kind.BOOLEAN):
        constant = argument.constant
        yield Check(f"{value} == {literal(constant)}", f"{name} must be {constant}")
    elif kind is Kind.INTEGER:
        bits = int(argument.spelling[1:])
        low = -(2 ** (bits - 1)) if argument.spelling[0] == "i" else 0
        if bits < 64:
            yield _range_check(name, low, low + 2**bits - 1, value)
        yield from _divisor_checks(name, divisors[0], value)


def _large_bytes(argument: Argument) -> int:
    return _LARGE_ELEMENTS * element_bytes(argument.element)


def size_check(argument: Argument) -> Check:
    """For a tensor of a variant whose addresses may be computed in 32 bits."""
    complaint = f"'{argument.name}' must span fewer than {_LARGE_ELEMENTS} elements"
    return Check(f"{argument.field}.bytes < {_large_bytes(argument)}", complaint)


def none_check(argument: Argument, otherwise: Kind) -> Check:
    """For an argument that is None in this variant, and of the kind `otherwise` in another."""
    value = argument.field
    condition = f"{value}.dtype == DESPINA_NONE"
    if otherwise is Kind.DESCRIPTOR:
        condition = f"!{value} || {value}->base.dtype == DESPINA_NONE"
    return Check(condition, f"'{argument.name}' must be None")


def statements(argument: Argument, divisors: list[int], value: str) -> list[str]:
    """One for each kernel parameter that it makes."""
    if argument.kind is Kind.TENSOR:
        return [f"pass_tensor(self, {value}, {_large_bytes(argument)})"]
    if argument.kind is Kind.DESCRIPTOR:
        rank = len(divisors) // 2
        sizes = [f"shape[{axis}]" for axis in range(rank)]
        sizes += [f"strides[{axis}]" for axis in range(rank - 1)]
        passes = [f"pass_bits(self, {value}->{size})" for size in sizes]
        return [f"pass_tensor(self, {value}->base, UINT64_MAX)", *passes]
    if argument.kind is Kind.REAL:
        scalar = SCALARS.get(argument.spelling)
        if not scalar or scalar.bits < 16:
            raise ValueError(f"'{argument.name}' cannot be a scalar of type {argument.spelling}")
        return [f"pass_real(self, {value}, {scalar.exponent_bits}, {scalar.fraction_bits})"]
    cast = "bool" if argument.kind is Kind.BOOLEAN else f"int{argument.spelling[1:]}_t"
    return [f"pass_bits(self, ({cast}){value})"]


def _range_check(name: str, low: int, high: int, value: str) -> Check:
    return Check(f"{value} >= {low} && {value} <= {high}", f"{name} must be from {low} to {high}")


def _divisor_checks(name: str, divisor: int, value: str) -> Iterator[Check]:
    if divisor > 1:
        yield Check(f"{value} % {divisor} == 0", f"{name} must be a multiple of {divisor}")


def _tensor_checks(name: str, element: str, divisor: int, value: str) -> Iterator[Check]:
    dtype = dtype_text(element).removeprefix("torch.")
    yield Check(f"{value}.dtype == DESPINA_{dtype.upper()}", f"{name} must be a tensor of {dtype}")
    for alignment in sorted({element_bytes(element), divisor} - {1}, reverse=True):
        condition = f"(uintptr_t){value}.data % {alignment} == 0"
        yield Check(condition, f"{name} must be aligned to {alignment} bytes")


def _descriptor_checks(name: str, element: str, divisors: list[int], value: str) -> Iterator[Check]:
    rank = len(divisors) // 2
    yield Check(f"{value} != NULL", f"{name} must be a tensor descriptor")
    yield from _tensor_checks(name, element, divisors[0], f"{value}->base")
    yield Check(f"{value}->rank == {rank}", f"{name} must have {rank} axes")
    yield Check(f"{value}->strides[{rank - 1}] == 1", f"the last stride of {name} must be 1")
    for axis in range(rank):
        label, extent = f"extent {axis} of {name}", f"{value}->shape[{axis}]"
        yield _range_check(label, 0, 2**31 - 1, extent)
        yield from _divisor_checks(label, divisors[1 + axis], extent)
    for axis, divisor in enumerate(divisors[1 + rank :]):
        yield from _divisor_checks(f"stride {axis} of {name}", divisor, f"{value}->strides[{axis}]")
