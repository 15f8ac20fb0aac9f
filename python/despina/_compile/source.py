"""A kernel with the types, constants and alignments of its arguments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from despina import _C
from despina._base import ports
from despina._compile.function import KernelFunction
from despina.language import str_to_ty

#: A parameter's number, then an index for each tuple on the way to one of its values.
Path = tuple[int, ...]

_DIVISIBILITY = "tt.divisibility"
_DESCRIPTOR_DIVISIBILITY = "despina.descriptor_divisibility"
_PADDING = "despina.padding"
_ROUNDING = "despina.round_f32_to_tf32"
#: Any of the kernel's tensors may be large; or this one is, and those without the mark are not.
_ANY_LARGE, _LARGE = "despina.large", "despina.this_large"


class Leaf(NamedTuple):
    """One value that is known only at launch, and a divisor for each kernel parameter it makes."""

    path: Path
    type: str
    divisors: list[int]


class ASTSource:
    """What `compile` compiles.

    `signature` gives each parameter's type, such as "*fp16", "i32", "constexpr",
    "tensordesc<fp16[64, 64]>" or a tuple of those. `constexprs` gives values, by name or by path.
    `attrs` maps a path to promises, such as `[["tt.divisibility", 16]]`. With
    `["despina.large", True]` on any pointer, every tensor may have over 2**31 elements.
    """

    def __init__(
        self,
        fn: KernelFunction,
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Path, Sequence[Sequence[Any]]] | None = None,
    ) -> None:
        self.fn = fn
        self.name = fn.__name__
        self.signature = dict(signature)
        self.attrs = dict(attrs or {})
        for name in (*self.signature, *(constexprs or ())):
            if not isinstance(name, tuple) and name not in fn.arg_names:
                raise TypeError(f"kernel '{self.name}' has no parameter {name!r}")
        self.constants: dict[Path, Any] = {
            key if isinstance(key, tuple) else (fn.arg_names.index(key),): value
            for key, value in (constexprs or {}).items()
        }

    def make_ir(
        self, target: Any, options: object, codegen_fns: object, module_map: object, context: object
    ) -> Any:
        """For PyTorch: a summary, in the shape of Triton's IR, of what is read and written."""
        return ports.summarize(self, target)

    @classmethod
    def _from_call(
        cls, fn: KernelFunction, named: Mapping[str, Any], descriptions: Sequence[Any]
    ) -> ASTSource:
        """The source that the launcher's descriptions of a call's arguments ask for."""
        source = cls(fn, {})
        for index, (name, description) in enumerate(zip(fn.arg_names, descriptions, strict=True)):
            source.signature[name] = source._record((index,), named[name], description)
        return source

    def _record(self, path: Path, value: Any, description: Any) -> Any:
        if isinstance(description, list):
            pairs = enumerate(zip(value, description, strict=True))
            return _tuple_like(value, (self._record((*path, i), *pair) for i, pair in pairs))
        spelling, detail, *is_large = description
        if spelling == "constexpr":
            self.constants[path] = detail
        elif isinstance(detail, tuple):
            padding = "nan" if detail[1] else "zero"
            self.attrs[path] = [[_DESCRIPTOR_DIVISIBILITY, detail[0]], [_PADDING, padding]]
            if detail[2]:
                self.attrs[path] = [*self.attrs[path], [_ROUNDING, True]]
        elif detail > 1:
            self.attrs[path] = [[_DIVISIBILITY, detail]]
        if is_large:
            self.attrs[path] = [*self.attrs.get(path, ()), [_LARGE, True]]
        return spelling

    def _has_large_tensor(self) -> bool:
        marks = (_ANY_LARGE, _LARGE)
        return any(self._attribute(path, mark, False) for path in self.attrs for mark in marks)

    def _large_parameters(self) -> list[int]:
        """The numbers of the kernel parameters into whose tensors offsets may pass 2**31."""
        if not self._has_large_tensor():
            return []
        owners = [leaf.path for leaf in self._leaves() for _ in leaf.divisors]
        marked = [n for n, path in enumerate(owners) if self._attribute(path, _LARGE, False)]
        return marked or list(range(len(owners)))

    def _widened(self, parameters: Iterable[int] | None = None) -> ASTSource:
        """The source for a launch in which those kernel parameters, or all, have large tensors."""
        owners = [leaf.path for leaf in self._leaves() for _ in leaf.divisors]
        attrs = dict(self.attrs)
        parameters = range(len(owners)) if parameters is None else parameters
        for number in {*parameters, *self._large_parameters()}:
            attrs[owners[number]] = [*attrs.get(owners[number], ()), [_LARGE, True]]
        return ASTSource(self.fn, self.signature, self.constants, attrs)

    def _compiled_name(self) -> str:
        """What profilers show: the function's name, unless `@jit` was given a `repr`."""
        names = self.fn.arg_names
        constants = {
            names[path[0]] if len(path) == 1 else path: value
            for path, value in self.constants.items()
        }
        return self.fn.repr(SimpleNamespace(signature=self.signature, constants=constants))

    def _frontend_arguments(self) -> list[Any]:
        return [
            self._frontend_argument((index,), self.signature.get(name, "constexpr"))
            for index, name in enumerate(self.fn.arg_names)
        ]

    def _frontend_argument(self, path: Path, spelling: Any) -> Any:
        if path in self.constants:
            return self.constants[path]
        if isinstance(spelling, tuple):
            entries = (self._frontend_argument((*path, i), part) for i, part in enumerate(spelling))
            return _tuple_like(spelling, entries)
        if spelling == "constexpr":
            parameter = self.fn.params[path[0]]
            if len(path) == 1 and parameter.has_default:
                return parameter.default
            raise TypeError(
                f"parameter '{parameter.name}' of kernel '{self.name}' needs a type in the "
                "signature or a value in the constexprs"
            )
        divisors = self._divisors(path, spelling)
        if descriptor := _parse_descriptor(spelling):
            pads_with_nan = self._attribute(path, _PADDING, "zero") == "nan"
            rounds = self._attribute(path, _ROUNDING, False)
            layout = spelling[spelling.index("]") + 1 : -1].lstrip(", ")
            return _C.DescriptorArgument(*descriptor, divisors, pads_with_nan, rounds, layout)
        return _C.RuntimeArgument(spelling, divisors[0])

    def _leaves(self) -> Iterator[Leaf]:
        def below(path: Path, spelling: Any) -> Iterator[Leaf]:
            if path in self.constants or spelling == "constexpr":
                return
            if not isinstance(spelling, tuple):
                yield Leaf(path, spelling, self._divisors(path, spelling))
                return
            for index, part in enumerate(spelling):
                yield from below((*path, index), part)

        for index, name in enumerate(self.fn.arg_names):
            yield from below((index,), self.signature.get(name, "constexpr"))

    def _divisors(self, path: Path, spelling: str) -> list[int]:
        descriptor = _parse_descriptor(spelling)
        if not descriptor:
            return [self._attribute(path, _DIVISIBILITY, 1)]
        element, block = descriptor
        # Every descriptor's base and outer strides are multiples of 16 bytes.
        outer_strides = [16 // str_to_ty(element).itemsize] * (len(block) - 1)
        usual = [16, *[1] * len(block), *outer_strides]
        return list(self._attribute(path, _DESCRIPTOR_DIVISIBILITY, usual))

    def _attribute(self, path: Path, name: str, default: Any) -> Any:
        return next((pair[1] for pair in self.attrs.get(path, ()) if pair[0] == name), default)


def _tuple_like(model: Any, items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of `items`, with the field names of `model` if it has any."""
    result: tuple[Any, ...] = type(model)(*items) if hasattr(model, "_fields") else tuple(items)
    return result


def _parse_descriptor(spelling: str) -> tuple[str, list[int]] | None:
    if not spelling.startswith("tensordesc"):
        return None
    match = re.fullmatch(r"tensordesc<(\w+)\[([-\d, ]+)\](?:,.+)?>", spelling)
    if not match:
        raise ValueError(f"a descriptor's type looks like tensordesc<fp16[64, 64]>, got {spelling}")
    return match[1], [int(extent) for extent in match[2].split(",")]
