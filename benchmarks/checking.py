"""Time each case with and without the checks of `despina check`."""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from despina import knobs
from despina._commands.check.bounds import Bounds
from despina._commands.check.overruns import OverrunFinder
from despina._commands.intercepting import intercepting
from despina._device.timer import Run, Timer
from harness import loader
from harness.catalog import discover
from verify import keep_one_config

ROUNDS = 3


@contextlib.contextmanager
def checking_bounds(proves: bool) -> Iterator[None]:
    """Unless it `proves`, every access gets a check, as if its addresses had been loaded."""
    finder = OverrunFinder(is_strict=False)
    contains = Bounds.contains if proves else lambda *_: False
    with intercepting(finder.run), mock.patch.object(Bounds, "contains", contains):
        yield
    assert not list(finder.findings())


def time_of_launches(call: Callable[[], object]) -> float:
    """The milliseconds that the call's kernels take on the CPU."""
    stamps: list[float] = []
    with knobs.runtime.scope():
        hook: Any = lambda _: stamps.append(time.thread_time())  # noqa: E731
        knobs.runtime.launch_enter_hook = knobs.runtime.launch_exit_hook = hook
        totals = []
        for _ in range(ROUNDS):
            stamps.clear()
            call()
            totals.append(sum(stamps[1::2]) - sum(stamps[::2]))
    return 1e3 * min(totals)


def times_on_cpu(call: Callable[[], object]) -> dict[str, float]:
    times = {}
    for name, setting in (("unchecked", "0"), ("races", "1")):
        os.environ["DESPINA_CHECK_RACES"] = setting
        times[name] = time_of_launches(call)
    with checking_bounds(proves=True):
        return times | {"races and bounds": time_of_launches(call)}


def times_on_gpu(call: Callable[[], object]) -> dict[str, float]:
    timer = Timer(0)
    times = {"unchecked": statistics.median(timer.sample(Run(call)))}
    for name, proves in (("bounds", True), ("bounds, no proof", False)):
        with checking_bounds(proves):
            times[name] = statistics.median(timer.sample(Run(call)))
    return times


def main() -> None:
    """On the CPU, DESPINA_BACKEND chooses the reference evaluator or the simulator."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cpu")
    parser.add_argument("--only", default="*", metavar="GLOB")
    args = parser.parse_args()

    keep_one_config("despina", 0)
    size, measure = ("full", times_on_gpu) if args.device == "cuda" else ("tiny", times_on_cpu)
    with tempfile.TemporaryDirectory(prefix="bench-") as root:
        loader.stage(Path(root), "despina")
        for entry in discover(Path(root), ["despina"], args.only.split(",")):
            case = entry.cases["despina"]
            inputs = case.inputs(args.device, size)
            times = measure(lambda: case.run(*inputs))  # noqa: B023
            plain = times.pop("unchecked")
            ratios = (f"{name} {each / plain:.2f}x" for name, each in times.items())
            print(f"{entry.name:<24}{plain:9.3f} ms", *ratios, sep="   ", flush=True)


if __name__ == "__main__":
    main()
