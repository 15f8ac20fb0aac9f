"""Draw the README's chart from the JSON of `production/run.py`: each workload against Triton."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from production.report import workload_ratios

HERE = Path(__file__).resolve().parent
TITLES = {
    "vllm": "vLLM",
    "fla": "flash-linear-attention",
    "inductor": "Inductor",
    "liger": "Liger-Kernel",
    "triton_kernels": "triton_kernels",
}
LAYOUT = [["vllm", library] for library in TITLES if library != "vllm"]
DESPINA, TRITON = "#1f6fd0", "#d9480f"

Speeds = dict[str, float]


def draw_library(axes: Axes, title: str, speeds: Speeds) -> None:
    ranked = sorted(speeds, key=speeds.__getitem__, reverse=True)
    bars = axes.barh(ranked, [speeds[name] for name in ranked], color=DESPINA)
    axes.bar_label(bars, fmt="%.2f", padding=3, color=DESPINA, size=7)
    axes.axvline(1, color=TRITON, linewidth=1.2)
    axes.set_ylim(len(ranked) - 0.4, -0.6)
    mean = statistics.geometric_mean(speeds.values())
    axes.set_title(f"{title}: {mean:.2f}", loc="right", size=10, weight="bold")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)


def draw(document: dict[str, Any]) -> Figure:
    ratios = workload_ratios(document)
    libraries: dict[str, Speeds] = {library: {} for library in TITLES}
    for workload, ratio in ratios.items():
        library, _, name = workload.partition(".")
        libraries[library][name] = ratio
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    heights = [len(libraries[library]) for _, library in LAYOUT]
    for library, axes in figure.subplot_mosaic(LAYOUT, height_ratios=heights, sharex=True).items():
        draw_library(axes, TITLES[library], libraries[library])
        axes.set_xlim(0, max(ratios.values()) + 0.3)
    triton = next(iter(document["workloads"].values()))["runs"]["triton"]
    figure.suptitle(f"Speed relative to Triton {triton['version']}, on an {triton['card']}")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--output", type=Path, default=HERE.parent / "docs/speed.svg")
    args = parser.parse_args()
    document = json.loads(args.results.read_text())
    if missing := document["workloads"].keys() - workload_ratios(document).keys():
        parser.error(f"{args.results} has no times of both compilers for {sorted(missing)}")

    # With a fixed salt and no date, the same results give the same file.
    with matplotlib.rc_context({"font.size": 9, "svg.hashsalt": "despina"}):
        draw(document).savefig(args.output, dpi=120, metadata={"Date": None})


if __name__ == "__main__":
    main()
