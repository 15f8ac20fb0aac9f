"""Time the launch of an empty kernel through `@heuristics` and `@autotune`, under each compiler."""

import importlib
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import despina.language as tl
from harness.probe import BATCH_LAUNCHES

COMPILERS = ("triton", "despina")
ROUNDS = 50


# Triton evaluates a kernel's annotations, and would not know Despina's `tl`.
def empty(x, y, out, n, HAS_Y: "tl.constexpr", BLOCK: "tl.constexpr"):
    pass


def launches(compiler: Any) -> dict[str, Callable[[], object]]:
    """Return a launch with the two decorators in each order."""
    configs = [compiler.Config({"BLOCK": block}) for block in (128, 256)]
    tune = compiler.autotune(configs, key=["n"])
    derive = compiler.heuristics({"HAS_Y": lambda arguments: arguments["y"] is not None})
    kernels = {
        "heuristics above autotune": derive(tune(compiler.jit(empty))),
        "heuristics below autotune": tune(derive(compiler.jit(empty))),
    }
    x = torch.zeros(1024, device="cuda")

    def launch(kernel: Any) -> None:
        kernel[(1,)](x, x, x, 1024)

    return {order: partial(launch, kernel) for order, kernel in kernels.items()}


def microseconds(launch: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(BATCH_LAUNCHES):
        launch()
    return (time.perf_counter() - start) / BATCH_LAUNCHES * 1e6


def main() -> None:
    """Print the median time of a launch; the rounds alternate between the compilers."""
    baseline, ours = (launches(importlib.import_module(name)) for name in COMPILERS)
    for order in ours:
        rounds = [(microseconds(baseline[order]), microseconds(ours[order])) for _ in range(ROUNDS)]
        theirs, own = map(statistics.median, zip(*rounds, strict=True))
        print(f"{order}: Triton {theirs:.2f} us, Despina {own:.2f} us, {theirs / own:.2f}x")


if __name__ == "__main__":
    main()
