"""A running softmax whose threads add up their parts of the denominator only after the loop."""

import math

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit
def attend(q, k, v, bias, out, totals, n, M: tl.constexpr, FORM: tl.constexpr):
    row, dim, key = tl.arange(0, M), tl.arange(0, 64)[None, :], tl.arange(0, 64)
    queries = tl.load(q + row[:, None] * 64 + dim)
    acc = tl.zeros((M, 64), tl.float32)
    peak, total = tl.zeros((M,), tl.float32), row.to(tl.float32)
    for start in range(0, n, 64):
        scores = tl.dot(queries, tl.load(k + start * 64 + key[:, None] * 64 + dim).T)
        scores += tl.load(bias + row)[:, None]
        top = tl.max(scores, 1) if FORM == "unbounded" else tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - top[:, None]), tl.exp(peak - top)
        total = total * decay + tl.sum(scores if FORM == "signed" else weights, 1)
        if FORM == "observed":
            tl.store(totals + row, total)
        values = tl.load(v + start * 64 + key[:, None] * 64 + dim)
        acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
        peak = top
    tl.store(out + row[:, None] * 64 + dim, acc)
    tl.store(totals + row, total)


def in_pytorch(q, k, v, bias, form):
    acc, peak, total = 0 * q, 0 * q[:, 0], torch.arange(len(q)).double()
    for start in range(0, len(k), 64):
        scores = q @ k[start : start + 64].T + bias[:, None]
        top = scores.amax(1) if form == "unbounded" else peak.maximum(scores.amax(1))
        weights, decay = (scores - top[:, None]).exp(), (peak - top).exp()
        total = total * decay + (scores if form == "signed" else weights).sum(1)
        acc, peak = acc * decay[:, None] + weights @ v[start : start + 64], top
    return acc, total


def run(device, n=192, rows=64, form="plain", **options):
    q, k, v = (torch.randint(-2, 3, (count, 64)).half() / 2 for count in (rows, 192, 192))
    bias = torch.zeros(rows)
    if form == "plain":
        bias[1:5] = torch.tensor([-math.inf, math.inf, -200, 200])
    out, totals = torch.empty(rows, 64, device=device), torch.empty(rows, device=device)
    inputs = (each.to(device) for each in (q, k, v, bias))
    kernel = attend[(1,)](*inputs, out, totals, n, rows, form, num_warps=rows // 16, **options)
    acc, total = in_pytorch(q.double(), k[:n].double(), v[:n].double(), bias.double(), form)
    torch.testing.assert_close(totals.cpu().double(), total, rtol=1e-5, atol=1e-4, equal_nan=True)
    if form != "unbounded":
        torch.testing.assert_close(out.cpu().double(), acc, rtol=2e-3, atol=2e-2, equal_nan=True)
    return [each.id for each in kernel.remarks]


@pytest.mark.parametrize("rows", [64, 128])
@pytest.mark.parametrize("n", [0, 64, 192])
def test_the_total_keeps_its_start_and_its_special_values(device, n, rows):
    assert "sum-deferred" in run(device, n, rows)


@pytest.mark.parametrize("form", ["unbounded", "signed", "observed"])
def test_other_sums_stay_as_written(device, form):
    assert "sum-deferred" not in run(device, form=form)


def test_it_can_be_switched_off(device, monkeypatch):
    assert "sum-deferred" not in run(device, enable_fp_fusion=False)
    monkeypatch.setenv("DESPINA_DISABLE", "row-sums")
    assert "sum-deferred" not in run(device)


def test_two_programs_with_small_heads_are_worth_more_than_a_producer(device):
    assert "costs-occupancy" in run(device, rows=128)
