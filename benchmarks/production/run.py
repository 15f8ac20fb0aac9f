"""Times other people's production kernels under several compilers, kernel by kernel.

Each workload gets one process for each compiler. Many compile at once. When all of a workload's
processes are ready, every other process is suspended, and they are timed one after the other.
"""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import report
from workloads import WORKLOADS

WORKER = Path(__file__).resolve().with_name("worker.py")
TIMING_SECONDS = 30  # the most that one process may have the card to itself
SHORTEST_START = 25  # nothing is started with fewer seconds left
SETTINGS = {
    "DESPINA_CACHE_AUTOTUNING": "0",
    "FLA_CACHE_RESULTS": "0",
    "FLA_DISABLE_BACKEND_DISPATCH": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "TEARDOWN_CUPTI": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class Process:
    """One workload under one compiler. It reports through files in a folder of its own."""

    def __init__(self, name: str, compiler: str, options: argparse.Namespace, root: Path) -> None:
        self.compiler, _, prefix = compiler.partition("=")
        self.folder = root / f"{name}.{self.compiler}"
        self.folder.mkdir()
        self.began = time.monotonic()
        self.ended_because = ""

        environment = os.environ | SETTINGS
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        for owner in ("TRITON", "DESPINA", "TORCHINDUCTOR"):
            environment[f"{owner}_CACHE_DIR"] = str(self.folder / owner.lower())
        paths = [prefix and os.path.abspath(prefix), os.environ.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

        command = [sys.executable]
        if self.compiler.startswith("despina"):
            verb = ["explain", "--arch", options.arch] if options.tiny else ["run"]
            command += ["-m", "despina", *verb]
        command += [str(WORKER), name, str(options.sources.resolve()), str(self.folder)]
        command += [f"--configs={options.configs}", *["--tiny"] * options.tiny]
        with open(self.folder / "log", "w") as log:
            self.child = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_before(self, stage: str) -> bool:
        """Whether it is still working towards `stage`, which is "ready" or "done"."""
        return self.child.poll() is None and not (self.folder / stage).exists()

    def send(self, number: int) -> None:
        if self.child.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def end(self, reason: str = "") -> None:
        if self.child.poll() is None:
            self.ended_because = reason
            self.send(signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(5)

    def measure(self, deadline: float) -> None:
        if self.child.poll() is not None:
            return
        assert self.child.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self.child.stdin.fileno(), b"\n")
        while self.is_before("done"):
            if time.monotonic() > deadline:
                self.end("ran out of time while being measured")
                return
            time.sleep(0.005)

    def result(self) -> dict[str, Any]:
        path = self.folder / "result.json"
        result: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
        if not (self.folder / "done").exists():
            result.setdefault("error", self.ended_because or f"exit {self.child.returncode}")
        if "error" in result:
            result["log"] = (self.folder / "log").read_text(errors="replace")[-5000:]
        return result


class Schedule:
    def __init__(self, options: argparse.Namespace, root: Path) -> None:
        self.options = options
        self.root = root
        self.began = time.monotonic()
        self.deadline = self.began + options.seconds
        self.live: dict[str, list[Process]] = {}
        self.pauses: list[tuple[float, float]] = []
        self.results: dict[str, Any] = {}

    def run(self, names: list[str]) -> None:
        self.results = {name: {"library": WORKLOADS[name].library, "runs": {}} for name in names}
        waiting = sorted(names, key=lambda name: -WORKLOADS[name].seconds)
        try:
            while (waiting or self.live) and (left := self.deadline - time.monotonic()) > 0:
                if left < SHORTEST_START:
                    waiting.clear()
                while waiting and self.has_room():
                    self.start(waiting.pop(0))
                for each in self.compiling():
                    if self.unpaused(each.began, time.monotonic()) > self.options.timeout:
                        each.end("ran out of time while compiling")
                for name, group in self.live.items():
                    if not any(each.is_before("ready") for each in group):
                        self.measure(group)
                        self.finish(name)
                        break
                time.sleep(0.05)
        finally:
            for each in self.processes():
                each.ended_because = each.ended_because or "the run ended first"
                each.send(signal.SIGKILL)
            for name in list(self.live):
                self.finish(name, "the run ended first")
            self.save()

    def processes(self) -> list[Process]:
        return [each for group in self.live.values() for each in group]

    def compiling(self) -> list[Process]:
        return [each for each in self.processes() if each.is_before("ready")]

    def has_room(self) -> bool:
        after = len(self.processes()) + len(self.options.compilers)
        return not self.live or (
            len(self.compiling()) < self.options.jobs and after <= self.options.processes
        )

    def start(self, name: str) -> None:
        self.live[name] = [
            Process(name, compiler, self.options, self.root) for compiler in self.options.compilers
        ]

    def unpaused(self, start: float, end: float) -> float:
        """The seconds between two moments in which the compiling processes could run."""
        return end - start - sum(max(0, min(end, b) - max(start, a)) for a, b in self.pauses)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        began, others = time.monotonic(), self.compiling()
        for each in others:
            each.send(signal.SIGSTOP)
        try:
            time.sleep(0.05)  # for what they had queued on the card
            yield
        finally:
            for each in others:
                each.send(signal.SIGCONT)
            self.pauses.append((began, time.monotonic()))

    def measure(self, group: list[Process]) -> None:
        with self.paused():
            for each in group:
                each.measure(min(time.monotonic() + TIMING_SECONDS, self.deadline + 5))

    def finish(self, name: str, reason: str = "") -> None:
        group = self.live.pop(name)
        runs, samples = self.results[name]["runs"], {}
        for each in group:
            each.end(reason)
            run = runs[each.compiler] = each.result()
            if span := run.pop("first_call", None):
                run["first_call_s"] = round(self.unpaused(*span), 2)
            samples[each.compiler] = run.pop("samples", None)
        expected = samples[group[0].compiler]
        for each in group[1:]:
            if expected and samples[each.compiler]:
                runs[each.compiler]["errors"] = report.errors(samples[each.compiler], expected)
        self.save()
        elapsed = time.monotonic() - self.began
        print(f"{elapsed:4.0f} s {name}: {report.progress(runs)}", flush=True)

    def document(self) -> dict[str, Any]:
        return {
            "compilers": [each.partition("=")[0] for each in self.options.compilers],
            "configs": self.options.configs,
            "seconds": round(time.monotonic() - self.began, 1),
            "seconds_timing": round(sum(end - start for start, end in self.pauses), 1),
            "workloads": self.results,
        }

    def save(self) -> None:
        draft = self.options.out.with_suffix(".part")
        draft.write_text(json.dumps(self.document()))
        draft.replace(self.options.out)


def parse() -> tuple[argparse.Namespace, list[str]]:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sources", type=Path, required=True, help="the folder of the libraries' packages")
    add("--out", type=Path, required=True, help="the JSON file, rewritten after each workload")
    add("--only", type=words, default=["*"], help="workloads, or patterns such as 'fla.*'")
    add("--skip", type=words, default=[], help="likewise")
    add(
        "--compilers",
        type=words,
        default=["triton", "despina"],
        help="the first is the baseline. NAME=FOLDER puts a folder first on PYTHONPATH, "
        "and a name that begins with 'despina' runs as Despina",
    )
    add("--seconds", type=float, default=420, help="for the whole run")
    add("--timeout", type=float, default=200, help="for one process to compile")
    add("--configs", type=int, default=6, help="the most that an autotuner may try")
    add("--jobs", type=int, default=max(1, (os.cpu_count() or 1) - 1), help="compiling at once")
    add("--processes", type=int, default=26, help="holding the card's memory at once")
    add("--tiny", action="store_true", help="check the calls without a card, with Despina alone")
    add("--arch", default="sm_90", help="what --tiny compiles and assembles for")
    options = parser.parse_args()
    if options.tiny:
        options.compilers = [each for each in options.compilers if each.startswith("despina")]

    def matching(patterns: list[str]) -> set[str]:
        if unknown := [each for each in patterns if not fnmatch.filter(WORKLOADS, each)]:
            parser.error(f"no workload matches {unknown}. There are: {', '.join(WORKLOADS)}")
        return {name for each in patterns for name in fnmatch.filter(WORKLOADS, each)}

    if not options.sources.is_dir():
        parser.error(f"{options.sources} is not a folder")
    chosen = matching(options.only) - matching(options.skip)
    return options, [name for name in WORKLOADS if name in chosen]


def main() -> None:
    options, names = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with tempfile.TemporaryDirectory(prefix="production-", ignore_cleanup_errors=True) as root:
        schedule = Schedule(options, Path(root))
        try:
            schedule.run(names)
        finally:
            print(f"\n{report.table(schedule.document())[: report.MOST_CHARACTERS]}", flush=True)


if __name__ == "__main__":
    main()
