"""The value of a `lambda` in a kernel."""

from __future__ import annotations

import ast
import inspect
from typing import Any

from despina._source import SourceFunction
from despina.language import _semantics
from despina.language._aggregates import Aggregate

_Parameter = inspect.Parameter


class Lambda(Aggregate):
    """Calls are inlined. As an aggregate, it carries its variables through branches and loops.

    `home` identifies the call of `function` that made it. While that call lasts, the lambda reads
    its variables as they then are, as in Python. Afterwards it reads those that it has kept.
    """

    __name__ = "<lambda>"

    def __init__(
        self,
        function: SourceFunction,
        node: ast.Lambda,
        home: object,
        variables: dict[str, Any],
        defaults: tuple[Any, ...],
    ) -> None:
        read = {each.id for each in ast.walk(node.body) if isinstance(each, ast.Name)}
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        self.function = function
        self.node = node
        self.home = home
        self.kept = tuple(
            (name, variables[name]) for name in sorted(read - own) if name in variables
        )
        self.defaults = defaults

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
