"""Finds how one launch's time divides among its source lines."""

from __future__ import annotations

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from despina import _C
from despina._commands.intercepting import Launch
from despina._device.tensors import HOST
from despina._device.timer import Run, Timer
from despina._inspect.explain.report import Place
from despina._inspect.instrumented import Instrumented, words

#: In the order of csrc/support/LineClocks.h. A CPU's samples all count as the first.
ACTIVITIES = ("work", "memory", "barrier")
_, _WARPGROUPS, _TIMELINE_LENGTH, _STRIPES = _C.CLOCK_LAYOUT
_WARPS_PER_GROUP = 4
_CLOCK_PERIOD = 2**32

_SAMPLE_NANOSECONDS = 200_000
#: Plain and sampled runs take turns, so that a machine that slows down slows both.
_ROUNDS, _ROUND_MS, _MOST_RUNS = 8, 25.0, 1000

Segment = tuple[Place, str]


class Span(NamedTuple):
    """Its times are cycles on a GPU, and samples on a CPU."""

    segment: Segment
    start: int
    end: int


class Timeline(NamedTuple):
    name: str
    spans: list[Span]
    is_whole: bool = True


class LineTimes(NamedTuple):
    #: For each role, the cycles or samples of each segment. The first role computes the result.
    roles: dict[str, Counter[Segment]]
    timelines: list[Timeline]
    #: The microseconds in one unit of a timeline.
    tick: float
    #: The milliseconds of one launch, as it is and while its lines are timed.
    plain: float
    profiled: float


def line_times(launch: Launch, refresh: Callable[[], object]) -> LineTimes:
    """Runs it many times, each after `refresh`."""
    return (_by_clocks if launch.kernel._target.chip else _by_samples)(launch, refresh)


def _by_clocks(launch: Launch, refresh: Callable[[], object]) -> LineTimes:
    kernel, grid, _, args = launch
    device = launch.device()
    twin = Instrumented(kernel, lambda native: _C.mark_lines(native, True), ["*i64"])
    places = [Place(file, line) for file, line, _ in twin.legend]
    segments = list(itertools.product(places, ACTIVITIES))
    timeline_words = _WARPGROUPS * _TIMELINE_LENGTH
    clocks = words(timeline_words + _STRIPES * _WARPGROUPS * len(segments), 0, device)

    def clear() -> None:
        refresh()
        clocks[:] = 0

    timer = Timer(device)
    plain = timer.sample(Run(launch.run, refresh))
    profiled = timer.sample(Run(lambda: twin.start(grid, None, args, clocks), clear))

    traces = clocks[:timeline_words].reshape(_WARPGROUPS, -1).tolist()
    cycles = clocks[timeline_words:].reshape(_STRIPES, _WARPGROUPS, -1).sum(0).tolist()
    origin = traces[0][-1] % _CLOCK_PERIOD
    roles = defaultdict[str, Counter[Segment]](Counter)
    timelines = []
    for group, role in enumerate(_roles(twin, is_general=twin.general_launches > 0)):
        roles[role] += Counter(dict(zip(segments, cycles[group], strict=True)))
        spans = _spans(traces[group], segments, origin)
        timelines.append(Timeline(f"warpgroup {group}, {role}", spans, not traces[group][0]))
    kilohertz = 1e6 if device == HOST else _C.card_properties(device)["sm_clock_rate"]
    medians = statistics.median(plain), statistics.median(profiled)
    return LineTimes(dict(roles), timelines, 1e3 / kilohertz, *medians)


def _roles(twin: Instrumented, is_general: bool) -> Iterator[str]:
    """One for each warpgroup. A producer is the last."""
    ran = twin.general if is_general else twin
    groups = -(-ran.metadata.num_warps // _WARPS_PER_GROUP)
    has_producer = "gpu.partitions" in ran.asm["gpu"]
    yield from ["consumer" if has_producer else "compute"] * (groups - has_producer)
    yield from ["producer"] * has_producer


def _spans(trace: list[int], segments: list[Segment], origin: int) -> list[Span]:
    marks = [divmod(word, _CLOCK_PERIOD) for word in reversed(trace) if word]
    # The clock wraps, and a warp may start a little before the first.
    half = _CLOCK_PERIOD // 2
    times = [(clock - origin + half) % _CLOCK_PERIOD - half for _, clock in marks]
    return [
        Span(segments[number - 1], start, end)
        for (number, _), start, end in zip(marks, times, times[1:], strict=False)
    ]


def _by_samples(launch: Launch, refresh: Callable[[], object]) -> LineTimes:
    kernel, grid, _, args = launch
    twin = Instrumented(kernel, lambda native: _C.mark_lines(native, False), [])
    segments = [None, *((Place(file, line), ACTIVITIES[0]) for file, line, _ in twin.legend)]
    timer = Timer(HOST)
    original, marked = Run(launch.run, refresh), Run(lambda: twin.start(grid, None, args), refresh)
    plain, profiled = list[float](), list[float]()

    def sample(runs: int) -> list[Segment | None]:
        def work() -> None:
            profiled.extend(timer.time([marked] * runs))

        is_general = twin.general_launches > 0
        numbers = _C.sample_lines(twin._native, is_general, _SAMPLE_NANOSECONDS, work)
        return [segments[number] for number in numbers]

    estimate = min(timer.time([original, marked, original]))  # the first runs load the code
    runs = min(max(round(_ROUND_MS / estimate), 1), _MOST_RUNS)
    samples = Counter[Segment]()
    for _ in range(_ROUNDS if estimate < _ROUNDS * _ROUND_MS else 1):
        plain += timer.time([original] * runs)
        samples.update(filter(None, sample(runs)))

    spans, start = [], 0
    for segment, equal in itertools.groupby(itertools.dropwhile(lambda each: not each, sample(1))):
        end = start + len(list(equal))
        spans += [Span(segment, start, end)] if segment else []
        start = end
    timelines = [Timeline("launching thread", spans)]
    # Other processes only ever add to a time.
    return LineTimes(
        {"samples": samples}, timelines, _SAMPLE_NANOSECONDS / 1e3, min(plain), min(profiled)
    )
