"""Draw the README's chart from the JSON of `run.py`: every case, against Triton and the vendor."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

HERE = Path(__file__).resolve().parent
TITLES = {"matmul": "Matmul", "attention": "Attention", "memory": "Memory-bound"}
LAYOUT = [["matmul", "memory"], ["attention", "memory"]]
DESPINA, VENDOR, TRITON = "#1f6fd0", "#b9bec6", "#d9480f"
BAR = 0.38

Json = dict[str, Any]


def speeds(case: Json) -> tuple[float, float]:
    """Despina's speed and the fastest vendor's, where Triton's is 1. A missing one is NaN."""
    triton, despina = (case["compilers"][name]["seconds"] for name in ("triton", "despina"))
    vendor = min(filter(None, (each["seconds"] for each in case["vendors"].values())), default=None)
    return (triton or math.nan) / (despina or math.nan), (triton or math.nan) / (vendor or math.nan)


def despina_label(case: Json) -> str:
    """The speed, or which compiler missed the case. A miss stays on the chart."""
    for name in ("despina", "triton"):
        if (status := case["compilers"][name]["status"]) != "ok":
            return f"{name.title()}: {status}"
    return f"{speeds(case)[0]:.2f}"


def heading(document: Json, group: str) -> str:
    """The group's name, with its geometric means."""
    means = {
        mean["rival"]: mean["ratio"]
        for mean in document["means"]
        if (mean["group"], mean["compiler"]) == (group, "despina")
    }
    rivals = {"triton": "Triton", "vendor": "vendor"}
    ratios = [f"{means[key]:.2f}\N{MULTIPLICATION SIGN} {rivals[key]}" for key in means]
    return f"{TITLES[group]}: {', '.join(ratios)}"


def draw_group(axes: Axes, cases: list[Json]) -> None:
    for row, case in enumerate(cases):
        ours, vendor = speeds(case)
        axes.barh(row - BAR / 2, ours, BAR, color=DESPINA, label="Despina")
        axes.barh(
            row + BAR / 2, vendor, BAR, color=VENDOR, label="Vendor: PyTorch's fastest routine"
        )
        end = 1 if math.isnan(ours) else max(ours, 1)
        axes.text(
            end + 0.02, row - BAR / 2, despina_label(case), color=DESPINA, va="center", size=7
        )
    axes.axvline(1, color=TRITON, linewidth=1.2, label="Triton")
    axes.set_yticks(range(len(cases)), [case["name"] for case in cases])
    axes.set_ylim(len(cases) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)


def draw(document: Json) -> Figure:
    groups = {
        name: [case for case in document["cases"] if case["group"] == name] for name in TITLES
    }
    figure = Figure(figsize=(9, 5.8), layout="constrained")
    heights = [len(groups[row[0]]) + 0.2 for row in LAYOUT]
    panels = figure.subplot_mosaic(LAYOUT, height_ratios=heights)
    values = [
        speed for case in document["cases"] for speed in speeds(case) if not math.isnan(speed)
    ]
    for group, axes in panels.items():
        draw_group(axes, groups[group])
        axes.set_title(heading(document, group), loc="right", size=10, weight="bold")
        axes.set_xlim(0, max([1, *values]) + 0.15)

    setup = document["setup"]
    figure.suptitle(f"Speed relative to Triton {setup['triton']}, on an {setup['device']}")
    handles, labels = panels["matmul"].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=HERE / "results/h100.json")
    parser.add_argument("--output", type=Path, default=HERE.parent / "docs/speed.svg")
    args = parser.parse_args()
    document = json.loads(args.results.read_text())
    if not document.get("complete") or not {"triton", "despina"} <= set(document["setup"]):
        parser.error(f"{args.results} is not a finished run of both Triton and Despina")

    # With a fixed salt and no date, the same results give the same file.
    with matplotlib.rc_context({"font.size": 9, "svg.hashsalt": "despina"}):
        draw(document).savefig(args.output, dpi=120, metadata={"Date": None})
    print(*(heading(document, group) for group in TITLES), sep="\n")


if __name__ == "__main__":
    main()
