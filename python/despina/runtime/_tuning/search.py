"""Finds the fastest of some candidates, with few runs.

Each candidate is first timed a few times, as soon as it is ready. Those near the best then run in
rounds, taking turns, so that a change in the card's clock or temperature falls on all alike. The
field narrows as the evidence grows.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_T = TypeVar("_T")

#: Runs each of some candidates once, in order, and gives each run's time in milliseconds.
Measure = Callable[[Sequence[_T]], list[float]]

_SCREENING_RUNS = 3
#: A candidate whose first run takes this many times the best is not run again.
_HOPELESS = 2.0
#: For each round, how many times the leader's time a candidate may take and still be in it.
_MARGINS = (1.25, 1.12, 1.06, 1.04, 1.03, 1.02, 1.02, 1.02)
#: Each round gives a candidate about this long, within these bounds on its runs.
_ROUND_MS = 6.0
_ROUND_RUNS = (2, 8)
#: Rounds after the second stop once the leader has run for this long.
_BUDGET_MS = 150.0
#: Events tick too coarsely to rank times that are closer than this.
_RESOLUTION_MS = 2e-4


def find_fastest(candidates: Iterable[_T], measure: Measure[_T]) -> list[tuple[_T, float]]:
    """Each candidate with its time, the winner first. `candidates` may take a while to yield."""
    entrants: list[_T] = []
    times: list[float] = []
    for candidate in candidates:
        # The very first run pays for loading the code.
        time = min(measure([candidate] * 2))
        if not times or time < _HOPELESS * min(times):
            time = min(time, *measure([candidate] * _SCREENING_RUNS))
        entrants.append(candidate)
        times.append(time)
    if not entrants:
        return []

    field = list(range(len(entrants)))
    samples: list[list[float]] = [[] for _ in entrants]
    for number, margin in enumerate(_MARGINS):
        leader = min(field, key=times.__getitem__)
        field = [i for i in field if times[i] <= times[leader] * margin + _RESOLUTION_MS]
        if len(field) == 1 or (number >= 2 and sum(samples[leader]) > _BUDGET_MS):
            break
        schedule = _schedule(field, times[leader])
        for index, time in zip(schedule, measure([entrants[i] for i in schedule]), strict=True):
            samples[index].append(time)
        for index in field:
            times[index] = _typical(samples[index])

    order = sorted(range(len(entrants)), key=lambda i: (i not in field, times[i]))
    return [(entrants[index], times[index]) for index in order]


def _schedule(field: list[int], time: float) -> list[int]:
    """Goes through the field forwards and backwards in turn, which cancels a steady drift."""
    least, most = _ROUND_RUNS
    runs = max(least, min(most, round(_ROUND_MS / max(time, _RESOLUTION_MS))))
    return [*field, *reversed(field)] * ((runs + 1) // 2)


def _typical(samples: list[float]) -> float:
    """The mean of the middle half, which ignores a stall and still sees less than one tick."""
    quarter = len(samples) // 4
    if not quarter:
        return min(samples)
    return statistics.fmean(sorted(samples)[quarter:-quarter])
