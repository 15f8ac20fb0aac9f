"""One choice by an autotuner: prune, recall or compile and time, then remember."""

from __future__ import annotations

import contextlib
import math
import os
import statistics
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from despina import _C, knobs
from despina._base.errors import CompileTimeAssertionFailure, OutOfResources, PTXASError
from despina._base.messages import at_caller
from despina._compile.kernel import CompiledKernel, compiling_in_background, show_warnings
from despina._device.tensors import HOST, launch_stream, require_memory, span, tensors_in
from despina._device.timer import Run, Timer
from despina._launch.config import Config
from despina._launch.function import innermost
from despina._launch.tuning import choices
from despina._launch.tuning.copies import Copies, await_pending_copies
from despina._launch.tuning.regions import Unsafe
from despina._launch.tuning.search import find_fastest
from despina._launch.tuning.trials import Candidate, Trials, naming
from despina._launch.tuning.tunable import Tunable

#: A config that raises one of these is skipped. Any other error is the user's to see.
_UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
_GPU_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_QUIET_SECONDS = 2.0
#: A timing is a config's milliseconds at these quantiles, as Triton's is.
_QUANTILES = (0.5, 0.2, 0.8)
_NEVER = [math.inf] * len(_QUANTILES)
#: What every config gets where none is timed, so that the first is the least.
_UNTIMED = [1.0] * len(_QUANTILES)
_CAPTURING = "while a CUDA graph is captured"

_Ranking = list[tuple[Config, list[float]]]

# Two searches at once would spoil each other's times.
_searching = threading.RLock()
os.register_at_fork(after_in_child=_searching._at_fork_reinit)  # type: ignore[attr-defined]


