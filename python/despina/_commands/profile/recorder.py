"""Times every launch of a program, and takes a closer look at the first of each specialisation."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from despina._base.errors import TritonError
from despina._commands.intercepting import Launch, intercepting
from despina._commands.profile.lines import LineTimes, line_times
from despina._commands.profile.roofline import Roofline, roofline_of
from despina._commands.tuners import is_trial, marking_trials
from despina._commands.watching import Selection
from despina._compile.kernel import CompiledKernel
from despina._device.tensors import HOST
from despina._launch.tuning.copies import Copies, uses_by
from despina._launch.tuning.regions import Unsafe

#: The GPU idles for about 0.1 ms before each launch, so that the host has queued it by then.
_HEAD_START_CYCLES = 200_000


class Timed(NamedTuple):
    name: str
    #: When the host made the launch, in seconds, and the milliseconds that it ran for.
    issued: float
    duration: float


class Study(NamedTuple):
    kernel: CompiledKernel
    grid: tuple[int, ...]
    times: LineTimes
    roofline: Roofline | None


class Recorder:
    def __init__(self, selection: Selection) -> None:
        self.studies: list[Study] = []
        #: For a kernel's name, why it has no time by line.
        self.unstudied: dict[str, str] = {}
        self.captured = Counter[str]()
        self._selection = selection
        self._timed: list[Timed] = []
        self._pending = deque[tuple[str, float, Any, Any]]()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with intercepting(self._run), marking_trials():
            yield

    def launches(self) -> list[Timed]:
        with contextlib.suppress(RuntimeError):  # after a fault on the GPU, the rest are lost
            self._collect(waits=True)
        return self._timed

    def _run(self, launch: Launch) -> None:
        kernel, fn = launch.kernel, launch.kernel.src.fn
        if is_trial() or 0 in tuple(launch.grid):
            return launch.run()
        if launch.is_captured():
            self.captured[kernel.name] += 1
            return launch.run()
        device = launch.device()
        with _on_stream(launch, device):
            with self._lock:
                definition = fn._file, fn.starting_line_number
                if self._selection.admits(kernel.name, definition, kernel.hash):
                    self._study(launch, device)
            if device == HOST:
                issued = time.perf_counter()
                launch.run()
                self._timed.append(Timed(kernel.name, issued, 1e3 * (time.perf_counter() - issued)))
            else:
                self._run_between_events(launch)

    def _study(self, launch: Launch, device: int) -> None:
        """Only copies are written, so the program's results stay as they are."""
        kernel, grid, _, args = launch
        if not kernel._has_binary:
            self.unstudied[kernel.name] = "it runs on the reference evaluator"
            return
        try:
            with Copies(uses_by(kernel, grid, args), device) as copies:
                trial = Launch(kernel, grid, None, tuple(copies.of(args)))
                times = line_times(trial, copies.refresh)
                copies.refresh()
                is_simulated = device == HOST and kernel._target.chip
                has_rates = importlib.util.find_spec("torch") and not is_simulated
                roofline = roofline_of(trial) if has_rates else None
            self.studies.append(Study(kernel, tuple(map(int, grid)), times, roofline))
        except Unsafe as reason:
            self.unstudied[kernel.name] = f"it cannot be repeated on copies: {reason}"
        except TritonError as error:  # if the fault is the kernel's, its real launch raises it
            self.unstudied[kernel.name] = f"timing it failed: {error}"

    def _run_between_events(self, launch: Launch) -> None:
        cuda: Any = importlib.import_module("torch").cuda
        launch.kernel._init_handles()
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        issued = time.perf_counter()
        cuda._sleep(_HEAD_START_CYCLES)
        start.record()
        launch.run()
        end.record()
        with self._lock:
            self._pending.append((launch.kernel.name, issued, start, end))
            self._collect(waits=False)

    def _collect(self, waits: bool) -> None:
        while self._pending and (waits or self._pending[0][-1].query()):
            name, issued, start, end = self._pending.popleft()
            end.synchronize()
            self._timed.append(Timed(name, issued, start.elapsed_time(end)))


def _on_stream(launch: Launch, device: int) -> Any:
    """A context in which PyTorch's stream is the launch's."""
    if device == HOST:
        return contextlib.nullcontext()
    cuda: Any = importlib.import_module("torch").cuda
    stream, current = launch.stream_on(device), cuda.current_stream(device)
    if stream != current.cuda_stream:
        current = cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)
    return cuda.stream(current)
