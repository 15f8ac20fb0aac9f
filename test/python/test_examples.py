"""The tutorials and the demo check their own results. These tests see that they do so."""

import dataclasses
import runpy
from pathlib import Path

import pytest
import torch

from despina import _demo

TUTORIALS = sorted((Path(__file__).parents[2] / "tutorials").glob("*.py"))


@pytest.fixture
def only_device(device, monkeypatch):
    """Hide the card from code that would prefer it, when the back end is another."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: device == "cuda")
    return device


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial(only_device, path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert f"matches PyTorch's on {only_device}" in capsys.readouterr().out


def test_demo(only_device, capsys):
    assert _demo.main() == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.endswith(" ok")]
    assert [row[0] for row in rows] == ["softmax", "matmul", "attention"]


@pytest.mark.backends("reference")
@pytest.mark.parametrize("factor", [1.01, float("nan")])
def test_demo_reports_a_wrong_result(only_device, factor, monkeypatch, capsys):
    good = _demo.EXAMPLES[0]
    bad = dataclasses.replace(good, ours=lambda x: good.ours(x) * factor)
    monkeypatch.setattr(_demo, "EXAMPLES", [bad, good])
    assert _demo.main() == 1
    assert capsys.readouterr().out.count("WRONG") == 1
