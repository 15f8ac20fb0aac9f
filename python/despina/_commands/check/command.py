"""`despina check`: runs a program, then reports the races and overruns of its kernels."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import importlib.util
import os
import sys
from collections import Counter
from collections.abc import Hashable, Iterator

import despina
from despina._base.errors import Finding, RaceError
from despina._commands import tuners, watching
from despina._commands.check.overruns import OverrunFinder
from despina._commands.intercepting import Launch, intercepting
from despina._commands.watching import parse as parse
from despina._device.driver import driver
from despina._inspect.words import counted, printable

_STAND_IN_ARCH = 90


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--strict",
        action="store_true",
        help="judge each access by its tensor's own elements, and not by its whole storage",
    )
    parser.add_argument(
        "--cpu",
        action="store_true",
        help='run what the program puts on "cuda" on the CPU, where races are checked too',
    )
    watching.add_selection(parser)


class _Checker:
    def __init__(self, pattern: str, is_strict: bool) -> None:
        self.overruns = OverrunFinder(is_strict)
        self.launches = Counter[str]()
        #: How many of them ran where no race is seen.
        self.unraced = 0
        self._pattern = f"*{pattern}*"
        self._races: dict[Hashable, Finding] = {}

    def run(self, launch: Launch) -> None:
        kernel = launch.kernel
        if not fnmatch.fnmatchcase(kernel.name, self._pattern):
            with contextlib.suppress(RaceError):
                launch.run()
            return
        try:
            self.overruns.run(launch)
        except RaceError as error:  # the launch has run to its end
            for race in error.races:
                self._races.setdefault(race.identity, race)
        self.launches[kernel.name] += 1
        self.unraced += kernel._target.is_card or kernel._target.processor is not None

    def findings(self) -> list[Finding]:
        found: dict[Hashable, Finding] = {}
        try:
            for overrun in self.overruns.findings():
                found.setdefault(overrun.identity, overrun)
        except RuntimeError as error:
            found[None] = Finding(f"error: the GPU failed, and its records are lost: {error}", None)
        return [*found.values(), *self._races.values()]


def run(options: argparse.Namespace) -> int:
    options.program.prepare()
    if options.cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    despina.install_as_triton()
    if not _has_gpu() and os.environ.get("DESPINA_BACKEND") in (None, "", "native"):
        os.environ["DESPINA_BACKEND"] = "reference"
    os.environ["DESPINA_CHECK_RACES"] = "1"
    tuners.keep_choices_from_later_runs()
    checker = _Checker(options.kernel, options.strict)
    with intercepting(checker.run), _without_gpu() if options.cpu else contextlib.nullcontext():
        status = watching.run_to_end(options.program)

    sys.stdout.flush()
    findings = checker.findings()
    for finding in findings:
        print(f"\n{printable(finding.text)}", file=sys.stderr)
    print("", *_summary(checker, len(findings), options), sep="\n", file=sys.stderr)
    return status or int(bool(findings) or not checker.launches)


def _has_gpu() -> bool:
    """Counting leaves CUDA unstarted, so the program may still choose which GPUs it sees."""
    has_torch = importlib.util.find_spec("torch") is not None
    return has_torch and importlib.import_module("torch").cuda.device_count() > 0


@contextlib.contextmanager
def _without_gpu() -> Iterator[None]:
    from despina._commands import absent_card

    with (
        absent_card.torch_on_cpu(_STAND_IN_ARCH),
        absent_card.untimed_tuning(),
        watching.replaced(driver, "_chosen", absent_card.AbsentDriver(_STAND_IN_ARCH)),
    ):
        yield


def _summary(checker: _Checker, faults: int, options: argparse.Namespace) -> Iterator[str]:
    total = sum(checker.launches.values())
    if not total:
        wanted = f" of a kernel that matches {options.kernel!r}" * bool(options.kernel)
        yield f"despina check: no launch{wanted} was completed in the program's own process."
        if not options.cpu and not _has_gpu():
            yield 'There is no GPU. With --cpu, a program that uses "cuda" runs on the CPU.'
        return
    launches = counted(total, "launch", "launches")
    kernels = counted(len(checker.launches), "kernel")
    found = counted(faults, "fault") if faults else "no fault"
    yield f"despina check: {found} in {launches} of {kernels}."
    if checker.unraced:
        unraced = counted(checker.unraced, "launch", "launches")
        yield f"Only bounds were checked in {unraced}. With --cpu, races are checked too."
        if proved := checker.overruns.proved:
            yield f"{counted(proved, 'launch', 'launches')} ran unchanged, provably in bounds."
    for name, why in checker.overruns.gaps.items():
        yield f"Not every access of '{name}' was checked against its tensor, because {why}."
