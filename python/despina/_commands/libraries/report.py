"""Says, for one installed package, what Despina lacks of the Triton that it uses."""

from __future__ import annotations

import enum
import importlib.util
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import despina
from despina import _alias
from despina._base.unavailable import Unavailable
from despina._commands.libraries import lookup
from despina._commands.libraries.uses import Use, uses_in
from despina._inspect.words import counted, printable


class Verdict(enum.Enum):
    MISSING = "Missing. The code that uses these fails"
    GUARDED = "Missing, but the package checks for them"
    RAISES = "Not offered. These import, and raise when they are used"
    FOREIGN = "Not in the installed Triton either: they are for another version or another GPU"


class Gap(NamedTuple):
    name: str
    verdict: Verdict
    uses: list[Use]


def check_package(package: str) -> bool:
    """Prints the report. Returns whether the package was found, and nothing is missing."""
    name = package.replace("-", "_")
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    places = spec and (spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)
    if not places:
        print(f"{printable(package)}: not installed. Give the name that `import` takes.\n")
        return False
    roots = [Path(place) for place in places]
    uses = [use for root in roots for use in uses_in(name, root)]
    gaps = _gaps(uses)
    names, files = len({use.name for use in uses}), len({use.file for use in uses})
    print(f"{name} uses {counted(names, 'name')} of Triton's, in {counted(files, 'file')}.")
    for verdict in Verdict:
        if chosen := [gap for gap in gaps if gap.verdict is verdict]:
            print(f"\n  {verdict.value}:")
            for gap in chosen:
                print(printable(f"    {gap.name:<59} {_where(gap.uses, roots[0].parent)}"))
    is_whole = all(gap.verdict is not Verdict.MISSING for gap in gaps)
    print(f"\n  Despina has {'the others' if gaps else 'them all'}.\n" if uses else "")
    return is_whole


def _gaps(uses: list[Use]) -> list[Gap]:
    despina.install_as_triton()
    verdicts = {name: _first_gap(name) for name in {use.name for use in uses}}
    grouped = defaultdict[tuple[str, Verdict], list[Use]](list)
    for use in uses:
        if found := verdicts[use.name]:
            grouped[found].append(use)
    foreign = _lacking_in_triton([name for name, verdict in grouped if verdict is Verdict.MISSING])
    gaps = []
    for (name, verdict), its_uses in grouped.items():
        unguarded = [use for use in its_uses if not use.is_guarded]
        if verdict is Verdict.MISSING and (name in foreign or not unguarded):
            verdict = Verdict.FOREIGN if name in foreign else Verdict.GUARDED
        gaps.append(Gap(name, verdict, unguarded or its_uses))
    return sorted(gaps, key=lambda gap: gap.name)


def _first_gap(name: str) -> tuple[str, Verdict] | None:
    """The shortest prefix of `name` that Despina does not really have."""
    parts, values = name.split("."), lookup.look_up(name)
    for count, value in enumerate(values, 1):
        if isinstance(value, Unavailable):
            return ".".join(parts[:count]), Verdict.RAISES
    if len(values) < len(parts):
        return ".".join(parts[: len(values) + 1]), Verdict.MISSING
    return None


def _lacking_in_triton(names: list[str]) -> set[str]:
    """Empty if Triton is not installed."""
    if not names:
        return set()
    # Run by its path, the script would have its own folder's modules hide others.
    path = os.pathsep.join(_alias._without_alias(sys.path))
    script = f"import runpy; runpy.run_path({lookup.__file__!r}, run_name='__main__')"
    asked = subprocess.run(
        [sys.executable, "-c", script],
        input=" ".join(names),
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    return set(asked.stdout.split()) if asked.returncode == 0 else set()


def _where(uses: list[Use], root: Path) -> str:
    others = len({use.file for use in uses}) - 1
    first = f"{os.path.relpath(uses[0].file, root)}:{uses[0].line}"
    return f"{first}, and {counted(others, 'more file')}" if others else first
