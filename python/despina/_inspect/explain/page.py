"""Accounts as one HTML page that loads nothing. `data-place` ties an element to a source line."""

from __future__ import annotations

import base64
import builtins
import hashlib
import keyword
import re
from collections.abc import Iterator, Sequence
from importlib import resources

from despina._base.version import __version__
from despina._inspect.explain import layout_pictures, pipeline_pictures, ptx
from despina._inspect.explain.account import Account, Listing
from despina._inspect.explain.library_calls import is_step, library_calls
from despina._inspect.explain.markup import Markup, tag
from despina._inspect.explain.notes import Note
from despina._inspect.explain.report import Layout, Op, Place, Report, Tile
from despina._inspect.explain.resources import Fact
from despina._inspect.explain.sources import Excerpt
from despina._inspect.explain.text import RANKING, instruction_list, short_place
from despina._inspect.words import counted

_PYTHON_TOKEN = re.compile(
    r"""(?P<comment>\#.*)|(?P<string>\"\"\"[\s\S]*?\"\"\"|"[^"\n]*"|'[^'\n]*')"""
    r"""|(?P<number>\b\d[\w.]*)|(?P<name>\w+)"""
)
_MNEMONIC = re.compile(r"""^[\s{]*(?:@\S+ )?(?:%[^=]*= )?([a-z][\w.:]*)""")
_NOTABLE_OPS = {
    *(f"tile.{name}" for name in ("load", "store", "read", "dot", "reduce")),
    *(
        f"gpu.{name}"
        for name in (
            "tensor_mma",
            "wgmma",
            "mma",
            "fma_dot",
            "mapped_read",
            "tma_load",
            "async_copy",
        )
    ),
}
_PURPOSES = {
    "tile.load": "loaded",
    "tile.store": "stored",
    "tile.atomic": "updated",
    "tile.reduce": "reduced",
    "tile.scan": "scanned",
    "gpu.async_copy": "copied",
    "gpu.shared_load": "read from shared memory",
    "gpu.wgmma": "in a dot",
    "gpu.mma": "in a dot",
    "gpu.tensor_load": "read from tensor memory",
    "gpu.tensor_store": "written to tensor memory",
    "gpu.fma_dot": "in a dot",
    "gpu.convert_layout": "converted",
}
#: How every page begins.
SIGNATURE = rb"<!DOCTYPE html>\n<html[^\n]*: Despina explain</title>"


