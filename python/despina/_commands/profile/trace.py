"""A profile in the Trace Event Format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
import linecache
from collections.abc import Iterator, Sequence
from typing import Any

from despina._commands.profile.recorder import Study, Timed
from despina._inspect.explain.text import short_place

#: How every trace begins.
SIGNATURE = rb'\{"generator": "despina profile"'


def trace(launches: Sequence[Timed], studies: Sequence[Study]) -> str:
    events = list(_launches(launches))
    for process, study in enumerate(studies, 2):
        events += _timelines(process, study)
    return json.dumps({"generator": "despina profile", "traceEvents": events})


def _name(kind: str, process: int, thread: int, name: str) -> dict[str, Any]:
    return {
        "ph": "M",
        "name": f"{kind}_name",
        "pid": process,
        "tid": thread,
        "args": {"name": name},
    }


def _launches(launches: Sequence[Timed]) -> Iterator[dict[str, Any]]:
    """Each starts when the host made it, or else when the one before it ends."""
    yield _name("process", 1, 1, "launches")
    origin = min((launch.issued for launch in launches), default=0.0)
    end = 0
    for name, issued, milliseconds in launches:
        start = max(round(1e9 * (issued - origin)), end)
        end = start + round(1e6 * milliseconds)
        yield {"ph": "X", "name": name, "pid": 1, "tid": 1} | _interval(start, end)


def _timelines(process: int, study: Study) -> Iterator[dict[str, Any]]:
    yield _name("process", process, 0, f"{study.kernel.name} on the grid {study.grid}")
    timelines, nanoseconds = study.times.timelines, 1e3 * study.times.tick
    origin = min((span.start for timeline in timelines for span in timeline.spans), default=0)
    for number, timeline in enumerate(timelines):
        thread = 100 * process + number
        yield _name("thread", process, thread, timeline.name)
        for (place, activity), *ends in timeline.spans:
            source = linecache.getline(place.file, place.line).strip()
            name = f"{place.line}: {source}" + f" ({activity})" * (activity != "work")
            event = {"ph": "X", "name": name, "cat": activity, "pid": process, "tid": thread}
            event |= _interval(*(round((each - origin) * nanoseconds) for each in ends))
            yield event | {"args": {"line": short_place(place)}}


def _interval(start: int, end: int) -> dict[str, Any]:
    """From whole nanoseconds, so that rounding makes no neighbours overlap."""
    return {"ts": start / 1e3, "dur": (end - start) / 1e3}
