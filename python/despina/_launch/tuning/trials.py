"""Compiles and runs one call under its autotuner's configs, and never writes to its tensors.

That holds for the user's hooks too: they are given the copies that the kernel is given.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from despina._base.arrays import as_tensor
from despina._base.errors import CompilationError, ExecutionError
from despina._base.messages import at_caller, quote
from despina._compile.kernel import CompiledKernel
from despina._device.descriptor import TensorDescriptor
from despina._device.tensors import MockTensor, span, storage_range, tensors_in
from despina._device.timer import Run
from despina._launch.config import Config
from despina._launch.function import JITFunction, innermost
from despina._launch.heuristics import Heuristics
from despina._launch.tuning.copies import Copies, Use, on_launch_stream, uses_by, with_tensors
from despina._launch.tuning.regions import Unsafe
from despina._launch.tuning.tunable import Tunable, do_nothing


class Candidate(NamedTuple):
    """A config's kernel, and the call that it was compiled for."""

    config: Config
    kernel: Any
    args: Sequence[Any]
    #: With the config's values and those of the heuristics.
    keywords: dict[str, Any]


@contextlib.contextmanager
def naming(config: Config) -> Iterator[None]:
    """Has an error say which config it came from."""
    try:
        yield
    except Exception as error:
        if vars(error).setdefault("_config", config) is config:
            values = ", ".join(
                f"{name}={quote(each)}" for name, each in config.all_kwargs().items()
            )
            note = f"note: in the autotuner's config {values}"
            if isinstance(error, CompilationError):
                error.message = error.message.removesuffix(f"\n{note}") + f"\n{note}"
            elif note not in vars(error).setdefault("__notes__", []):
                error.__notes__.append(note)
        raise


