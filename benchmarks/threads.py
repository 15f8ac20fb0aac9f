"""Time workloads on the CPU with 1, 2, 4... threads, beside PyTorch on the same threads."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from harness import loader
from harness.case import Case
from harness.catalog import discover

CASES = "add,softmax_4096,layer_norm_fwd,matmul_fp16,attention_d64_causal"
#: Each call is repeated for about this long, and at least so many times.
SECONDS = 0.15
LEAST_CALLS = 3


def median_seconds(call: Callable[[], object]) -> float:
    """Time a call, after one that starts its threads."""
    call()
    samples: list[float] = []
    while len(samples) < LEAST_CALLS or sum(samples) < SECONDS:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def row(case: Case, counts: list[int]) -> str:
    """Per thread count: Despina's time, its gain over one thread, and its speed over PyTorch's."""
    inputs = case.inputs("cpu", "cpu")
    vendors = [
        partial(vendor.call, *(vendor.prepare(*inputs) if vendor.prepare else inputs))
        for vendor in case.vendors
        if vendor.device in (None, "cpu")
    ]
    torch.set_num_threads(counts[-1])
    case.run(*inputs)  # compiles, and tunes once for all the counts
    fastest_vendor = min(vendors, key=median_seconds) if len(vendors) > 1 else vendors[0]
    times = []
    for threads in counts:
        torch.set_num_threads(threads)
        times.append((median_seconds(partial(case.run, *inputs)), median_seconds(fastest_vendor)))
    cells = (f"{own * 1e3:9.2f}{times[0][0] / own:6.1f}{other / own:6.2f}" for own, other in times)
    return f"{case.name:<26}" + " |".join(cells)


def main() -> int:
    """Print one row per case. `run.py` checks the results; this only times them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=CASES, metavar="GLOB", help="as for run.py")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="the most")
    args = parser.parse_args()
    counts = [2**n for n in range((args.threads - 1).bit_length())] + [args.threads]

    with tempfile.TemporaryDirectory(prefix="bench-") as root:
        loader.stage(Path(root), "despina")
        entries = discover(Path(root), ["despina"], args.only.split(","))
        if not entries:
            sys.exit(f"no case matches {args.only!r}")
        print(f"{'threads':<26}" + " |".join(f"{count:>21}" for count in counts))
        print(" " * 26 + " |".join(f"{'ms':>9}{'gain':>6}{'torch':>6}" for _ in counts))
        for entry in entries:
            print(row(entry.cases["despina"], counts), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
