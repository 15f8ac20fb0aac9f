"""`@autotune` and `@heuristics`: wrappers that supply some of a kernel's arguments."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from despina import _C
from despina.runtime._messages import at_caller
from despina.runtime.errors import AutotunerError, OutOfResources, PTXASError
from despina.runtime.jit import JITFunction, KernelInterface, MockTensor

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "OutOfResources",
    "PTXASError",
    "autotune",
    "heuristics",
]

_Hook = Callable[..., object]
_CONFIG_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override")


class Config:
    """One choice for the autotuner: values for parameters in `kwargs`, and launch options.

    `pre_hook` is called before each launch, with a dictionary of all the arguments.
    """

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int | None = 4,
        num_stages: int | None = 3,
        num_ctas: int | None = 1,
        maxnreg: int | None = None,
        pre_hook: _Hook | None = None,
        ir_override: str | None = None,
    ) -> None:
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_ctas = num_ctas
        self.num_stages = num_stages
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def all_kwargs(self) -> dict[str, Any]:
        """The keywords that it adds to a launch."""
        options = {name: getattr(self, name) for name in _CONFIG_OPTIONS}
        return {**self.kwargs, **{name: v for name, v in options.items() if v is not None}}

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __repr__(self) -> str:
        return f"Config({self})"

    def __hash__(self) -> int:
        return hash((frozenset(self.all_kwargs().items()), self.pre_hook))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Config):
            return NotImplemented
        return self.all_kwargs() == other.all_kwargs() and self.pre_hook == other.pre_hook


class Autotuner(KernelInterface[Any]):
    """What `@autotune` makes. `cache` holds its choices, and `best_config` the latest one used."""

    best_config: Config
    #: After a search: how long it took in seconds, and each config's times in milliseconds,
    #: of which the first is the median.
    bench_time: float
    configs_timings: dict[Config, list[float]]

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config],
        key: Iterable[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: _Hook | None = None,
        post_hook: _Hook | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.configs = list(configs or ()) or [Config({})]
        self.keys = list(key or ())
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        self.pre_hook = pre_hook or _do_nothing
        self.post_hook = post_hook or _do_nothing
        pruning = prune_configs_by or {}
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.early_config_prune = pruning.get("early_config_prune")
        self.num_warmups = warmup
        self.num_reps = rep
        self.use_cuda_graph = use_cuda_graph
        self.cache_results = cache_results
        #: The positional arguments by name, while it chooses.
        self.nargs: dict[str, Any] | None = None
        self._do_bench = do_bench

        self.base_fn = fn
        while not inspect.isfunction(self.base_fn):
            self.base_fn = self.base_fn.fn

    @property
    def do_bench(self) -> Callable[..., Any]:
        """The function that times a config, if one was given. Otherwise `testing.do_bench`."""
        return self._do_bench or importlib.import_module("despina.testing").do_bench

    @do_bench.setter
    def do_bench(self, function: Callable[..., Any]) -> None:
        self._do_bench = function

    def run(self, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
        """Launches the best config for these arguments, first finding it if need be."""
        if not warmup:
            return _C.run_tuned(self, grid, args, kwargs)
        self.best_config = choose_config(self, grid, warmup, args, kwargs)
        return _session().compile_one(self, self.best_config, grid, args, kwargs)

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> list[Any]:
        """Compiles every config that survives pruning, on all cores, and launches nothing."""
        args = tuple(map(MockTensor.wrap_dtype, args))
        return list(_session().compile_all(self, grid, args, kwargs))

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Config]:
        """The configs that `early_config_prune`, and then the `top_k` of `perf_model`, leave."""
        configs = list(self.configs)
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or ())
            if not configs:
                raise AutotunerError(
                    "No valid autotuner configs after pruning. "
                    "`early_config_prune` should return at least one config."
                )
        if not self.perf_model:
            return configs
        count = self.configs_top_k
        if isinstance(count, float) and count <= 1:
            count = max(1, int(len(configs) * count))
        elif not isinstance(count, int) or count < 1:
            raise TypeError(f"top_k must be a count, or a fraction of at most 1.0, got {count!r}")
        if len(configs) <= count:
            return configs
        estimate = functools.partial(self.perf_model, **(self.nargs or {}), **kwargs)
        return sorted(configs, key=lambda config: estimate(**config.all_kwargs()))[:count]

    def _bench(
        self, *args: Any, config: Config, grid: Any = None, warmup: bool = False, **kwargs: Any
    ) -> Any:
        """For subclasses: one config's milliseconds at the quantiles 0.5, 0.2 and 0.8.

        They are infinite if it does not fit, and the same for every config if none can be timed.
        """
        return _session().time_one(self, config, grid, warmup, args, kwargs)

    def _named(
        self, config: Config, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """What hooks are given."""
        return {**dict(zip(self.arg_names, args, strict=False)), **kwargs, **config.all_kwargs()}

    def _keywords(self, config: Config, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        chosen = config.all_kwargs()
        if conflicts := chosen.keys() & kwargs.keys():
            names, name = ", ".join(sorted(conflicts)), self.base_fn.__name__
            raise ValueError(
                at_caller(f"kernel '{name}' is given {names}, which its autotuner sets")
            )
        return {**kwargs, **chosen}


class Heuristics(KernelInterface[Any]):
    """What `@heuristics` makes."""

    def __init__(
        self, fn: Any, arg_names: Sequence[str], values: dict[str, Callable[[Any], Any]]
    ) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
        """Adds each rule's value to the arguments, and launches."""
        return self.fn.run(*args, grid=grid, warmup=warmup, **self._extended(args, kwargs))

    def _extended(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        keywords = dict(kwargs)
        named = {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
        for name, rule in self.values.items():
            named[name] = keywords[name] = rule(named)
        return keywords


_STOCK_BENCH = Autotuner._bench


def choose_config(
    tuner: Autotuner, grid: Any, warmup: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Config:
    """The config for these arguments, which may take a search."""
    if len(tuner.configs) == 1:
        return tuner.configs[0]
    key, device = _innermost(tuner)._binder.tuning_key(tuner.keys, args, kwargs)
    return tuner.cache.get(key) or _session().tune(tuner, key, device, grid, warmup, args, kwargs)


def _session() -> Any:
    """Imported when it is first needed, to keep `import despina` quick."""
    return importlib.import_module("despina.runtime._tuning.session")


def _do_nothing(*args: object, **kwargs: object) -> None:
    pass


def _innermost(kernel: Any) -> JITFunction[Any]:
    while not isinstance(kernel, JITFunction):
        kernel = kernel.fn
    return kernel


def _parameter_names(kernel: Any, decorator: str) -> Any:
    if not hasattr(kernel, "arg_names"):
        raise TypeError(at_caller(f"@{decorator} goes above @jit, but got {kernel!r}"))
    return kernel.arg_names


def autotune(
    configs: Sequence[Config],
    key: Iterable[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: _Hook | None = None,
    post_hook: _Hook | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Launches the fastest of `configs`, choosing again for new values of the arguments in `key`.

    Trial runs, and their hooks, get private copies of what they may write, whether or not
    `restore_value` names it. The arguments in `reset_to_zero` are zero in each trial, and are
    zeroed once the choice is made.

    `prune_configs_by` may hold `early_config_prune(configs, named_args, **kwargs)`, and a
    `perf_model(**arguments)` with the `top_k` to keep. `pre_hook(arguments, reset_only=False)` and
    `post_hook(arguments, exception)` surround each trial. `do_bench(call, quantiles)` replaces
    Despina's own timing, which needs none of `warmup`, `rep` and `use_cuda_graph`. Choices are
    remembered on disk with or without `cache_results`, unless DESPINA_CACHE_AUTOTUNING is 0.
    """

    def decorate(fn: Any) -> Autotuner:
        return Autotuner(
            fn,
            _parameter_names(fn, "autotune"),
            configs,
            key,
            reset_to_zero,
            restore_value,
            pre_hook,
            post_hook,
            prune_configs_by,
            warmup,
            rep,
            use_cuda_graph,
            do_bench,
            cache_results,
        )

    return decorate


def heuristics(values: dict[str, Callable[[Any], Any]]) -> Callable[[Any], Heuristics]:
    """Sets each argument named in `values` to what its function makes of the others' values."""
    return lambda fn: Heuristics(fn, _parameter_names(fn, "heuristics"), values)


_C.set_stock_runs(JITFunction.run, Heuristics.run, Autotuner.run)