def tune(
    tuner: Tunable,
    key: tuple[Any, ...],
    device: int,
    grid: Any,
    warmup: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Config:
    """Chooses a config for arguments that `tuner` has not met, and enters it in its cache."""
    with _searching:
        if key in tuner.cache:  # another thread has just chosen
            return tuner.cache[key]
        session = _Session(tuner, grid, args, kwargs, device)
        for name, value in session.named.items():
            for tensor in () if warmup else tensors_in([value]):
                require_memory(tensor, name, session.name)
        if len(session.configs) > 1 and (warmup or _is_capturing(session.named, device)):
            return session.recall(key) or session.stand_in(None if warmup else _CAPTURING)
        config = tuner.cache[key] = session.choose(key)
        if not warmup:
            named = tuner._named(config, args, kwargs)
            await_pending_copies(map(named.get, tuner.reset_to_zero), device)
            session.trials.zero(named)
            tuner.pre_hook(named, reset_only=True)
        return config


def compile_all(
    tuner: Tunable, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any]:
    with _searching:
        session = _Session(tuner, grid, args, kwargs, _device_of(tuner, args, kwargs))
        kernels = [each.kernel for each in session.ready(session.start_all(), load=False)]
        session.require_any(kernels)
        return kernels


def compile_one(
    tuner: Tunable, config: Config, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    return Trials(tuner, grid, args, kwargs, _device_of(tuner, args, kwargs)).compile(config).kernel


def time_one(
    tuner: Tunable,
    config: Config,
    grid: Any,
    warmup: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """A config's timing, for a subclass that makes its own choice."""
    with _searching:
        session = _Session(tuner, grid, args, kwargs, _device_of(tuner, args, kwargs), [config])
        if not session.fits(config):
            return list(_NEVER)
        if warmup or session.has_no_clock():
            return list(_UNTIMED)
        try:
            return session.time_alone(config)
        except Unsafe as reason:
            session.warn(f"because {reason}")
            return list(_UNTIMED)


def _device_of(tuner: Tunable, args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    return innermost(tuner)._binder.tuning_key([], tuple(args), kwargs)[1]


def _as_timing(taken: Any) -> list[float]:
    """The user's `do_bench` may give one number."""
    return list(map(float, taken if isinstance(taken, Sequence) else [taken] * len(_QUANTILES)))


def _is_capturing(named: dict[str, Any], device: int) -> bool:
    if device == HOST:
        return False
    return _C.is_capturing(device, launch_stream(named.values(), device))


def _differ_only_on_gpu(first: Config, second: Config) -> bool:
    def essence(config: Config) -> tuple[Any, ...]:
        kept = {k: v for k, v in config.all_kwargs().items() if k not in _GPU_OPTIONS}
        return kept, config.pre_hook

    try:
        return essence(first) == essence(second)
    except (RuntimeError, ValueError):  # a config holds an array
        return False


class _Session:
    def __init__(
        self,
        tuner: Tunable,
        grid: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        device: int,
        configs: list[Config] | None = None,
    ) -> None:
        self.tuner = tuner
        self.name = tuner.base_fn.__name__
        self.args = args
        #: As Triton's autotuner hands them on.
        self.keywords = {**kwargs, "grid": grid, "warmup": False}
        self.device = device
        self.named = {**dict(zip(tuner.arg_names, args, strict=False)), **kwargs}
        self.trials = Trials(tuner, grid, args, kwargs, device)
        self.skipped: list[tuple[Config, Exception]] = []
        self.ignores_gpu_options = False
        self.started = time.monotonic()
        with self.showing(args):
            self.configs = configs or tuner.prune_configs(dict(self.keywords))

    @contextlib.contextmanager
    def showing(self, args: Sequence[Any]) -> Iterator[None]:
        """A subclass's methods find the positional arguments in `nargs`."""
        earlier = self.tuner.nargs
        self.tuner.nargs = dict(zip(self.tuner.arg_names, args, strict=False))
        try:
            yield
        finally:
            self.tuner.nargs = earlier

    def choose(self, key: tuple[Any, ...]) -> Config:
        if len(self.configs) == 1:
            return self.configs[0]
        if self.device == HOST and self.tuner._do_bench is None and self.has_stock_bench:
            self.ignores_gpu_options = True
            are_alike = all(_differ_only_on_gpu(self.configs[0], each) for each in self.configs)
            if are_alike or self.has_no_clock():
                return self.first_that_fits()
        if config := self.recall(key):
            return config

        try:
            ranking = self.search()
        except Unsafe as reason:
            return self.stand_in(f"because {reason}")
        duration = self.tuner.bench_time = time.monotonic() - self.started
        config = ranking[0][0]
        ranking += [(unfit, list(_NEVER)) for unfit, _ in self.skipped]
        self.remember(key, config, ranking)
        self.report(key, config, ranking, duration)
        return config

    @property
    def has_stock_bench(self) -> bool:
        return self.tuner._has_stock_bench()

    def has_no_clock(self) -> bool:
        """The evaluator's and the simulator's times say nothing about any real machine."""
        is_on_host = self.device == HOST
        return is_on_host and self.tuner._do_bench is None and not self.runs_natively()

    def stand_in(self, excuse: str | None) -> Config:
        """A config for a call that cannot be timed."""
        if excuse:
            self.warn(excuse)
        return self.first_that_fits()

    def warn(self, excuse: str) -> None:
        problem = f"kernel '{self.name}' cannot be tuned {excuse}, so it gets its first config"
        warnings.warn(at_caller(problem), RuntimeWarning, stacklevel=2)

    def first_that_fits(self) -> Config:
        config = next((config for config in self.configs if self.fits(config)), None)
        self.require_any(config)
        assert config is not None
        return config

    def require_any(self, survivors: object) -> None:
        if not survivors:
            raise self.skipped[0][1]

    # Compiling

    @contextlib.contextmanager
    def skipping_unfit(self, config: Config) -> Iterator[None]:
        try:
            with naming(config):
                yield
        except _UNFIT as error:
            self.skipped.append((config, error))

    def runs_natively(self) -> bool:
        """Even on the native back end, a kernel with inline PTX does not."""
        if not _C.target_for(HOST).processor:
            return False
        with compiling_in_background(), contextlib.suppress(*_UNFIT):
            kernel = self.trials.compile(self.configs[0]).kernel
            return not isinstance(kernel, CompiledKernel) or kernel._native.is_host_code
        return True

    def fits(self, config: Config) -> bool:
        with self.skipping_unfit(config):
            if isinstance(kernel := self.trials.compile(config).kernel, CompiledKernel):
                kernel._init_handles()
            return True
        return False

    def start_all(self) -> list[Candidate]:
        """Runs the frontend for every config, and leaves the rest to the compiling threads."""
        started: list[Candidate] = []
        with compiling_in_background():
            for config in self.configs:
                if self.ignores_gpu_options and any(
                    _differ_only_on_gpu(config, earlier.config) for earlier in started
                ):
                    continue
                with self.skipping_unfit(config):
                    started.append(self.trials.compile(config))
        return started

    def ready(self, started: list[Candidate], load: bool = True) -> Iterator[Candidate]:
        """Yields each one that fits, as its compilation ends."""
        for done, candidate in enumerate(started):
            self.show_progress(f"config {done + 1} of {len(started)}")
            with self.skipping_unfit(candidate.config):
                if isinstance(candidate.kernel, CompiledKernel):
                    candidate.kernel._finish()
                    if load:
                        candidate.kernel._init_handles()
                yield candidate

    # Timing

    def search(self) -> _Ranking:
        """Each config that fits, with its timing, the fastest first."""
        started = self.start_all()
        self.require_any(started)
        try:
            with self.trials.copies_for(started, has_hooks=not self.has_stock_bench) as copies:
                is_own = self.has_stock_bench and not self.tuner._do_bench
                ranking = (self.race if is_own else self.time_in_turn)(self.ready(started), copies)
                for config, error in self.skipped:
                    self.trials.tell_hooks(config, error, copies)
        finally:
            self.show_progress(None)
        self.require_any(ranking)
        return ranking

    def race(self, candidates: Iterator[Candidate], copies: Copies) -> _Ranking:
        timer = Timer(self.device)

        def measure(entrants: Sequence[tuple[Config, Run]]) -> list[float]:
            # The general variant is compiled by the first launch that needs it, and may not fit.
            with self.skipping_unfit(entrants[0][0]):
                return timer.time([run for _, run in entrants])
            return [math.inf] * len(entrants)

        entrants = ((each.config, self.trials.run(each, copies)) for each in candidates)
        return [(config, _as_timing(ms)) for (config, _), ms in find_fastest(entrants, measure)]

    def time_in_turn(self, candidates: Iterator[Candidate], copies: Copies) -> _Ranking:
        """By the user's `do_bench`, or by a subclass's `_bench`."""
        timings = []
        for candidate in candidates:
            with self.skipping_unfit(candidate.config):
                if self.has_stock_bench:
                    taken = self.time_run(self.trials.run(candidate, copies))
                else:
                    copies.refresh()
                    args, keywords = copies.of(self.args), copies.of(self.keywords)
                    with self.showing(args):
                        taken = self.tuner._bench(*args, config=candidate.config, **keywords)
                timings.append((candidate.config, _as_timing(taken)))
        return sorted(timings, key=lambda timing: timing[1])

    def time_alone(self, config: Config) -> Any:
        if _is_capturing(self.named, self.device):
            raise Unsafe("a CUDA graph is being captured")
        candidate = self.trials.compile(config)
        with self.skipping_unfit(config), self.trials.copies_for([candidate], False) as copies:
            return self.time_run(self.trials.run(candidate, copies))
        return list(_NEVER)

    def time_run(self, run: Run) -> Any:
        if self.tuner._do_bench:
            return self.tuner.do_bench(run.perform, quantiles=_QUANTILES)
        deciles = statistics.quantiles(Timer(self.device).sample(run), n=10, method="inclusive")
        return [deciles[round(10 * quantile) - 1] for quantile in _QUANTILES]

    # Remembering

    def disk_key(self, key: tuple[Any, ...]) -> str:
        """Goes beyond the user's key: a choice that is kept for good must be for like work."""
        function = innermost(self.tuner)
        constants = [self.named.get(p.name) for p in function.params if p.is_constexpr]
        spans = map(span, tensors_in(self.named.values()))
        magnitudes = [(end - begin).bit_length() for begin, end in spans]
        source = list(choices.source_of(function, set()))
        return choices.key_for((source, key, constants, magnitudes, self.configs), self.device)

    def recall(self, key: tuple[Any, ...]) -> Config | None:
        stored = choices.load(self.disk_key(key)) if _C.settings().cache_autotuning else None
        if stored is None or not self.fits(config := self.configs[stored.choice]):
            return None
        self.report(key, config, [(self.configs[n], times) for n, times in stored.timings], None)
        return config

    def remember(self, key: tuple[Any, ...], config: Config, ranking: _Ranking) -> None:
        if _C.settings().cache_autotuning:
            places = {id(each): place for place, each in enumerate(self.configs)}
            timings = [(places[id(each)], times) for each, times in ranking]
            choices.store(self.disk_key(key), choices.Record(places[id(config)], timings))
            show_warnings()

    # Reporting

    def show_progress(self, state: str | None) -> None:
        """Rewrites one line on a terminal, once tuning has taken a while. None erases it."""
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        if is_terminal and time.monotonic() - self.started > _QUIET_SECONDS:
            line = f"Tuning {self.name}: {state}" if state else ""
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def report(
        self, key: tuple[Any, ...], choice: Config, ranking: _Ranking, duration: float | None
    ) -> None:
        """`duration` is None for a choice that was remembered."""
        timings = {}
        with contextlib.suppress(TypeError):  # a config holds something unhashable
            timings = self.tuner.configs_timings = dict(ranking)
        if listener := knobs.autotuning.listener:
            listener(
                fn=innermost(self.tuner),
                key=key,
                best_config=choice,
                configs_timings=timings,
                duration=duration,
                cache_hit=duration is None,
            )
        if not _C.settings().print_autotuning:
            return
        how = "remembered from an earlier run" if duration is None else f"in {duration:.2f} s"
        lines = [f"Despina tuned {self.name} for {key}, {how}: {choice}"]
        for config, (median, *_) in ranking:
            if duration is not None and median < math.inf:
                lines.append(f"  {median * 1e3:10.2f} us  {config}")
        for config, error in self.skipped:
            lines.append(f"  {'skipped':>13}  {config}: {str(error).partition(os.linesep)[0]}")
        print("\n".join(lines), flush=True)
