"""What a variant says of one argument: an example of it, or its type."""

from __future__ import annotations

import enum
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from despina import _C
from despina._compile.parameters import KernelParam
from despina._compile.source import Path, _parse_descriptor, _tuple_like
from despina._device.descriptor import TensorDescriptor
from despina._device.tensors import MockTensor, dtype_text, element_bytes, type_spelling
from despina._export.symbolic import Integer, Unknown
from despina.language import str_to_ty
from despina.language._constexpr import unwrap

_TYPE = re.compile(
    r"(?P<pointer>\*k?)?(?P<element>\w+)(?::(?P<divisor>[1-9]\d*))?(?P<large>:large)?"
)


class Kind(enum.Enum):
    """How the exported function takes an argument."""

    TENSOR = "a tensor"
    DESCRIPTOR = "a tensor descriptor"
    INTEGER = "an integer"
    BOOLEAN = "a bool"
    REAL = "a float"
    NONE = "None"
    FIXED = "a value that exists only at compile time"


class Argument(NamedTuple):
    """One argument that is no tuple. `description` is in the form that the launcher gives."""

    path: Path
    #: Such as "x", or "pair_0" within a tuple.
    name: str
    example: Any
    description: tuple[Any, ...]

    @property
    def spelling(self) -> str:
        return str(self.description[0])

    @property
    def is_constant(self) -> bool:
        return self.spelling == "constexpr"

    @property
    def constant(self) -> Any:
        return unwrap(self.description[1])

    @property
    def element(self) -> str:
        """The type of a scalar, or of a tensor's elements."""
        descriptor = _parse_descriptor(self.spelling)
        return descriptor[0] if descriptor else self.spelling.removeprefix("*k").removeprefix("*")

    @property
    def kind(self) -> Kind:
        if self.is_constant:
            kinds = {type(None): Kind.NONE, bool: Kind.BOOLEAN, int: Kind.INTEGER}
            return kinds.get(type(self.constant), Kind.FIXED)
        if self.spelling.startswith(("*", "tensordesc")):
            return Kind.TENSOR if self.spelling[0] == "*" else Kind.DESCRIPTOR
        if self.spelling == "u1":
            return Kind.BOOLEAN
        return Kind.INTEGER if self.spelling[0] in "iu" else Kind.REAL

    @property
    def field(self) -> str:
        """Where the generated C finds it."""
        return f"in->{field_name(self.name)}"

    def stand_in(self, integer: Callable[[str], Any]) -> Any:
        """What a grid or a condition gets. `integer` makes an integer from its C expression."""
        if self.is_constant:
            return self.constant
        if self.kind in (Kind.INTEGER, Kind.BOOLEAN):
            is_wide = self.spelling == "u64"
            return integer(f"narrow(self, (uint64_t){self.field})" if is_wide else self.field)
        if self.kind is Kind.REAL:
            return Unknown(f"the float '{self.name}'")
        size = element_bytes(self.element)
        what = f"more of the tensor '{self.name}' than its dtype"
        tensor = Unknown(what, dtype=self._dtype(), element_size=lambda: size)
        if not (descriptor := _parse_descriptor(self.spelling)):
            return tensor
        shape, strides = (
            [integer(f"{self.field}->{member}[{axis}]") for axis in range(len(descriptor[1]))]
            for member in ("shape", "strides")
        )
        return Unknown(what, base=tensor, shape=shape, strides=strides, block_shape=descriptor[1])

    def symbol(self) -> Any:
        return self.stand_in(Integer)

    def sample(self) -> Any:
        """Its example, or as much as its type says."""
        if not isinstance(self.example, str):
            return self.example
        what = f"'{self.name}', for which the variant gives a type and no example"
        return self.stand_in(lambda text: Unknown(what))

    def _dtype(self) -> Any:
        holder = self.example.base if isinstance(self.example, TensorDescriptor) else self.example
        name = dtype_text(self.element).removeprefix("torch.")
        usual = getattr(sys.modules.get("torch"), name, None) or str_to_ty(self.element)
        return getattr(holder, "dtype", usual)


def field_name(name: str) -> str:
    """A C identifier that is no keyword and no macro."""
    return "arg_" + re.sub(r"[^\w]", lambda found: f"_{ord(found[0]):x}", name, flags=re.ASCII)


def parse(parameter: KernelParam, value: Any, kernel: str) -> Any:
    """An Argument, or for a tuple a tuple of what its items give."""
    signature = _C.Signature(kernel, [parameter._native()])

    def below(path: Path, name: str, value: Any) -> Any:
        if parameter.is_constexpr:
            return Argument(path, name, value, ("constexpr", value))
        if isinstance(value, tuple | list):
            items = (below((*path, i), f"{name}_{i}", item) for i, item in enumerate(value))
            return _tuple_like(value, items)
        if isinstance(value, str):
            return Argument(path, name, value, _describe_type(parameter, value))
        value = MockTensor.wrap_dtype(value)
        return Argument(path, name, value, signature.describe((value,))[0])

    return below((parameter.num,), parameter.name, value)


def _describe_type(parameter: KernelParam, text: str) -> tuple[Any, ...]:
    descriptor, match = _parse_descriptor(text), _TYPE.fullmatch(text)
    if descriptor and type_spelling(descriptor[0]) == descriptor[0]:
        return text, 1
    element = match and type_spelling(match["element"])
    if not match or not element or (match["large"] and not match["pointer"]):
        raise ValueError(
            f"'{parameter.name}' needs an example, or a type such as '*fp16:16' or 'i32'. "
            f"Got {text!r}"
        )
    pointer = ("*k" if parameter.is_const else match["pointer"]) if match["pointer"] else ""
    spelling, divisor = pointer + element, int(match["divisor"] or 1)
    if parameter.annotation not in ("", pointer, spelling):
        raise ValueError(f"'{parameter.name}' is annotated as {parameter.annotation}, got {text!r}")
    takes_divisor = pointer or (element[0] in "iu" and element != "u1")
    if divisor & (divisor - 1) or divisor > 2**30 or (divisor > 1 and not takes_divisor):
        raise ValueError(
            f"only a pointer or an integer takes a divisor, and only a power of 2: "
            f"'{parameter.name}' is {text!r}"
        )
    return (spelling, divisor, "large") if match["large"] else (spelling, divisor)


def flatten(parsed: Any) -> Iterator[Argument]:
    if isinstance(parsed, Argument):
        yield parsed
    else:
        for item in parsed:
            yield from flatten(item)


def rebuild(parsed: Any, make: Callable[[Argument], Any]) -> Any:
    """The value with the same tuples as `parsed`, and what `make` gives in place of the rest."""
    if isinstance(parsed, Argument):
        return make(parsed)
    return _tuple_like(parsed, (rebuild(item, make) for item in parsed))


def description(parsed: Any) -> Any:
    return parsed.description if isinstance(parsed, Argument) else list(map(description, parsed))
