"""A wrapper that launches a kernel with the fastest of its configs."""

from __future__ import annotations

from typing import Any

from despina import _C
from despina._device.tensors import MockTensor
from despina._launch.config import Config
from despina._launch.function import JITFunction, innermost
from despina._launch.heuristics import Heuristics
from despina._launch.tuning.tunable import Tunable


class Autotuner(Tunable):
    """What `@autotune` makes. `cache` holds its choices, and `best_config` the latest one used."""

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

    def _bench(
        self, *args: Any, config: Config, grid: Any = None, warmup: bool = False, **kwargs: Any
    ) -> Any:
        """For subclasses: one config's milliseconds at the quantiles 0.5, 0.2 and 0.8.

        They are infinite if it does not fit, and the same for every config if none can be timed.
        """
        return _session().time_one(self, config, grid, warmup, args, kwargs)

    def _has_stock_bench(self) -> bool:
        return getattr(self._bench, "__func__", None) is _STOCK_BENCH


_STOCK_BENCH = Autotuner._bench


def choose_config(
    tuner: Autotuner, grid: Any, warmup: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Config:
    """The config for these arguments, which may take a search."""
    if len(tuner.configs) == 1:
        return tuner.configs[0]
    key, device = innermost(tuner)._binder.tuning_key(tuner.keys, args, kwargs)
    return tuner.cache.get(key) or _session().tune(tuner, key, device, grid, warmup, args, kwargs)


def _session() -> Any:
    """Imported when it is first needed, to keep `import despina` quick."""
    from despina._launch.tuning import session

    return session


_C.set_stock_runs(JITFunction.run, Heuristics.run, Autotuner.run)
