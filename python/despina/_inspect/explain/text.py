"""An account as text for a terminal."""

from __future__ import annotations

import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from despina._inspect.explain.account import Account
from despina._inspect.explain.notes import Note
from despina._inspect.explain.report import Place
from despina._inspect.explain.resources import Fact
from despina._inspect.words import printable

_WIDTH = 100
_GUTTER = 6
#: Keeps a count with its instruction.
_UNBREAKABLE = "\N{NO-BREAK SPACE}"
_BOLD, _DIM, _GREEN, _YELLOW, _CYAN = 1, 2, 32, 33, 36
RANKING = "Costliest lines, by an estimate of their instructions"
LEGEND = (
    "Under a line, + is what the compiler did, - what it could not, and > what would allow that."
)

#: A line, and the terminal's code for its style.
_Styled = tuple[str, int | None]


def text(account: Account, coloured: bool = False) -> str:
    lines = [(printable(line), style) for line, style in _lines(account)]
    return "\n".join(
        f"\x1b[{style}m{line}\x1b[0m" if coloured and style else line for line, style in lines
    )


def _lines(account: Account) -> Iterator[_Styled]:
    yield f"{account.name}, compiled for {account.target}", _BOLD
    for fact in account.circumstances:
        yield from _fact(fact)
    if costliest := account.costliest():
        yield "", None
        yield f"  {RANKING}", _BOLD
    for place, share, source in costliest:
        where = f"{os.path.basename(place.file)}:{place.line}"
        yield f"{share:>{_GUTTER}.0%}  {where}  {source}"[:_WIDTH], None
    for excerpt in account.excerpts:
        yield "", None
        yield f"  {short_place(excerpt.start)}", _BOLD
        for place, source in excerpt.numbered():
            yield f"{place.line:>{_GUTTER}} | {source}".rstrip(), None
            margin = " " * _GUTTER + " | " + " " * min(len(source) - len(source.lstrip()), 16)
            for note in account.notes.get(place, ()):
                yield from _note(note, margin)
            if counts := account.instructions.get(place):
                yield from _filled(margin, "  ptx: ", instruction_list(counts), _DIM)
    yield "", None
    for fact in account.resources:
        yield from _fact(fact)


def _fact(fact: Fact) -> Iterator[_Styled]:
    words = f"{fact.value} {fact.detail}".rstrip()
    return _filled("  ", f"{fact.name:<15}", words, _YELLOW if fact.is_worrying else None)


def _note(note: Note, margin: str) -> Iterator[_Styled]:
    mark, style = ("- ", _YELLOW) if note.is_declined else ("+ ", _GREEN)
    yield from _filled(margin, mark, f"{note.topic}: {note.text}", style)
    if note.remedy:
        yield from _filled(margin, "  > ", note.remedy, _CYAN)


def _filled(margin: str, lead: str, words: str, style: int | None) -> Iterator[_Styled]:
    lines = textwrap.wrap(
        re.sub(r" (?=x\d+\b)", _UNBREAKABLE, words),
        _WIDTH,
        initial_indent=margin + lead,
        subsequent_indent=margin + " " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return ((line.replace(_UNBREAKABLE, " "), style) for line in lines)


def instruction_list(counts: Counter[str]) -> str:
    return ", ".join(f"{name} x{count}" if count > 1 else name for name, count in counts.items())


def short_place(place: Place) -> str:
    """Relative to the current folder, if it is within it."""
    return f"{place.file.removeprefix(os.getcwd() + os.sep)}:{place.line}"
