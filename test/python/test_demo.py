"""The demo checks its own results. These tests see that it does so."""

import dataclasses

import pytest
import torch

from despina import _demo


@pytest.fixture
def only_device(device, monkeypatch):
    """Hide the card from code that would prefer it, when the back end is another."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: device == "cuda")
    return device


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
