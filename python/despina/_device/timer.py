"""Times work on a card or on the CPU."""

from __future__ import annotations

import contextlib
import importlib
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._device.tensors import HOST

#: Reading this many times the L2's size leaves nothing else in it.
_EVICTION_FACTOR = 4
#: Evictions queued ahead of a batch, about 70 microseconds each, for the host to get a lead.
_HEAD_STARTS = (4, 32, 128)
#: A sample takes about this long, within these bounds on its runs.
_SAMPLE_MS = 10.0
_SAMPLE_RUNS = (3, 25)


class Run(NamedTuple):
    """`work` is timed. `before` and `after` are not."""

    work: Callable[[], object]
    before: Callable[[], object] = lambda: None
    after: Callable[[], object] = lambda: None

    def perform(self) -> None:
        self.before()
        self.work()
        self.after()


class Timer:
    """On a card, each run starts with a cold L2, and none of the host's time is counted."""

    def __init__(self, device: int) -> None:
        self._device = device
        if device == HOST:
            return
        self._torch: Any = importlib.import_module("torch")
        self._filler = None
        self._lead = 0
        l2_bytes = _C.card_identity(device)[2]
        with contextlib.suppress(self._torch.cuda.OutOfMemoryError):  # then the L2 stays warm
            self._filler = self._torch.zeros(
                l2_bytes * _EVICTION_FACTOR // 4, dtype=self._torch.float32, device=f"cuda:{device}"
            )

    def time(self, runs: Sequence[Run]) -> list[float]:
        """The milliseconds that each run takes."""
        if self._device == HOST:
            return [_time_on_host(run) for run in runs]
        self._lead = max(self._lead - 1, 0)  # the host may be less busy by now
        with self._torch.cuda.device(self._device):
            while True:
                times, late = self._time_on_card(runs)
                if late <= len(runs) // 4 or self._lead + 1 == len(_HEAD_STARTS):
                    return times
                self._lead += 1

    def sample(self, run: Run) -> list[float]:
        """Enough times of one run to compare it with another that is timed apart."""
        estimate = min(self.time([run] * 2))  # the very first run pays for loading the code
        least, most = _SAMPLE_RUNS
        return self.time([run] * max(least, round(_SAMPLE_MS / max(estimate, _SAMPLE_MS / most))))

    def _time_on_card(self, runs: Sequence[Run]) -> tuple[list[float], int]:
        """Also counts the runs that the card had to wait for, whose times are too long."""
        event = self._torch.cuda.Event
        marks = [(event(enable_timing=True), event(enable_timing=True)) for _ in runs]
        late = 0
        for _ in range(_HEAD_STARTS[self._lead]):
            self._evict()
        for run, (start, end) in zip(runs, marks, strict=True):
            run.before()
            for _ in range(1 + self._lead):
                self._evict()
            start.record()
            run.work()
            end.record()
            late += start.query()
            run.after()
        self._torch.cuda.current_stream().synchronize()
        return [start.elapsed_time(end) for start, end in marks], late

    def _evict(self) -> None:
        # By reading: writing would leave dirty lines for the timed work to flush.
        if self._filler is not None:
            self._filler.sum()


def _time_on_host(run: Run) -> float:
    run.before()
    start = time.perf_counter()
    run.work()
    elapsed = time.perf_counter() - start
    run.after()
    return elapsed * 1e3
