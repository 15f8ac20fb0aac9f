"""A kernel and its configs: all that a search needs of an autotuner."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from despina._base import ports
from despina._base.errors import AutotunerError
from despina._base.messages import at_caller
from despina._launch.config import Config, Hook
from despina._launch.function import KernelInterface


class Tunable(KernelInterface[Any]):
    """What `@autotune` was given, and the choices that have been made."""

    #: Times one config. A library's subclass may replace it, which the second of these tells.
    _bench: Callable[..., Any]
    _has_stock_bench: Callable[..., bool]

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
        pre_hook: Hook | None = None,
        post_hook: Hook | None = None,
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
        self.pre_hook = pre_hook or do_nothing
        self.post_hook = post_hook or do_nothing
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
        return self._do_bench or ports.current_do_bench()

    @do_bench.setter
    def do_bench(self, function: Callable[..., Any]) -> None:
        self._do_bench = function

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


def do_nothing(*args: object, **kwargs: object) -> None:
    pass
