"""`despina profile`: runs a program, then shows its time by kernel and by source line."""

from __future__ import annotations

import argparse
import functools
import sys
from collections.abc import Iterator

import despina
from despina._commands import watching
from despina._commands.profile import report, trace
from despina._commands.profile.recorder import Recorder
from despina._inspect.explain import page
from despina._inspect.words import counted, printable

_DEFAULT_FILES = {"--html": "profile.html", "--trace": "profile.json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for option, signature, what in (
        ("--html", page.SIGNATURE, "write the page of `despina explain`, with each line's time"),
        ("--trace", trace.SIGNATURE, "write a trace that Perfetto opens"),
    ):
        parser.add_argument(
            option,
            metavar="FILE",
            nargs="?",
            const=_DEFAULT_FILES[option],
            type=functools.partial(watching.Output, signature),
            help=f"{what} (default: %(const)s)",
        )
    watching.add_selection(parser, "specialisations")


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    return watching.parse(parser, words, _DEFAULT_FILES)


def run(options: argparse.Namespace) -> int:
    options.program.prepare()
    despina.install_as_triton()
    selection = watching.Selection(options.kernel, options.limit)
    recorder = Recorder(selection)
    with recorder.recording():
        status = watching.run_to_end(options.program)

    launches, studies = recorder.launches(), recorder.studies
    if not launches:
        print(f"despina profile: nothing was timed. {selection.why_empty()}", file=sys.stderr)
        return status or 1
    tables = [report.by_kernel(launches), *map(report.by_line, studies), _gaps(recorder, selection)]
    for table in filter(None, map("\n".join, tables)):
        print(f"\n{printable(table)}")
    if options.html and studies:
        accounts = list(map(report.account_with_times, studies))
        print(f"\nWrote {options.html.write(page.page(accounts))}.")
    elif options.html:
        print(f"\nDid not write {options.html.path}, because no kernel has a time by line.")
    if options.trace:
        print(f"\nWrote {options.trace.write(trace.trace(launches, studies))}, for Perfetto.")
    return status


def _gaps(recorder: Recorder, selection: watching.Selection) -> Iterator[str]:
    for name, why in recorder.unstudied.items():
        yield f"'{name}' has no time by line, because {why}."
    for name, count in recorder.captured.items():
        yield f"CUDA graphs captured {counted(count, 'launch', 'launches')} of '{name}', untimed."
    if not recorder.studies and not recorder.unstudied:
        yield selection.why_empty()
    if selection.left_out:
        yield f"--limit 0 would add {counted(selection.left_out, 'more specialisation')}."
