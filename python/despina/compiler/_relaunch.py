"""Checks the arguments of `compiled[grid](...)` against those that the code was made for.

They did not select the kernel, as those of `kernel[grid](...)` do. The launcher checks their
alignment. What it never sees is checked here: the constants, and the types that it is told to use.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from despina.compiler._source import ASTSource, Path
from despina.language import constexpr, dtype
from despina.runtime._messages import at_caller, quote
from despina.runtime._tensors import dtype_text, type_spelling

Arguments = tuple[Any, ...]
_COMPARABLE = (type(None), bool, int, float, str, dtype)


def picker(paths: Sequence[Path]) -> Callable[[Arguments], Arguments]:
    """A function that takes the values at `paths` from a launch's arguments."""
    if len(paths) > 1 and all(len(path) == 1 for path in paths):
        return operator.itemgetter(*(path[0] for path in paths))
    return lambda args: tuple([follow(args, path) for path in paths])


def follow(value: Any, path: Sequence[int]) -> Any:
    for index in path:
        value = value[index]
    return value


class Relaunch:
    def __init__(self, src: ASTSource, name: str, *, checks_all: bool, was_launched: bool) -> None:
        """Without `checks_all`, only the values that were specialised unasked are checked.

        Types count only if a launch chose them: a signature may reinterpret memory on purpose.
        """
        self._src, self._name = src, name
        self._parameters = parameters = src.fn.params
        self._declared = [each.num for each in parameters if each.is_constexpr]
        self._constants = {
            path: _plain(value)
            for path, value in src.constants.items()
            if isinstance(_plain(value), _COMPARABLE)
            # Inductor passes -1 for an argument that is None.
            and (checks_all or (path[0] not in self._declared and value is not None))
        }
        chosen = [
            leaf
            for leaf in (src._leaves() if checks_all and was_launched else ())
            if parameters[leaf.path[0]].annotation in ("", "*k")
        ]
        self._pointers = {leaf.path: leaf.type.lstrip("*k") for leaf in chosen if "*" in leaf.type}
        self._narrow = [leaf.path for leaf in chosen if leaf.type == "i32"]
        self._pick = picker([*self._constants, *self._pointers, *self._narrow])
        self._has_checks = bool(self._constants or self._pointers or self._narrow)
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
        values = iter(self._pick(args))
        for (path, expected), value in zip(self._constants.items(), values, strict=False):
            if value is not expected and not self._will_do(path, expected, _plain(value)):
                raise self._refusal(path, f"the value {expected!r}", value)
        for (path, element), value in zip(self._pointers.items(), values, strict=False):
            given = getattr(value, "dtype", element)  # an integer may stand for an address
            if (element, given) not in self._known_dtypes:
                if type_spelling(given) != element:
                    raise self._refusal(path, f"a tensor of {dtype_text(element)}", value)
                self._known_dtypes.add((element, given))
        for path, value in zip(self._narrow, values, strict=True):
            if type(value) is int and not -(2**31) <= value < 2**31:
                raise self._refusal(path, "an integer of 32 bits", value)

    def _will_do(self, path: Path, expected: object, value: object) -> bool:
        if value is None and path[0] in self._declared:  # a placeholder
            return True
        if hasattr(value, "data_ptr"):
            return False
        return bool(value == expected) or (value != value and expected != expected)

    def _refusal(self, path: Path, expected: str, value: object) -> ValueError:
        name = self._parameters[path[0]].name + "".join(f"[{index}]" for index in path[1:])
        return ValueError(
            at_caller(
                f"argument '{name}' of kernel '{self._name}' was compiled for {expected}, got "
                f"{quote(value)}. Launch the @jit function itself, which compiles what is needed"
            )
        )


def _plain(value: object) -> object:
    return value.value if isinstance(value, constexpr) else value
