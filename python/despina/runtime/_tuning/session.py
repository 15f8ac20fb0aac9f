"""One choice by an autotuner: prune, recall or compile and time, then remember."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from despina import _C
from despina.compiler._kernel import CompiledKernel, compiling_in_background, show_warnings
from despina.compiler.errors import CompileTimeAssertionFailure
from despina.runtime import _tensors
from despina.runtime._messages import at_caller
from despina.runtime._tuning import choices
from despina.runtime._tuning.search import find_fastest
from despina.runtime._tuning.snapshot import Snapshot, Unrestorable
from despina.runtime._tuning.timer import Run, Timer
from despina.runtime.autotuner import Autotuner, Config, _innermost
from despina.runtime.errors import OutOfResources, PTXASError
from despina.runtime.jit import _dependencies

#: A config that raises one of these is skipped. Any other error is the user's to see.
_UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
_GPU_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_QUIET_SECONDS = 2.0

# Two searches at once would spoil each other's times.
_searching = threading.RLock()
os.register_at_fork(after_in_child=_searching._at_fork_reinit)  # type: ignore[attr-defined]


class _Candidate(NamedTuple):
    config: Config
    kernel: Any


def tune(
    tuner: Autotuner,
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
        session = _Session(tuner, grid, args, kwargs)
        if len(session.configs) > 1 and (warmup or _is_capturing(device)):
            excuse = None if warmup else "while a CUDA graph is captured"
            return session.recall(key, device) or session.stand_in(excuse)
        config = tuner.cache[key] = session.choose(key, device)
        if not warmup:
            named = tuner._named(config, args, kwargs)
            session.zero(named)
            tuner.pre_hook(named, reset_only=True)
        return config


def compile_all(
    tuner: Autotuner, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any]:
    with _searching:
        session = _Session(tuner, grid, args, kwargs)
        kernels = [candidate.kernel for candidate in session.candidates(load=False)]
        session.require_any(kernels)
        return kernels


def _is_capturing(device: int) -> bool:
    return device != _tensors.HOST and _C.is_capturing(device, _tensors.current_stream(device))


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
        self, tuner: Autotuner, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self.tuner = tuner
        self.name = tuner.base_fn.__name__
        self.grid = grid
        self.args = args
        self.kwargs = kwargs
        self.named = {**dict(zip(tuner.arg_names, args, strict=False)), **kwargs}
        self.skipped: list[tuple[Config, Exception]] = []
        #: The errors that the post-hook has been given.
        self.told: list[Exception] = []
        self.ignores_gpu_options = False
        self.snapshot = Snapshot()
        self.started = time.monotonic()
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        try:
            self.configs = tuner.prune_configs({**kwargs, "grid": grid, "warmup": False})
        finally:
            tuner.nargs = None

    def choose(self, key: tuple[Any, ...], device: int) -> Config:
        if len(self.configs) == 1:
            return self.configs[0]
        if device == _tensors.HOST and self.tuner._do_bench is None:
            self.ignores_gpu_options = True
            are_alike = all(_differ_only_on_gpu(self.configs[0], each) for each in self.configs)
            # The evaluator's and the simulator's times say nothing about any real machine.
            if are_alike or not self.runs_natively():
                return self.first_that_fits()
        if config := self.recall(key, device):
            self.report(key, config, "remembered from an earlier run", [])
            return config

        try:
            ranking = self.search(device)
        except Unrestorable as kind:
            return self.stand_in(f"because trials could not restore a {kind}")
        self.tuner.bench_time = time.monotonic() - self.started
        with contextlib.suppress(TypeError):  # a config holds something unhashable
            unfit = {config: math.inf for config, _ in self.skipped}
            self.tuner.configs_timings = unfit | dict(ranking)
        config = ranking[0][0]
        self.report(key, config, f"in {self.tuner.bench_time:.2f} s", ranking)
        self.remember(key, device, config)
        return config

    def stand_in(self, excuse: str | None) -> Config:
        """A config for a call that cannot be timed."""
        if excuse:
            problem = f"kernel '{self.name}' cannot be tuned {excuse}"
            warnings.warn(f"{problem}, so it gets its first config", RuntimeWarning, stacklevel=2)
        return self.first_that_fits()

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
            yield
        except _UNFIT as error:
            self.skipped.append((config, error))

    def compile(self, config: Config) -> Any:
        return self.tuner._run_config(config, self.grid, True, self.args, self.kwargs)

    def runs_natively(self) -> bool:
        """Even on the native back end, a kernel with inline PTX does not."""
        if not _C.target_for(_tensors.HOST).processor:
            return False
        with compiling_in_background(), contextlib.suppress(*_UNFIT):
            kernel = self.compile(self.configs[0])
            return not isinstance(kernel, CompiledKernel) or kernel._native.is_host_code
        return True

    def fits(self, config: Config) -> bool:
        with self.skipping_unfit(config):
            if isinstance(kernel := self.compile(config), CompiledKernel):
                kernel._init_handles()
            return True
        return False

    def candidates(self, load: bool = True) -> Iterator[_Candidate]:
        """Starts every config compiling, then yields each one that fits as it becomes ready."""
        started: list[_Candidate] = []
        with compiling_in_background():
            for config in self.configs:
                if self.ignores_gpu_options and any(
                    _differ_only_on_gpu(config, earlier.config) for earlier in started
                ):
                    continue
                with self.skipping_unfit(config):
                    started.append(_Candidate(config, self.compile(config)))
        for done, candidate in enumerate(started):
            self.show_progress(f"config {done + 1} of {len(started)}")
            with self.skipping_unfit(candidate.config):
                if isinstance(candidate.kernel, CompiledKernel):
                    candidate.kernel._finish()
                    if load:
                        candidate.kernel._init_handles()
                yield candidate

    # Timing

    def search(self, device: int) -> list[tuple[Config, Any]]:
        """Each config that fits, with its time, the fastest first."""
        tuner = self.tuner
        named_by_user = self.arguments(tuner.restore_value, "restore_value", self.named)
        has_hooks = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        try:
            # There is no telling what a hook changes.
            if has_hooks or any(config.pre_hook for config in self.configs):
                self.snapshot.save(self.named.values())
            self.snapshot.save(self.arguments(tuner.reset_to_zero, "reset_to_zero", self.named))
            self.snapshot.save(named_by_user)
            self.snapshot.keep_fresh(named_by_user, named_by_user)
            ranking = self.time_with_do_bench() if tuner._do_bench else self.time_on(device)
            self.tell_hooks_of_skips()
        finally:
            self.snapshot.restore_all()
            self.show_progress(None)
        self.require_any(ranking)
        return ranking

    def tell_hooks_of_skips(self) -> None:
        """To the user's hooks, a config that does not fit is a trial that failed."""
        for config, error in self.skipped:
            if not any(error is told for told in self.told):
                named = self.tuner._named(config, self.args, self.kwargs)
                self.tuner.pre_hook(named)
                self.tuner.post_hook(named, exception=error)

    def protected_candidates(self) -> Iterator[_Candidate]:
        for candidate in self.candidates():
            read = written = list(self.named.values())
            if isinstance(candidate.kernel, CompiledKernel):
                read, written = candidate.kernel._touched(self.named)
            self.snapshot.save(written)
            self.snapshot.keep_fresh(read, written)
            yield candidate

    def time_on(self, device: int) -> list[tuple[Config, Any]]:
        timer = Timer(device)

        def measure(configs: Sequence[Config]) -> list[float]:
            # The general variant is compiled by the first launch that needs it, and may not fit.
            with self.skipping_unfit(configs[0]):
                return timer.time([self.trial(config) for config in configs])
            return [math.inf] * len(configs)

        return find_fastest((config for config, _ in self.protected_candidates()), measure)

    def time_with_do_bench(self) -> list[tuple[Config, Any]]:
        def perform(trial: Run) -> None:
            trial.before()
            trial.work()
            trial.after()

        timings = []
        for config, _ in self.protected_candidates():
            with self.skipping_unfit(config):
                call = functools.partial(perform, self.trial(config))
                timings.append((config, self.tuner.do_bench(call, quantiles=(0.5, 0.2, 0.8))))
        return sorted(timings, key=lambda timing: timing[1])

    def trial(self, config: Config) -> Run:
        tuner = self.tuner
        named = tuner._named(config, self.args, self.kwargs)
        keywords = {**self.kwargs, **config.all_kwargs(), "grid": self.grid, "warmup": False}

        def before() -> None:
            self.snapshot.restore_inputs()
            self.zero(named)
            if config.pre_hook:
                config.pre_hook(named)
            tuner.pre_hook(named)

        def work() -> None:
            try:
                tuner.fn.run(*self.args, **keywords)
            except Exception as error:
                self.told.append(error)
                tuner.post_hook(named, exception=error)
                raise

        return Run(work, before, lambda: tuner.post_hook(named, exception=None))

    def zero(self, named: dict[str, Any]) -> None:
        targets = self.arguments(self.tuner.reset_to_zero, "reset_to_zero", named)
        for tensor in _tensors.tensors_in(targets):
            getattr(tensor, "data", tensor).zero_()

    def arguments(self, names: Sequence[str], option: str, named: dict[str, Any]) -> list[Any]:
        for name in names:
            if name not in self.tuner.arg_names:
                problem = f"{option} names '{name}', which is no parameter of kernel '{self.name}'"
                raise ValueError(at_caller(problem))
        return [named.get(name) for name in names]

    # Remembering

    def disk_key(self, key: tuple[Any, ...], device: int) -> str:
        """Goes beyond the user's key: a choice that is kept for good must be for like work."""
        function = _innermost(self.tuner)
        constants = [self.named.get(p.name) for p in function.params if p.is_constexpr]
        spans = map(_tensors.span, _tensors.tensors_in(self.named.values()))
        magnitudes = [(end - begin).bit_length() for begin, end in spans]
        source = list(_dependencies(function, set(), library=False))
        return choices.key_for((source, key, constants, magnitudes, self.configs), device)

    def recall(self, key: tuple[Any, ...], device: int) -> Config | None:
        if not _C.settings().cache_autotuning:
            return None
        choice = choices.load(self.disk_key(key, device))
        config = None if choice is None else self.configs[choice]
        return config if config and self.fits(config) else None

    def remember(self, key: tuple[Any, ...], device: int, config: Config) -> None:
        if _C.settings().cache_autotuning:
            choices.store(self.disk_key(key, device), self.configs.index(config))
            show_warnings()

    # Reporting

    def show_progress(self, state: str | None) -> None:
        """Rewrites one line on a terminal, once tuning has taken a while. None erases it."""
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        if is_terminal and time.monotonic() - self.started > _QUIET_SECONDS:
            line = f"Tuning {self.name}: {state}" if state else ""
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def report(
        self, key: tuple[Any, ...], choice: Config, how: str, ranking: list[tuple[Config, Any]]
    ) -> None:
        if not _C.settings().print_autotuning:
            return
        lines = [f"Despina tuned {self.name} for {key}, {how}: {choice}"]
        for config, taken in ranking:
            median = taken[0] if isinstance(taken, Sequence) else taken
            lines.append(f"  {median * 1e3:10.2f} us  {config}")
        for config, error in self.skipped:
            lines.append(f"  {'skipped':>13}  {config}: {str(error).partition(os.linesep)[0]}")
        print("\n".join(lines), flush=True)
