"""Measure what each fast path contributes, by switching it off."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

from harness import loader
from harness.catalog import Entry, discover
from harness.timing import Timer
from tuning import Launch, every_config, tuned_launches

PATHS = "tma,persist,ping-pong,hoist-wgmma,async-wgmma,prefetch"
Result = TypeVar("Result")


def without(path: str, call: Callable[[], Result]) -> Result:
    """Make a call with one fast path off."""
    os.environ["DESPINA_DISABLE"] = path
    return call()


def best_times(launch: Launch, paths: Sequence[str], timer: Timer) -> dict[str, float]:
    """Return the seconds of the fastest config without each path."""
    calls = {
        f"{path}/{config}": partial(without, path, call)
        for path in paths
        for config, call in without(path, partial(every_config, launch)).items()
    }
    best: dict[str, float] = {}
    for name, timing in timer.compare(calls).items():
        path = name.partition("/")[0]
        best[path] = min(best.get(path, timing.seconds), timing.seconds)
    return best


def compile_without(path: str, root: Path, family: str, name: str) -> None:
    """Fill the disk cache, in a worker whose timings must not be remembered."""
    os.environ["DESPINA_CACHE_AUTOTUNING"] = "0"
    case = next(c for c in loader.load(root, "despina", family).CASES if c.name == name)
    without(path, partial(case.run, *case.inputs("cuda", "full")))


def compile_all(root: Path, entries: Sequence[Entry], paths: Sequence[str]) -> None:
    """Compile every case under every setting, on all cores."""
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8), get_context("spawn")) as pool:
        jobs = [
            pool.submit(compile_without, path, root, entry.family, entry.name)
            for entry in entries
            for path in paths
        ]
        for job in jobs:
            job.result()


def main() -> int:
    """Print each kernel's time, and how many times longer it takes without each fast path."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="matmul,attention", metavar="GLOB")
    parser.add_argument("--paths", default=PATHS, help="comma-separated DESPINA_DISABLE names")
    args = parser.parse_args()

    paths = args.paths.split(",")
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        root = Path(folder)
        loader.stage(root, "despina")
        entries = discover(root, ["despina"], args.only.split(","))
        compile_all(root, entries, ["", *paths])
        timer = Timer("cuda")
        print(f"{'case':<24}{'kernel':<20}{'us':>9}", *(f"{path:>12}" for path in paths))
        for entry in entries:
            for launch in tuned_launches(entry.cases["despina"], "cuda", "full"):
                times = best_times(launch, ["", *paths], timer)
                ratios = (f"{times[path] / times['']:12.2f}" for path in paths)
                names = f"{entry.name:<24}{launch.tuner.base_fn.__name__:<20}"
                print(f"{names}{times[''] * 1e6:9.1f}", *ratios, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
