"""Compare each config that the autotuner chooses with the best that an exhaustive timing finds."""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import despina
from despina.runtime import Autotuner
from harness import loader
from harness.case import Case
from harness.catalog import discover
from harness.timing import Call, Timer

MOST_LOSS = 0.02


class Launch(NamedTuple):
    """One tuned launch, with the config that it got."""

    tuner: Autotuner
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    chosen: despina.Config


def tuned_launches(case: Case, device: str, size: str) -> list[Launch]:
    """Run the case once, and return what its autotuners launched."""
    launches = []
    run = Autotuner.run

    def record(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
        result = run(tuner, *args, **kwargs)
        launches.append(Launch(tuner, args, kwargs, tuner.best_config))
        return result

    with mock.patch.object(Autotuner, "run", record):
        case.run(*case.inputs(device, size))
    return launches


def every_config(launch: Launch) -> dict[str, Call]:
    """Return the launch under each config that fits."""
    calls: dict[str, Call] = {}
    for config in launch.tuner.configs:
        alone = despina.autotune([config], key=[])(launch.tuner.fn)
        call = partial(alone.run, *launch.args, **launch.kwargs)
        try:
            call()
        except despina.OutOfResources:
            continue
        calls[str(config)] = call
    return calls


def main() -> int:
    """Check the selected cases; the exit status is 1 if a choice loses more than 2%."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--size", choices=["full", "tiny"], default="full")
    parser.add_argument("--only", default="matmul,attention", metavar="GLOB")
    args = parser.parse_args()

    os.environ["DESPINA_CACHE_AUTOTUNING"] = "0"
    timer = Timer(args.device)
    losses = []
    print(f"{'case':<24}{'kernel':<20}{'chosen us':>10}{'best us':>10}{'loss':>8}")
    with tempfile.TemporaryDirectory(prefix="bench-") as root:
        loader.stage(Path(root), "despina")
        for entry in discover(Path(root), ["despina"], args.only.split(",")):
            for launch in tuned_launches(entry.cases["despina"], args.device, args.size):
                timings = timer.compare(every_config(launch))
                seconds = {config: timing.seconds for config, timing in timings.items()}
                chosen, best = seconds[str(launch.chosen)], min(seconds.values())
                losses.append(chosen / best - 1)
                names = f"{entry.name:<24}{launch.tuner.base_fn.__name__:<20}"
                print(f"{names}{chosen * 1e6:10.1f}{best * 1e6:10.1f}{losses[-1]:8.1%}", flush=True)
    within = sum(loss <= MOST_LOSS for loss in losses)
    print(f"{within} of {len(losses)} choices are within {MOST_LOSS:.0%} of the best")
    return int(within < len(losses) or not losses)


if __name__ == "__main__":
    sys.exit(main())
