"""`despina.testing`, with the clock replaced so that nothing depends on speed."""

import itertools
import types

import pytest
import torch

from despina import testing
from despina._device import timer


@pytest.fixture
def work(monkeypatch):
    """A function that takes 1, 2 and 6 milliseconds in turn."""
    monkeypatch.setenv("DESPINA_BACKEND", "reference")
    durations = itertools.cycle([0.001, 0.002, 0.006])
    now = [0.0]
    monkeypatch.setattr(timer, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    return lambda: now.insert(0, now[0] + next(durations))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 3),
        ({"return_mode": "min"}, 1),
        ({"return_mode": "median"}, 2),
        ({"quantiles": [0.5, 0, 1]}, [2, 1, 6]),
        ({"quantiles": [1]}, 6),
    ],
)
def test_do_bench_summarises_its_runs(work, options, expected):
    assert testing.do_bench(work, **options) == pytest.approx(expected, rel=0.02)


def test_do_bench_refuses_an_unknown_mode(work):
    with pytest.raises(ValueError, match="got 'mode'"):
        testing.do_bench(work, return_mode="mode")


def test_assert_close():
    x = torch.tensor([1.0, float("nan")], dtype=torch.bfloat16)
    testing.assert_close(x, [1.005, float("nan")])
    with pytest.raises(AssertionError, match="the sum"):
        testing.assert_close(x, [1.005, float("nan")], atol=1e-3, err_msg="the sum")


def test_a_report_measures_every_point(capsys, tmp_path):
    benchmark = testing.Benchmark(["m", "n"], [2, (3, 4)], "k", [1, 10], ["A", "B"], "", {"c": 0.5})

    @testing.perf_report(benchmark)
    def measure(m, n, k, c):
        return m * n * k + c, 0, 1

    measure.run(print_data=True, diff_col=True, save_path=tmp_path, save_precision=1)
    table = ["m,n,A,B,Diff", "2,2,4.5,40.5,36.0", "3,4,12.5,120.5,108.0"]
    assert (tmp_path / ".csv").read_text().split() == table
    assert capsys.readouterr().out.split()[-3:] == ["12.500000", "120.500000", "108.000000"]


def test_a_report_plots_each_line_with_its_bounds(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gca()))
    styles = [("red", "-"), ("blue", "--")]
    benchmark = testing.Benchmark(
        ["n"], [2, 8], "k", [1, 10], ["A", "B"], "speed", {}, "", "GB/s", x_log=True, styles=styles
    )

    @testing.perf_report(benchmark)
    def measure(n, k):
        return (n * k, n * k - 1, n * k + 1) if k == 1 else (n * k, None, None)

    measure.run(show_plots=True, save_path=tmp_path)
    (axes,) = shown
    lines = [(n.get_label(), n.get_color(), n.get_xydata().tolist()) for n in axes.get_lines()]
    assert lines == [("A", "red", [[2, 2], [8, 8]]), ("B", "blue", [[2, 20], [8, 80]])]
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_xscale()) == ("n", "GB/s", "log")
    assert len(axes.collections) == 1
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")
    assert 'src="speed.png"' in (tmp_path / "results.html").read_text()