class Trials:
    def __init__(
        self, tuner: Tunable, grid: Any, args: Sequence[Any], kwargs: dict[str, Any], device: int
    ) -> None:
        self._tuner = tuner
        self._grid = grid
        self._args = args
        self._kwargs = kwargs
        self._device = device
        self._heuristics: list[Heuristics] = []
        #: What is left beneath the heuristics: the function, or a wrapper that may do anything.
        self._layer = tuner.fn
        while getattr(self._layer.run, "__func__", None) is Heuristics.run:
            self._heuristics.append(self._layer)
            self._layer = self._layer.fn
        is_plain = isinstance(self._layer, JITFunction)
        self._layer_may_write = not is_plain or bool(innermost(tuner).pre_run_hooks)
        #: The errors that the post-hook has been given.
        self._told: list[Exception] = []

    def compile(self, config: Config) -> Candidate:
        with naming(config):
            return self._compile(config)

    def _compile(self, config: Config) -> Candidate:
        args, keywords = self._args, self._tuner._keywords(config, self._kwargs)
        has_descriptor = any(isinstance(v, TensorDescriptor) for v in (*args, *keywords.values()))
        if config.pre_hook and has_descriptor:
            args, keywords = self._shaped_by_hook(config, args, keywords)
        for heuristics in self._heuristics:
            keywords = heuristics._extended(args, keywords)
        given, named = args, keywords
        if self._layer_may_write:
            given, named = (with_tensors(part, self._expendable) for part in (args, keywords))
        kernel = self._layer.run(*given, grid=self._grid, warmup=True, **named)
        return Candidate(config, kernel, args, keywords)

    @contextlib.contextmanager
    def copies_for(self, candidates: Sequence[Candidate], has_hooks: bool) -> Iterator[Copies]:
        """Raises Unsafe if trials of these could leave a trace."""
        vars(self).pop("_scratch", None)
        self._require_parameters(self._tuner.restore_value, "restore_value")
        uses = [use for candidate in candidates for use in self._uses(candidate, has_hooks)]
        tensors = [use.tensor for use in uses]
        with on_launch_stream(tensors, self._device), Copies(uses, self._device) as copies:
            try:
                yield copies
            except ExecutionError as error:
                if not copies.is_partial:
                    raise
                raise Unsafe("it reads past a view into a storage too large to copy") from error

    def run(self, candidate: Candidate, copies: Copies) -> Run:
        tuner, config = self._tuner, candidate.config
        args, keywords = copies.of(candidate.args), copies.of(candidate.keywords)
        named = self._named(args, {n: keywords[n] for n in tuner._keywords(config, self._kwargs)})

        def before() -> None:
            copies.refresh()
            self.zero(named)
            if config.pre_hook:
                config.pre_hook(named)
            tuner.pre_hook(named)

        def work() -> None:
            try:
                self._layer.run(*args, grid=self._grid, warmup=False, **keywords)
            except Exception as error:
                self._told.append(error)
                tuner.post_hook(named, exception=error)
                with naming(config):  # entered only now, to stay out of the timing
                    raise

        return Run(work, before, lambda: tuner.post_hook(named, exception=None))

    def tell_hooks(self, config: Config, error: Exception, copies: Copies) -> None:
        """To the user's hooks, a config that does not fit is a trial that failed."""
        if not any(error is told for told in self._told):
            named = copies.of(self._tuner._named(config, self._args, self._kwargs))
            self._tuner.pre_hook(named)
            self._tuner.post_hook(named, exception=error)

    def zero(self, named: dict[str, Any]) -> None:
        for tensor in self._to_zero(named):
            getattr(tensor, "data", tensor).zero_()

    def _to_zero(self, named: dict[str, Any]) -> Iterator[Any]:
        self._require_parameters(self._tuner.reset_to_zero, "reset_to_zero")
        return tensors_in(map(named.get, self._tuner.reset_to_zero))

    def _require_parameters(self, names: Sequence[str], option: str) -> None:
        for name in names:
            if name not in self._tuner.arg_names:
                kernel = self._tuner.base_fn.__name__
                problem = f"{option} names '{name}', which is no parameter of kernel '{kernel}'"
                raise ValueError(at_caller(problem))

    def _named(self, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        return {**dict(zip(self._tuner.arg_names, args, strict=False)), **keywords}

    def _uses(self, candidate: Candidate, has_hooks: bool) -> Iterator[Use]:
        tuner, function = self._tuner, innermost(self._tuner)
        named = self._named(candidate.args, candidate.keywords)
        tensors = list(tensors_in(named.values()))
        has_hooks = has_hooks or tuner.pre_hook is not do_nothing or self._layer_may_write
        if has_hooks or tuner.post_hook is not do_nothing or candidate.config.pre_hook:
            yield from map(Use.of_elements, tensors)
        for tensor in self._to_zero(named):
            yield Use(tensor, written=span(tensor))
        if not isinstance(candidate.kernel, CompiledKernel):
            raise Unsafe(f"its {type(self._layer).__name__} does not say what it runs")
        if not isinstance(self._layer, JITFunction):
            yield from _uses_through_wrapper(candidate.kernel, named, tensors)
            return
        values = {each.name: named.get(each.name, each.default) for each in function.params}
        grid = self._grid(dict(values)) if callable(self._grid) else self._grid
        # A default is not among the keywords, so it would not be replaced by its copy.
        if any(True for _ in tensors_in(values[n] for n in values.keys() - named.keys())):
            raise Unsafe("a tensor is a parameter's default")
        yield from uses_by(candidate.kernel, grid, list(values.values()))

    def _shaped_by_hook(
        self, config: Config, args: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[Any, Any]:
        """The call with new descriptors, with the block shapes that the config's hook sets."""
        originals: dict[int, Any] = {}

        def lend(tensor: Any) -> Any:
            lent = as_tensor(self._expendable(tensor))
            originals[id(getattr(lent, "array", lent))] = tensor
            return getattr(lent, "array", lent)

        def take_back(lent: Any) -> Any:
            return originals.get(id(getattr(lent, "array", lent)), lent)

        lent = [with_tensors(part, lend) for part in (args, keywords)]
        assert config.pre_hook is not None
        config.pre_hook(self._named(*lent))
        return with_tensors(lent[0], take_back), with_tensors(lent[1], take_back)

    def _expendable(self, tensor: Any) -> Any:
        """What the user's code is given for `tensor` while a kernel is only compiled."""
        if self._scratch is None:
            return MockTensor(tensor.dtype, getattr(tensor, "shape", None))
        return self._scratch.of_tensor(tensor)

    @cached_property
    def _scratch(self) -> Copies | None:
        tensors = tensors_in([*self._args, *self._kwargs.values()])
        try:
            return Copies(map(Use.of_elements, tensors), self._device)
        except Unsafe:
            return None


def _uses_through_wrapper(
    kernel: CompiledKernel, named: dict[str, Any], tensors: list[Any]
) -> Iterator[Use]:
    """The wrapper may change any argument, and the grid, so only the storages bound the kernel."""
    _, written, _, writes_unknown = kernel._native.effects
    owners = [
        kernel.src.fn.arg_names[leaf.path[0]] for leaf in kernel._leaves for _ in leaf.divisors
    ]
    if writes_unknown or any(named.get(owners[number]) is None for number in written):
        raise Unsafe("it writes memory that is not among the launch's arguments")
    for tensor in tensors:
        storage = storage_range(tensor)
        yield Use(tensor, storage, storage, None)
