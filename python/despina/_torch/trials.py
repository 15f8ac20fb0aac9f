"""Has Inductor's tuner time a user's kernel on private copies, as Despina's own does.

Inductor itself copies only what `restore_value` names, each argument apart and as far as its view
goes.
"""

from __future__ import annotations

import functools
import math
import statistics
import warnings
from types import FunctionType
from typing import Any

from despina._base.errors import OutOfResources
from despina._device.tensors import HOST, span, tensors_in
from despina._device.timer import Run, Timer
from despina._launch.tuning.copies import Copies, Use, uses_by
from despina._launch.tuning.regions import Unsafe, card_of
from despina._torch.strays import LEADING

#: What every config gets where none is timed, so that the first is the least.
_UNTIMED = 1.0


def time_on_copies(heuristics: Any) -> None:
    """`heuristics` is Inductor's module of that name."""
    bench = heuristics.CachingAutotuner.bench

    @functools.wraps(bench)
    def bench_on_copies(tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
        if not tuner.custom_kernel:
            return bench(tuner, launcher, *args, **kwargs)
        kwargs.pop("with_profiler", None)
        try:
            return _time(tuner, launcher, args, kwargs)
        except OutOfResources:  # of the general variant
            return math.inf
        except Unsafe as reason:
            problem = f"kernel '{tuner.fn.__name__}' cannot be tuned because {reason}"
            warnings.warn(f"{problem}, so it gets its first config", RuntimeWarning, stacklevel=2)
            return _UNTIMED

    heuristics.CachingAutotuner.bench = bench_on_copies


def _time(tuner: Any, launcher: Any, args: Any, kwargs: Any) -> float:
    kernel = launcher.__globals__["bin"]
    if not kernel._target.is_card and not kernel._native.is_host_code:
        return _UNTIMED  # the evaluator's and the simulator's times say nothing
    # Inductor's launcher works out the grid and the constants, and hands them to `runner`.
    scope = launcher.__globals__ | {"runner": lambda *given: calls.append(given)}
    calls: list[tuple[Any, ...]] = []
    FunctionType(launcher.__code__, scope)(*args, **kwargs, stream=None)
    leading, values = calls[0][:LEADING], calls[0][LEADING:]

    places = [tuner.fn.arg_names.index(name) for name in tuner.reset_to_zero_arg_names]
    zeroed = list(tensors_in(values[place] for place in places))
    uses = uses_by(kernel, leading[:3], values)
    uses += [Use(tensor, written=span(tensor)) for tensor in zeroed]
    cards = [card for card in map(card_of, tensors_in(values)) if card is not None]
    device = max(cards, default=HOST)
    with Copies(uses, device) as copies:
        private, zeroed = copies.of(values), copies.of(zeroed)

        def before() -> None:
            copies.refresh()
            for tensor in zeroed:
                tensor.zero_()

        return statistics.median(
            Timer(device).sample(Run(lambda: kernel.run(*leading, *private), before))
        )
