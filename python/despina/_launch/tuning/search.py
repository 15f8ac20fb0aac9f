"""Finds the fastest of some candidates, with few runs.

Each candidate is first timed a few times, as soon as it is ready. Those near the best then run in
rounds, and the field narrows as the evidence grows. A busy card lowers its clock by 10% within a
tenth of a second, so times from different moments cannot be compared: the field runs in sweeps,
and a run counts only relative to the others in its sweep.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_T = TypeVar("_T")

#: Runs each of some candidates once, in order, and gives each run's time in milliseconds.
Measure = Callable[[Sequence[_T]], list[float]]
#: One run's time for each candidate in the field, by the candidate's number.
_Sweep = dict[int, float]

_SCREENING_RUNS = 3
#: A candidate that takes this many times the best is not run again.
_HOPELESS = 3.0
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
    """Each candidate with its time, the winner first. `candidates` may take a while to yield.

    One whose time is infinite cannot run, and is left out.
    """
    entrants, times = _screen(candidates, measure)
    if not entrants:
        return []
    field = list(range(len(entrants)))
    sweeps: list[_Sweep] = []
    for number, margin in enumerate(_MARGINS):
        best = min(times[index] for index in field)
        field = [index for index in field if times[index] <= best * margin + _RESOLUTION_MS]
        if len(field) == 1 or (number >= 2 and best * len(sweeps) > _BUDGET_MS):
            break
        orders = _orders(field, best)
        results = iter(measure([entrants[index] for order in orders for index in order]))
        sweeps += [{i: max(next(results), _RESOLUTION_MS) for i in order} for order in orders]
        shares = _shares(field, sweeps)
        for index, share in shares.items():
            times[index] = best * share / min(shares.values())

    order = sorted(range(len(entrants)), key=lambda index: (index not in field, times[index]))
    return [(entrants[index], times[index]) for index in order]


def _screen(candidates: Iterable[_T], measure: Measure[_T]) -> tuple[list[_T], list[float]]:
    entrants: list[_T] = []
    times: list[float] = []
    for candidate in candidates:
        time = min(measure([candidate] * 2))  # the very first run pays for loading the code
        if time < _HOPELESS * min(times, default=time):
            time = min(time, *measure([candidate] * _SCREENING_RUNS))
        if time < math.inf:
            entrants.append(candidate)
            times.append(time)
    # One that looks slow may have run while something else kept the machine busy.
    for index, time in enumerate(times):
        if _MARGINS[0] * min(times) < time < _HOPELESS * min(times):
            times[index] = min(time, *measure([entrants[index]]))
    return entrants, times


def _orders(field: list[int], time: float) -> list[list[int]]:
    """One round's sweeps. They go forwards and backwards in turn, which cancels a steady drift."""
    least, most = _ROUND_RUNS
    runs = max(least, min(most, round(_ROUND_MS / max(time, _RESOLUTION_MS))))
    return [field, field[::-1]] * ((runs + 1) // 2)


def _shares(field: list[int], sweeps: list[_Sweep]) -> dict[int, float]:
    """Each candidate's usual time, as a multiple of the middle time in a sweep."""
    middles = [statistics.median_low(sweep[index] for index in field) for sweep in sweeps]
    return {
        index: _typical([s[index] / middle for s, middle in zip(sweeps, middles, strict=True)])
        for index in field
    }


def _typical(samples: list[float]) -> float:
    """The mean of the middle half, which ignores a stall and still sees less than one tick."""
    quarter = len(samples) // 4
    if not quarter:
        return min(samples)
    return statistics.fmean(sorted(samples)[quarter:-quarter])
