"""The outcomes as a table, with notes on whatever needs more than a row."""

from __future__ import annotations

import dataclasses
import json
import math
import statistics
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from despina._commands.compare.trial import Outcome
from despina._inspect.words import counted, printable

_FORMAT = 1
_WIDTH = 96
ALARMING = ("different", "failed")


def table(outcomes: Sequence[Outcome]) -> str:
    is_timed = any(outcome.speedup for outcome in outcomes)
    header = ["kernel", "tensors", "result", "error", "Triton", "Despina", "speed-up"]
    rows = [row if is_timed else row[:4] for row in [header, *map(_row, outcomes)]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row, outcome in zip(rows, [None, *outcomes], strict=True):
        cells = (
            cell.ljust(width) if column < 3 else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append("  ".join(cells).rstrip())
        lines += [textwrap.indent(note, "    ") for note in (_notes(outcome) if outcome else ())]
    return printable("\n".join([*lines, "", *_summary(outcomes)]))


def _row(outcome: Outcome) -> list[str]:
    verdict = outcome.verdict
    error = max((each.error for each in outcome.differences), default=0.0)
    times = [
        f"{taken:.1f} us" if taken else "" for taken in (outcome.triton_us, outcome.despina_us)
    ]
    return [
        outcome.kernel,
        outcome.inputs,
        verdict.upper() if verdict in ALARMING else verdict,
        f"{error:.1e}" if error else "",
        *times,
        f"{outcome.speedup:.2f}x" if outcome.speedup else "",
    ]


def _notes(outcome: Outcome) -> Iterator[str]:
    if outcome.skipped or outcome.failure:
        yield textwrap.fill(outcome.skipped, _WIDTH) or outcome.failure
    for each in outcome.differences:
        if not each.is_close:
            yield (
                f"{each.argument}: {each.differing} of the {each.written} {each.dtype} elements "
                f"written differ, by up to {each.largest:.3g} (tolerance {each.tolerance:.1e})"
            )
    if outcome.triton_spread:
        yield f"Two runs under Triton differ too, with an error of {outcome.triton_spread:.1e}"
    if outcome.triton_config != outcome.despina_config:
        yield f"Triton chose  {outcome.triton_config}"
        yield f"Despina chose {outcome.despina_config}"


def _summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    yield f"{counted(len(outcomes), 'launch', 'launches')}: {counts}."
    if speedups := [outcome.speedup for outcome in outcomes if outcome.speedup]:
        mean = statistics.geometric_mean(speedups)
        yield f"Despina is {mean:.2f} times as fast, as a geometric mean of GPU times."


def as_json(outcomes: Sequence[Outcome], versions: dict[str, str]) -> str:
    def entry(outcome: Outcome) -> dict[str, Any]:
        differences = [
            {name: _finite(value) for name, value in each._asdict().items()}
            for each in outcome.differences
        ]
        fields = {name: _finite(value) for name, value in dataclasses.asdict(outcome).items()}
        derived = {"verdict": outcome.verdict, "speedup": outcome.speedup}
        return {**fields, **derived, "differences": differences}

    whole = {"format": _FORMAT, **versions, "launches": list(map(entry, outcomes))}
    return json.dumps(whole, indent=1) + "\n"


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    return "inf" if value == math.inf else value
