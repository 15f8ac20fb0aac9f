"""A profile as text for the terminal, and as notes for `explain`'s page."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from despina._commands.profile.lines import ACTIVITIES, Segment, Timeline
from despina._commands.profile.recorder import Study, Timed
from despina._inspect.explain.account import Account, account_of
from despina._inspect.explain.notes import Note
from despina._inspect.explain.report import Place
from despina._inspect.explain.resources import Fact
from despina._inspect.explain.text import short_place
from despina._inspect.words import counted

_SMALLEST_SHARE = 0.005
_FEW_SAMPLES = 200
_STRIP_WIDTH = 72
_SYMBOLS = dict(zip(ACTIVITIES, "#m|", strict=True))


def duration(milliseconds: float) -> str:
    if milliseconds < 1:
        return f"{1e3 * milliseconds:.1f} us"
    return f"{milliseconds:.2f} ms" if milliseconds < 1e3 else f"{milliseconds / 1e3:.2f} s"


def by_kernel(launches: Sequence[Timed]) -> Iterator[str]:
    counts = Counter(launch.name for launch in launches)
    totals = defaultdict[str, float](float)
    for launch in launches:
        totals[launch.name] += launch.duration
    whole = sum(totals.values())
    yield f"{'share':>7} {'total':>10} {'launches':>9} {'mean':>10}  kernel"
    for name, total in sorted(totals.items(), key=lambda item: -item[1]):
        mean = duration(total / counts[name])
        yield f"{total / whole:7.1%} {duration(total):>10} {counts[name]:9} {mean:>10}  {name}"


def by_line(study: Study) -> Iterator[str]:
    yield f"{study.kernel.name} on the grid {study.grid}, for {study.kernel._target.name}"
    yield from (f"  {fact.name}: {fact.value} {fact.detail}" for fact in _facts(study))
    has_waits = bool(study.kernel._target.chip)
    for role, weights in study.times.roles.items():
        if not weights:
            continue
        columns = "".join(f"{activity:>9}" for activity in ACTIVITIES if has_waits)
        whose = f", in the {role} warps" * (len(study.times.roles) > 1)
        yield f"\n{'share':>7} {'time':>10}{columns}  line{whose}"
        for place, shares in _ranked(weights):
            parts = "".join(f"{share:9.1%}" for share in shares if has_waits)
            time = duration(sum(shares) * study.times.plain)
            source = linecache.getline(place.file, place.line).strip()
            yield f"{sum(shares):7.1%} {time:>10}{parts}  {short_place(place)}  {source}"
    if has_waits:
        yield "\n  The first block over time (# work, m memory, | barrier):"
        yield from (f"  {name:<22} {strip}" for name, strip in _strips(study.times.timelines))


def account_with_times(study: Study) -> Account:
    account = account_of(study.kernel)
    has_waits = bool(study.kernel._target.chip)
    account.circumstances[:0] = _facts(study)
    if has_waits:
        for name, strip in _strips(study.times.timelines):
            account.circumstances.append(Fact(name.capitalize(), f"`{strip}`"))
        account.circumstances.append(Fact("Timelines", "`#` work, `m` memory, `|` barrier"))
    for role, weights in study.times.roles.items():
        for place, shares in _ranked(weights):
            text = f"{sum(shares):.1%}, {duration(sum(shares) * study.times.plain)}"
            parts = (f"{s:.1%} {name}" for s, name in zip(shares, ACTIVITIES, strict=True) if s)
            text += f", of the {role} warps: {', '.join(parts)}" * has_waits
            account.notes[place] = [Note("time", text), *account.notes.get(place, ())]
    return account


def _ranked(weights: Counter[Segment]) -> list[tuple[Place, list[float]]]:
    """Each line that matters, with its share of the whole for each activity."""
    whole = weights.total()
    places = dict.fromkeys(place for place, _ in weights)
    rows = [(place, [weights[place, each] / whole for each in ACTIVITIES]) for place in places]
    rows.sort(key=lambda row: -sum(row[1]))
    return [row for row in rows if sum(row[1]) >= _SMALLEST_SHARE]


def _facts(study: Study) -> Iterator[Fact]:
    times, target = study.times, study.kernel._target
    if target.chip and not target.is_card:
        yield Fact(
            "Simulated", "The shares are of instructions, and the times are the simulator's."
        )
    overhead = f"{times.profiled / times.plain - 1:+.1%}"
    detail = f"for one launch, and {duration(times.profiled)} ({overhead}) with its lines timed"
    yield Fact("Time", duration(times.plain), detail)
    if not target.chip:
        samples = times.roles["samples"].total()
        caution = ", too few to trust: give it larger tensors" * (samples < _FEW_SAMPLES)
        yield Fact("Lines", counted(samples, "sample"), f"in the kernel's code{caution}")
    if roofline := study.roofline:
        least = max(roofline.memory_time, roofline.compute_time)
        needs = [f"{roofline.bytes / 1e6:.3g} MB need {duration(roofline.memory_time)}"]
        if roofline.flops:
            needs += [f"{roofline.flops / 1e9:.3g} GFLOP need {duration(roofline.compute_time)}"]
        yield Fact("Roofline", f"{least / times.plain:.0%}", f"reached; {', and '.join(needs)}")


def _strips(timelines: Sequence[Timeline]) -> Iterator[tuple[str, str]]:
    """Each character shows the activity that took most of its time."""
    end = max((span.end for timeline in timelines for span in timeline.spans), default=1)
    width = end / _STRIP_WIDTH
    for timeline in timelines:
        columns = [Counter[str]() for _ in range(_STRIP_WIDTH)]
        for (_, activity), start, stop in timeline.spans:
            for at in range(max(int(start / width), 0), min(int(stop / width) + 1, _STRIP_WIDTH)):
                covered = min(stop, (at + 1) * width) - max(start, at * width)
                columns[at][_SYMBOLS[activity]] += round(100 * covered)
        strip = "".join(max(column, key=column.__getitem__, default=" ") for column in columns)
        yield timeline.name, strip.rstrip() + "..." * (not timeline.is_whole)
