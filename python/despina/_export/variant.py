"""One specialisation of a kernel, with the conditions under which a call may use it.

The launcher stands in for `@autotune` and `@heuristics` too. A config is fixed at the export. A
heuristic is compiled into a condition: it must give, for the call, what the variant was built for.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from despina._compile.options import parse_options, require_known
from despina._compile.source import ASTSource
from despina._export import arguments, binding, captures, symbolic
from despina._export.arguments import Argument, Kind
from despina._export.binding import Check
from despina._launch.autotuner import Autotuner
from despina._launch.config import Config
from despina._launch.function import innermost
from despina._launch.heuristics import Heuristics
from despina.language._constexpr import unwrap
from despina.language._functions import cdiv, next_power_of_2

#: A function of a dictionary of the arguments, a Python expression over their names, or a value.
Rule = Any

_CONDITION = "when"


class Variant:
    def __init__(self, kernel: Any, given: Mapping[str, Any], grid: Rule, extra: Sequence[str]):
        self.function = function = innermost(kernel)
        self._values = dict(given)
        self._extra = [name for name in extra if name not in function.arg_names]
        #: For each parameter that a decorator sets, the C for its value if that is a number.
        self._supplied: dict[str, str] = {}
        self._conditions: list[Check] = []
        self._rules: dict[str, Rule] = {"the grid": grid}
        is_parameter = _CONDITION in function.arg_names
        condition = None if is_parameter else self._values.pop(_CONDITION, None)
        require_known(self._values, function.__name__, function.arg_names)

        while kernel is not function:
            self._apply(kernel)
            kernel = kernel.fn
        parsed = self._parse()
        if missing := [name for name in function.arg_names if name not in parsed]:
            raise TypeError(f"it says nothing of {', '.join(map(repr, missing))}")
        descriptions = [arguments.description(each) for each in parsed.values()]
        self.source = ASTSource._from_call(function, parsed, descriptions)
        if self.source._has_large_tensor():  # the launcher then lets any of them be large
            self.source = self.source._widened()
        self.options = parse_options(self._values, function.__name__, function.debug)
        self.arguments = [each for tree in parsed.values() for each in arguments.flatten(tree)]
        #: Those that the exported function's caller passes.
        self.inputs = [each for each in self.arguments if self._is_input(each, extra)]

        if condition is not None:
            self._rules[f"the condition '{_CONDITION}'"] = condition
            with _explaining(f"the condition '{_CONDITION}'"):
                holds = symbolic.trace(lambda: bool(_evaluate(condition, self._symbols())))
            text = f": {condition}" if isinstance(condition, str) else ""
            self._conditions.append(Check(holds, f"its condition must hold{text}"))
        with _explaining("the grid"):
            self.grid = [self._trace_extent(grid, axis) for axis in range(3)]
        for what, rule in self._rules.items():
            with _explaining(what):
                self._conditions += captures.checks(what, rule, self.arguments, self.inputs)

    def checks(self, kinds: Mapping[str, Kind]) -> list[Check]:
        """`kinds` says how the exported function takes each of its parameters."""
        divisors = {leaf.path: leaf.divisors for leaf in self.source._leaves()}
        found: list[Check] = []
        for each in self.arguments:
            is_input = each.name in kinds and any(each is other for other in self.inputs)
            if is_input and each.kind is Kind.NONE:
                found.append(binding.none_check(each, kinds[each.name]))
            elif is_input or each.path in divisors:
                found += binding.checks(each, divisors.get(each.path, []), self._value(each))
            if each.kind is Kind.TENSOR and not self.source._has_large_tensor():
                found.append(binding.size_check(each))
        return [check for check in (*found, *self._conditions) if check.condition != "1"]

    def statements(self) -> list[tuple[Argument, str]]:
        """For each of the kernel's parameters, its argument and the C that passes it."""
        by_path = {each.path: each for each in self.arguments}
        return [
            (each, statement)
            for leaf in self.source._leaves()
            for each in [by_path[leaf.path]]
            for statement in binding.statements(each, leaf.divisors, self._value(each))
        ]

    def summary(self) -> str:
        def spell(each: Argument) -> str:
            if each.is_constant:
                return str(getattr(each.constant, "__name__", each.constant))
            details = [word for word in each.description if word != 1 and type(word) is not tuple]
            return ":".join(map(str, details))

        words = [f"{each.name}={spell(each)}" for each in self.arguments]
        words += [f"num_warps={self.options.num_warps}", f"num_stages={self.options.num_stages}"]
        return ", ".join(words)

    def _value(self, argument: Argument) -> str:
        return self._supplied.get(argument.name) or argument.field

    def _is_input(self, argument: Argument, extra: Sequence[str]) -> bool:
        parameter = self.function.params[argument.path[0]]
        is_fixed = parameter.is_constexpr or parameter.name in self._supplied
        return parameter.name in extra if is_fixed else True

    def _parse(self, with_defaults: bool = True) -> dict[str, Any]:
        return {
            each.name: arguments.parse(
                each, self._values.get(each.name, each.default), self.function.__name__
            )
            for each in self.function.params
            if each.name in self._values or (with_defaults and each.has_default)
        }

    def _named(self, make: Callable[[Argument], Any], with_defaults: bool = True) -> dict[str, Any]:
        parsed = self._parse(with_defaults).items()
        return self._values | {name: arguments.rebuild(tree, make) for name, tree in parsed}

    def _symbols(self, with_defaults: bool = True) -> dict[str, Any]:
        def symbol(each: Argument) -> Any:
            is_computed = each.name in self._supplied and not each.is_constant
            value = each.symbol()
            if is_computed and each.kind is not Kind.REAL:
                value = symbolic.Integer(self._supplied[each.name])
            # Only a real bool can pass `is True`.
            return bool(value) if each.kind is Kind.BOOLEAN else value

        fields = {name: f"in->{arguments.field_name(name)}" for name in self._extra}
        integers = {name: symbolic.Integer(field) for name, field in fields.items()}
        return self._named(symbol, with_defaults) | integers

    def _trace_extent(self, grid: Rule, axis: int) -> str:
        def extent() -> Any:
            extents = _evaluate(grid, self._symbols())
            extents = tuple(extents) if isinstance(extents, tuple | list) else (extents,)
            if not 1 <= len(extents) <= 3:
                raise ValueError(f"it must have one to three extents, got {len(extents)}")
            return (*extents, 1, 1)[axis]

        return symbolic.trace(extent)

    def _apply(self, decorator: Any) -> None:
        if type(decorator).run is Autotuner.run:
            self._apply_autotuner(decorator)
        elif type(decorator).run is Heuristics.run:
            for name, rule in decorator.values.items():
                with _explaining(f"the heuristic for '{name}'"):
                    self._apply_heuristic(name, rule)
        else:
            raise TypeError(f"a {type(decorator).__name__} runs Python at each launch")

    def _apply_autotuner(self, tuner: Autotuner) -> None:
        if any(config.pre_hook for config in tuner.configs):
            raise ValueError(
                "a config has a pre_hook, which a launcher cannot run. Export the function "
                "beneath @autotune, `kernel.fn`, and do the hook's work before each call"
            )
        self._values = self._choose(tuner).all_kwargs() | self._values
        for name in {name for config in tuner.configs for name in config.kwargs}:
            if name in self._values:
                self._supply(name, None)

    def _choose(self, tuner: Autotuner) -> Config:
        """The one config that agrees with the variant, or else the tuner's choice for it."""
        fitting = [
            config
            for config in tuner.configs
            if all(self._values.get(name, v) == v for name, v in config.all_kwargs().items())
        ]
        if len(fitting) == 1:
            return fitting[0]
        tuned = {name for config in tuner.configs for name in config.kwargs}
        if not fitting and tuned <= self._values.keys():
            return Config({})
        samples = self._named(Argument.sample, with_defaults=False)
        with contextlib.suppress(symbolic.Inexpressible):
            choice = tuner.cache.get(self.function._binder.tuning_key(tuner.keys, (), samples)[0])
            if choice in fitting:
                return choice
        raise ValueError(
            "it must choose one of the autotuner's configs, since none has been chosen for these "
            f"arguments in this process. Add its values, such as {tuner.configs[0].all_kwargs()}"
        )

    def _apply_heuristic(self, name: str, rule: Callable[[Any], Any]) -> None:
        def symbols() -> dict[str, Any]:
            return {k: v for k, v in self._symbols(with_defaults=False).items() if k != name}

        self._rules[f"the heuristic for '{name}'"] = rule
        if name not in self._values:
            self._values[name] = rule(self._named(Argument.sample, with_defaults=False))
        if name not in self.function.arg_names:
            return  # an option, such as num_warps, on which no result depends
        value, parameter = self._values[name], self.function.params[self._index(name)]
        parsed = arguments.parse(parameter, value, self.function.__name__)
        if isinstance(parsed, Argument) and not parsed.is_constant and parsed.kind is not Kind.REAL:
            self._supply(name, symbolic.trace(lambda: rule(symbols())))
            return
        agrees = symbolic.trace(lambda: bool(unwrap(rule(symbols())) == unwrap(value)))
        if agrees == "0":
            raise ValueError(f"it never gives {value!r}")
        self._conditions.append(Check(agrees, f"the heuristic for '{name}' must give {value!r}"))
        self._supply(name, None)

    def _index(self, name: str) -> int:
        return self.function.arg_names.index(name)

    def _supply(self, name: str, expression: str | None) -> None:
        """Notes that the launcher provides a parameter: as `expression`, or as its fixed value."""
        if name not in self.function.arg_names:
            return
        value = self._values[name]
        parsed = arguments.parse(self.function.params[self._index(name)], value, "")
        if all(each.is_constant for each in arguments.flatten(parsed)):
            expression = ""
        elif expression is None and isinstance(value, float):
            expression = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(repr(value))
            expression = expression or value.hex()
        self._supplied[name] = symbolic.expression(value) if expression is None else expression


def _evaluate(rule: Rule, symbols: dict[str, Any]) -> Any:
    if isinstance(rule, str):
        return eval(rule, {"cdiv": cdiv, "next_power_of_2": next_power_of_2, **symbols})
    return rule(symbols) if callable(rule) else rule


@contextlib.contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, LookupError, NameError, SyntaxError, TypeError, ValueError) as error:
        problem = f"it asks for {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{what} cannot be compiled into the launcher: {problem}") from error
