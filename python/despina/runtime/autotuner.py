"""`@autotune` and `@heuristics`: wrappers that supply some of a kernel's arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from despina._base.errors import AutotunerError as AutotunerError
from despina._base.errors import OutOfResources, PTXASError
from despina._base.messages import at_caller
from despina._base.names import publish
from despina._device.tensors import MockTensor as MockTensor
from despina._launch.autotuner import Autotuner
from despina._launch.config import Config
from despina._launch.function import JITFunction as JITFunction
from despina._launch.function import KernelInterface as KernelInterface
from despina._launch.heuristics import Heuristics

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "OutOfResources",
    "PTXASError",
    "autotune",
    "heuristics",
]
publish(__name__, Autotuner, Config, Heuristics)

_Hook = Callable[..., object]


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
