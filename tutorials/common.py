"""What the tutorials share: the choice of a device, and a benchmark that draws itself."""

import importlib.util
import os
from pathlib import Path

import torch

from despina.testing import do_bench

# Naming a CPU back end, as in DESPINA_BACKEND=sim:sm_90, keeps the tutorials off the GPU.
BACKEND = os.environ.get("DESPINA_BACKEND")
DEVICE = "cuda" if torch.cuda.is_available() and not BACKEND else "cpu"
ON_GPU = DEVICE == "cuda"
# The type to time matmuls in. Most CPUs have no float16 arithmetic.
FAST_FLOAT = torch.float16 if ON_GPU else torch.float32

GB_PER_SECOND = ("GB/s", 1e9)
FLOP_PER_SECOND = ("TFLOP/s", 1e12) if ON_GPU else ("GFLOP/s", 1e9)


def benchmark(name, contenders, *, axis, sizes, work, unit):
    """Time every (label, call) that `contenders(size)` yields, and report `work(size)` a second."""
    if BACKEND not in (None, "", "native"):
        print(f"Nothing is timed on {BACKEND}, which is there to check kernels.")
        return
    unit_name, scale = unit
    lines = {}
    for size in sizes:
        for label, call in contenders(size):
            milliseconds = do_bench(call, warmup=5, rep=20, return_mode="median")
            lines.setdefault(label, []).append(work(size) / scale / (milliseconds / 1e3))
    place = torch.cuda.get_device_name() if ON_GPU else "the CPU"
    report(name, f"{unit_name} on {place}", axis, sizes, lines)


def report(name, quantity, axis, sizes, lines, y_scale="linear"):
    """Print a table with a column for each of `lines`, and draw it in plots/NAME.png."""
    print(f"\n{name}, {quantity}")
    print(f"{axis:>12}", *(f"{label:>24}" for label in lines))
    for size, *values in zip(sizes, *lines.values(), strict=True):
        print(f"{size:>12}", *(f"{value:>24.4g}" for value in values))

    if not importlib.util.find_spec("matplotlib"):
        print("For a plot, install matplotlib.")
        return
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for label, values in lines.items():
        axes.plot(sizes, values, marker="o", label=label)
    axes.set(title=name, xlabel=axis, ylabel=quantity, xscale="log", yscale=y_scale)
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set_xticks([], minor=True)
    if y_scale == "linear":
        axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.legend()
    path = Path("plots", f"{name}.png")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)
    print(f"The plot is in {path}.")
