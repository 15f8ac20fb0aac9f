"""Checks the arguments of `compiled[grid](...)` against those that the code was made for.

They did not select the kernel, as those of `kernel[grid](...)` do. The launcher checks their
alignment. What it never sees is checked here: the constants, and the types that it is told to use.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from despina._base.messages import at_caller, quote
from despina._compile.constants import key_of
from despina._compile.source import ASTSource, Path
from despina._device.tensors import dtype_text, type_spelling
from despina.language import constexpr, dtype

Arguments = tuple[Any, ...]
_COMPARABLE = (bool, int, float, str, dtype)
#: The range of integers that a scalar of each type holds exactly, and how to say so.
_INTEGERS = {
    "u1": (0, 2, "a bool"),
    "i32": (-(2**31), 2**31, "an integer of 32 bits"),
    "i64": (-(2**63), 2**63, "a signed integer of 64 bits"),
    "u64": (0, 2**64, "an unsigned integer"),
    "fp32": (-(2**24), 2**24 + 1, "a float"),
}


def picker(paths: Sequence[Path]) -> Callable[[Arguments], Arguments]:
    """A function that takes the values at `paths` from a launch's arguments."""
    if len(paths) > 1 and all(len(path) == 1 for path in paths):
        return operator.itemgetter(*(path[0] for path in paths))
    return lambda args: tuple([follow(args, path) for path in paths])


def follow(value: Any, path: Sequence[int]) -> Any:
    for index in path:
        value = value[index]
    return value


class Snapshot:
    """The constants that could change, such as lists, as they were when a kernel was compiled."""

    def __init__(self, constants: Mapping[Path, Any]) -> None:
        self._constants = constants
        self.keys = {
            path: key_of(_number(value))
            for path, value in constants.items()
            if not isinstance(_plain(value), _COMPARABLE) and value is not None
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._constants,)  # a key is valid only in one process


class Relaunch:
    def __init__(
        self, src: ASTSource, name: str, then: Snapshot, *, checks_all: bool, was_launched: bool
    ) -> None:
        """Without `checks_all`, only the values that were specialised unasked are checked.

        Types count only if a launch chose them: a signature may reinterpret memory on purpose.
        """
        self._src, self._name = src, name
        self._parameters = parameters = src.fn.params
        self._declared = [each.num for each in parameters if each.is_constexpr]
        self._constants = {
            path: _plain(value)
            for path, value in src.constants.items()
            if checks_all
            # Inductor passes placeholders for constexprs, and -1 for an argument that is None.
            or (path[0] not in self._declared and isinstance(_plain(value), _COMPARABLE))
        }
        self._keys = {
            path: then.keys.get(path) or key_of(_number(value))
            for path, value in self._constants.items()
        }
        #: Of all the constants of the latest launch that was accepted.
        self._accepted: object = None
        chosen = [
            leaf
            for leaf in (src._leaves() if checks_all and was_launched else ())
            if parameters[leaf.path[0]].annotation in ("", "*k")
        ]
        self._pointers = [
            (leaf.path[0], leaf.path, leaf.type.lstrip("*k")) for leaf in chosen if "*" in leaf.type
        ]
        self._scalars = [
            (leaf.path[0], leaf.path, *_INTEGERS[leaf.type])
            for leaf in chosen
            if leaf.type in _INTEGERS
        ]
        self._pick_constants = picker(list(self._constants))
        self._has_checks = bool(self._constants or self._pointers or self._scalars)
        self._known_dtypes: set[tuple[str, object]] = set()

    def arguments(self, args: Arguments) -> Arguments:
        """One value for each parameter. `args` may leave out all the `tl.constexpr` ones."""
        if len(args) != len(self._parameters):
            args = self._with_constexprs(args)
        if self._has_checks:
            self._check(args)
        return args

    def _with_constexprs(self, args: Arguments) -> Arguments:
        count = len(self._parameters)
        if len(args) != count - len(self._declared):
            raise TypeError(
                at_caller(
                    f"compiled kernel '{self._name}' takes {count} arguments, or "
                    f"{count - len(self._declared)} without its constexprs, got {len(args)}"
                )
            )
        complete = list(args)
        for number in self._declared:
            complete.insert(number, self._src.constants.get((number,)))
        return tuple(complete)

    def _check(self, args: Arguments) -> None:
        if self._constants and (key := key_of(self._pick_constants(args))) != self._accepted:
            for path, constant in self._constants.items():
                if not self._will_do(path, constant, follow(args, path)):
                    raise self._refusal(path, self._describe(path), follow(args, path))
            self._accepted = key
        for number, path, element in self._pointers:
            value = args[number] if len(path) == 1 else follow(args, path)
            given = getattr(value, "dtype", element)  # an integer may stand for an address
            if (element, given) not in self._known_dtypes:
                if type_spelling(given) != element:
                    raise self._refusal(path, f"a tensor of {dtype_text(element)}", value)
                self._known_dtypes.add((element, given))
        for number, path, least, end, expected in self._scalars:
            value = args[number] if len(path) == 1 else follow(args, path)
            plain = value if type(value) is int or type(value) is float else _number(value)
            if type(plain) is int and not least <= plain < end:
                raise self._refusal(path, expected, value)

    def _will_do(self, path: Path, expected: object, value: object) -> bool:
        """Whether `value` gives the same code, though it may be a scalar of NumPy's."""
        expected, value = _number(expected), _number(value)
        if path[0] not in self._declared and isinstance(value, int | float):  # a specialised 1
            return isinstance(expected, int | float) and value == expected
        return key_of(value) == self._keys[path]

    def _describe(self, path: Path) -> str:
        constant = self._constants[path]
        has_changed = key_of(_number(constant)) != self._keys[path]
        return (
            "a value that has since been changed" if has_changed else f"the value {quote(constant)}"
        )

    def _refusal(self, path: Path, expected: str, value: object) -> ValueError:
        name = self._parameters[path[0]].name + "".join(f"[{index}]" for index in path[1:])
        return ValueError(
            at_caller(
                f"argument '{name}' of kernel '{self._name}' was compiled for {expected}, got "
                f"{quote(value)}. Launch the @jit function itself, which compiles what is needed"
            )
        )


def _number(value: object) -> object:
    """Python's own number for another library's. Anything else stays as it is."""
    value = _plain(value)
    if isinstance(value, int | float) or not isinstance(value, numbers.Real):
        return value
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _plain(value: object) -> object:
    return value.value if isinstance(value, constexpr) else value
