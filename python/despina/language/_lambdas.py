"""The value of a `lambda` in a kernel."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable
from typing import Any

from despina._base.source import SourceFunction
from despina.language import _semantics
from despina.language._aggregates import Aggregate

_Parameter = inspect.Parameter


class Home:
    """A call or a comprehension, whose variables lambdas read.

    One within an `outer` home has only the `names` that it binds.
    """

    def __init__(self, outer: Home | None = None, names: Iterable[str] = ()) -> None:
        self._outer = outer
        self._names = set(names)
        self._taken: list[tuple[ast.Lambda, str, Any]] = []
        #: What was assigned after a lambda had kept it.
        self.outdated: set[tuple[ast.Lambda, str]] = set()

    def within(self, node: ast.ListComp | ast.GeneratorExp) -> Home:
        targets = (each for clause in node.generators for each in ast.walk(clause.target))
        return Home(self, (each.id for each in targets if isinstance(each, ast.Name)))

    def owner_of(self, name: str) -> Home:
        return self._outer.owner_of(name) if self._outer and name not in self._names else self

    def lend(self, node: ast.Lambda, name: str, value: Any) -> None:
        self._taken.append((node, name, value))

    def close(self, variables: dict[str, Any]) -> None:
        for node, name, value in self._taken:
            if variables.get(name, value) is not value:
                self.outdated.add((node, name))
        self._taken.clear()


class Lambda(Aggregate):
    """Calls are inlined. As an aggregate, it carries its variables through branches and loops.

    While a variable's home lasts, the lambda reads it as it then is, as in Python. Afterwards it
    reads the value that it has kept, which must have been the last.
    """

    __name__ = "<lambda>"

    def __init__(
        self,
        function: SourceFunction,
        node: ast.Lambda,
        home: Home,
        variables: dict[str, Any],
        defaults: tuple[Any, ...],
    ) -> None:
        self.function = function
        self.node = node
        self.home = home
        self.defaults = defaults
        names = self._free_names()
        self.kept = tuple((name, variables[name]) for name in names if name in variables)
        for name in names:
            home.owner_of(name).lend(node, name, variables.get(name))

    def _free_names(self) -> list[str]:
        read = {each.id for each in ast.walk(self.node.body) if isinstance(each, ast.Name)}
        return sorted(read - self._parameter_names())

    def _parameter_names(self) -> set[str]:
        return {each.arg for each in ast.walk(self.node.args) if isinstance(each, ast.arg)}

    def enter(self, active: dict[Home, dict[str, Any]]) -> tuple[Home, dict[str, Any]]:
        """The home of a call, and the variables that it sees, given the homes that still last."""
        variables = dict(self.kept)
        for name in self._free_names():
            owner = self.home.owner_of(name)
            if (self.node, name) in owner.outdated:
                raise ValueError(
                    f"{self} outlives '{name}', which changed after the lambda was made\n"
                    f"help: to keep the value that it had then, write lambda {name}={name}: ..."
                )
            if name in active.get(owner, ()):
                variables[name] = active[owner][name]
        return Home(self.home, self._parameter_names()), variables

    @property
    def signature(self) -> inspect.Signature:
        args = self.node.args
        positional = [_Parameter(each.arg, _Parameter.POSITIONAL_ONLY) for each in args.posonlyargs]
        positional += [_Parameter(each.arg, _Parameter.POSITIONAL_OR_KEYWORD) for each in args.args]
        defaults = iter(self.defaults)
        for index in range(-len(args.defaults), 0):
            positional[index] = positional[index].replace(default=next(defaults))
        rest = [_Parameter(args.vararg.arg, _Parameter.VAR_POSITIONAL)] if args.vararg else []
        for each, written in zip(args.kwonlyargs, args.kw_defaults, strict=True):
            default = _Parameter.empty if written is None else next(defaults)
            rest.append(_Parameter(each.arg, _Parameter.KEYWORD_ONLY, default=default))
        return inspect.Signature(positional + rest)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """For Python code that a kernel hands it to, such as `sorted`."""
        return _semantics.call(self, args, kwargs)

    def __repr__(self) -> str:
        return f"the lambda on line {self.node.lineno}"