def page(accounts: Sequence[Account]) -> str:
    style, script = _asset("page.css"), _asset("page.js")
    # Even if some text did get through as markup, it could neither run nor fetch anything.
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    names = list(dict.fromkeys(account.name for account in accounts))
    head = tag(
        "head",
        Markup('<meta charset="utf-8">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"{', '.join(names)}: Despina explain"),
        tag("style", style),
    )
    brand = tag("span", "Despina ", tag("small", __version__), class_="brand")
    kernels = (_KernelPage(account).section(number) for number, account in enumerate(accounts))
    body = tag("body", tag("nav", brand, _tabs(accounts)), kernels, tag("script", script))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _tabs(accounts: Sequence[Account]) -> Iterator[Markup]:
    names = [account.name for account in accounts]
    for number, name in enumerate(names):
        ordinal = f" ({names[: number + 1].count(name)})" * (names.count(name) > 1)
        yield tag("a", name + ordinal, href=f"#kernel-{number}")


def _asset(name: str) -> Markup:
    return Markup(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


class _KernelPage:
    def __init__(self, account: Account) -> None:
        self.account = account
        places = (place for excerpt in account.excerpts for place, _ in excerpt.numbered())
        self.links = {place: str(number) for number, place in enumerate(places)}

    def section(self, number: int) -> Markup:
        account = self.account
        pictures = list(self.pictures(account.report)) if account.report else []
        *stages, code = account.listings.items()
        panes = [self.pane(stages)] * bool(stages) + [self.pane([code])]
        return tag(
            "section",
            tag("h1", account.name, " ", tag("small", f"compiled for {account.target}")),
            tag("div", map(_tile, account.resources), class_="tiles"),
            tag("dl", map(_definition, account.circumstances), class_="card"),
            self.ranking(),
            tag("div", self.source(), tag("div", panes, class_="listings"), class_="linked"),
            pictures,
            id=f"kernel-{number}",
            class_="kernel",
        )

    def ranking(self) -> list[Markup]:
        rows = [
            tag("div", tag("dt", self.chip(place, f"{share:.0%}")), tag("dd", tag("code", source)))
            for place, share, source in self.account.costliest()
        ]
        return [tag("dl", tag("b", RANKING), rows, class_="card ranking")] * bool(rows)

    # Source and listings

    def source(self) -> Markup:
        hint = tag("span", "Click a line, in any pane or picture, to follow it", class_="hint")
        excerpts = (part for excerpt in self.account.excerpts for part in self.excerpt(excerpt))
        header = tag("header", tag("span", "Source", class_="title"), hint)
        return tag("div", header, tag("div", excerpts, class_="code source"), class_="pane card")

    def excerpt(self, excerpt: Excerpt) -> Iterator[Markup]:
        yield tag("div", short_place(excerpt.start), class_="file")
        for (place, _), tokens in zip(excerpt.numbered(), _python(excerpt.lines), strict=True):
            notes = [_note(note) for note in self.account.notes.get(place, ())]
            if counts := self.account.instructions.get(place):
                notes.append(tag("div", instruction_list(counts), class_="instructions"))
            yield tag(
                "div",
                tag("code", tokens),
                [tag("div", notes, class_="notes")] * bool(notes),
                class_="line",
                data_line=place.line,
                data_place=self.links[place],
                tabindex=0 if notes else None,
            )

    def pane(self, listings: list[tuple[str, Listing]]) -> Markup:
        buttons = (tag("button", name, type="button") for name, _ in listings)
        header = tag("header", buttons, tag("span", class_="hint count"))
        texts = (tag("div", self.lines(each), class_="code listing") for _, each in listings)
        return tag("div", header, texts, class_="pane card")

    def lines(self, listing: Listing) -> Iterator[Markup]:
        for number, text in enumerate(listing.text.split("\n"), 1):
            if not text.strip() or re.match(r"\s*(\.loc\s|// (begin|end) inline asm)", text):
                continue
            text = text.expandtabs(2)
            parts: list[str] = [text]
            if found := _MNEMONIC.match(text):
                parts = [text[: found.start(1)], tag("b", found[1]), text[found.end(1) :]]
            place = self.links.get(listing.places[number]) if number in listing.places else None
            is_notable = (found and found[1] in _NOTABLE_OPS) or ptx.is_notable(text)
            kind = "line notable" if is_notable else "line"
            yield tag("div", tag("code", parts), class_=kind, data_line=number, data_place=place)

    # Pictures

    def pictures(self, report: Report) -> Iterator[Markup]:
        if loops := list(pipeline_pictures.pipelines(report, self.links.get)):
            yield tag("h2", "Pipeline")
            yield from loops
        areas = [op for op in report.ops if "shared_bytes" in op.details]
        if areas:
            total = max(op.details["shared_offset"] + op.details["shared_bytes"] for op in areas)
            yield tag("h2", "Shared memory")
            yield pipeline_pictures.shared_memory(report, total, self.links.get)

        users: dict[tuple[Layout, tuple[int, ...]], tuple[Tile, list[Op]]] = {}
        calls = library_calls(self.account.excerpts)
        for op in (op for op in report.named(*_PURPOSES) if not is_step(op, calls)):
            for tile in op.operands if op.name == "tile.reduce" else op.operands + op.results:
                if tile.layout:
                    users.setdefault((tile.layout, tile.shape), (tile, []))[1].append(op)
        if users:
            yield tag("h2", "Layouts ", tag("small", "named as in the GPU IR above"))
            yield tag("div", (self.layout(*each) for each in users.values()), class_="layouts")

    def layout(self, tile: Tile, ops: list[Op]) -> Markup:
        layout, plane = tile.layout, layout_pictures.Plane.of(tile)
        assert layout
        copies = 1 << (layout.lanes + layout.warps).count(0)
        summary = f"{counted(tile.held, 'element')} in each thread"
        summary += f"; {copies} threads hold each, and the first is shown" * (copies > 1)
        summary += "; drawn with its padding" * any(n & n - 1 for n in tile.shape)
        uses = dict.fromkeys((op.place, _PURPOSES[op.name]) for op in ops)
        return tag(
            "div",
            tag("h3", f"{tile.layout_name} {list(tile.shape)} ", tag("small", summary)),
            tag("p", (self.chip(place, purpose) for place, purpose in uses)),
            tag("div", layout_pictures.warp_map(plane), layout_pictures.thread_corner(plane)),
            class_="card layout",
        )

    def chip(self, place: Place, purpose: str) -> Markup:
        label = f"{purpose}, line {place.line}"
        return tag("button", label, type="button", class_="chip", data_place=self.links.get(place))


def _tile(fact: Fact) -> Markup:
    parts = tag("span", fact.name), tag("strong", fact.value), tag("small", fact.detail)
    return tag("div", parts, class_="card tile" + " worrying" * fact.is_worrying)


def _definition(fact: Fact) -> Markup:
    parts = tag("dt", fact.name), tag("dd", _quoted(f"{fact.value} {fact.detail}"))
    return tag("div", parts, class_="worrying" if fact.is_worrying else None)


def _note(note: Note) -> Markup:
    remedy = [tag("div", _quoted(note.remedy), class_="remedy")] * bool(note.remedy)
    kind = "note declined" if note.is_declined else "note"
    return tag("div", tag("b", note.topic), " ", _quoted(note.text), remedy, class_=kind)


def _quoted(text: str) -> Iterator[str]:
    """What stands between backquotes is code."""
    for number, part in enumerate(text.split("`")):
        yield tag("code", part) if number % 2 else part


def _python(lines: list[str]) -> list[list[str]]:
    """Each line as coloured pieces. A string may span lines."""
    source, end = "\n".join(lines), 0
    pieces: list[tuple[str, str | None]] = []
    for token in _PYTHON_TOKEN.finditer(source):
        kind = token.lastgroup
        if kind == "name":
            is_call = source.startswith("(", token.end()) or hasattr(builtins, token[0])
            kind = "keyword" if keyword.iskeyword(token[0]) else "call" if is_call else None
        pieces += [(source[end : token.start()], None), (token[0], kind)]
        end = token.end()
    coloured: list[list[str]] = [[]]
    for text, kind in [*pieces, (source[end:], None)]:
        for number, part in enumerate(text.split("\n")):
            if number:
                coloured.append([])
            coloured[-1].append(tag("span", part, class_=kind) if kind else part)
    return coloured
