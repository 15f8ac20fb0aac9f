"""Tables and plots of a function's performance over a range of sizes."""

from __future__ import annotations

import csv
import importlib
import os
import urllib.parse
import warnings
from collections.abc import Callable, Sequence
from typing import Any


class Benchmark:
    """One table and plot for `perf_report`.

    The function is called once for each of `x_vals` and each of `line_vals`. The first gives the
    arguments in `x_names`, the second the one in `line_arg`, and `args` the rest.
    """

    def __init__(
        self,
        x_names: list[str],
        x_vals: list[Any],
        line_arg: str,
        line_vals: list[Any],
        line_names: list[str],
        plot_name: str,
        args: dict[str, Any],
        xlabel: str = "",
        ylabel: str = "",
        x_log: bool = False,
        y_log: bool = False,
        styles: Sequence[tuple[str, str]] | None = None,
    ) -> None:
        self.x_names = x_names
        self.x_vals = x_vals
        self.line_arg = line_arg
        self.line_vals = line_vals
        self.line_names = line_names
        self.plot_name = plot_name
        self.args = args
        self.xlabel = xlabel
        self.ylabel = ylabel
        self.x_log = x_log
        self.y_log = y_log
        self.styles = styles


class Mark:
    """A function with its benchmarks. It returns a figure, or a figure with its two bounds."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Measures each benchmark, passing `kwargs` on. Plots need matplotlib, `return_df` pandas.

        `save_path` is a folder for a CSV file and a picture of each, and a page of the pictures.
        `diff_col` adds the second line's figure less the first's.
        """
        benchmarks = (
            [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        )
        frames = []
        for benchmark in benchmarks:
            report = _Report(benchmark, self.fn, kwargs)
            header, rows = report.table(diff_col)
            if print_data:
                print(f"{benchmark.plot_name}:\n{_aligned(header, rows)}")
            stem = os.path.join(save_path, benchmark.plot_name) if save_path else None
            if stem:
                os.makedirs(save_path, exist_ok=True)
                _write_csv(f"{stem}.csv", header, rows, save_precision)
            if benchmark.plot_name and (show_plots or stem):
                report.plot(stem, show_plots)
            if return_df:
                frames.append(importlib.import_module("pandas").DataFrame(rows, columns=header))
        if save_path and benchmarks:
            _write_gallery(save_path, [each.plot_name for each in benchmarks if each.plot_name])
        if not return_df:
            return None
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames


def perf_report(
    benchmarks: Benchmark | Sequence[Benchmark],
) -> Callable[[Callable[..., Any]], Mark]:
    """Turns a function that measures one point into a Mark, whose `run` measures them all."""
    return lambda fn: Mark(fn, benchmarks)


class _Report:
    def __init__(self, benchmark: Benchmark, fn: Callable[..., Any], extra: dict[str, Any]) -> None:
        self.benchmark = benchmark
        self.points = [self._point(value) for value in benchmark.x_vals]
        #: For each point and each line: the figure, then its bounds if it has any.
        self.results: list[list[Sequence[Any]]] = []
        for point in self.points:
            fixed = {**dict(zip(benchmark.x_names, point, strict=True)), **benchmark.args, **extra}
            results = [fn(**fixed, **{benchmark.line_arg: line}) for line in benchmark.line_vals]
            self.results.append([r if isinstance(r, tuple | list) else [r] for r in results])

    def _point(self, value: Any) -> list[Any]:
        names = self.benchmark.x_names
        point = list(value) if isinstance(value, tuple | list) else [value] * len(names)
        if len(point) != len(names):
            raise ValueError(f"each of x_vals must give {len(names)} values, got {value}")
        return point

    def table(self, with_difference: bool) -> tuple[list[str], list[list[Any]]]:
        unit = f" ({self.benchmark.ylabel})" if self.benchmark.ylabel else ""
        header = [*self.benchmark.x_names, *(name + unit for name in self.benchmark.line_names)]
        rows = [
            [*point, *(result[0] for result in results)]
            for point, results in zip(self.points, self.results, strict=True)
        ]
        if with_difference and len(self.benchmark.line_vals) == 2:
            return [*header, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
        return header, rows

    def plot(self, stem: str | None, show: bool) -> None:
        try:
            pyplot: Any = importlib.import_module("matplotlib.pyplot")
        except ImportError:
            warnings.warn("there is no plot, because matplotlib is not installed", stacklevel=3)
            return
        benchmark = self.benchmark
        figure, axes = pyplot.subplots()
        across = [point[0] for point in self.points]
        for line, name in enumerate(benchmark.line_names):
            color, dashes = benchmark.styles[line] if benchmark.styles else (None, None)
            figures, *bounds = zip(*(results[line] for results in self.results), strict=False)
            (drawn,) = axes.plot(across, figures, label=name, color=color, linestyle=dashes)
            if len(bounds) == 2 and None not in bounds[0] + bounds[1]:
                axes.fill_between(across, *bounds, alpha=0.15, color=drawn.get_color())
        axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel)
        axes.set_xscale("log" if benchmark.x_log else "linear")
        axes.set_yscale("log" if benchmark.y_log else "linear")
        axes.legend()
        if stem:
            figure.savefig(f"{stem}.png")
        if show:
            pyplot.show()
        else:
            pyplot.close(figure)


def _cells(row: Sequence[Any], precision: int) -> list[str]:
    return [f"{cell:.{precision}f}" if isinstance(cell, float) else str(cell) for cell in row]


def _aligned(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, *(_cells(row, 6) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def _write_gallery(folder: str, names: list[str]) -> None:
    pictures = "".join(f'<img src="{urllib.parse.quote(name)}.png">\n' for name in names)
    with open(os.path.join(folder, "results.html"), "w", encoding="utf-8") as file:
        file.write(f"<!DOCTYPE html>\n<title>Results</title>\n{pictures}")


def _write_csv(path: str, header: list[str], rows: list[list[Any]], precision: int) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *(_cells(row, precision) for row in rows)])
