"""Sorting, selecting and searching agree with PyTorch, for any count, axis and type."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels import expect

FLOATS = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
INTEGERS = [torch.uint8, torch.int16, torch.int32, torch.int64]
SPECIAL = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0]


def with_ties(shape, dtype, seed):
    """Repeated values, among them the type's extremes, both zeros and both NaNs."""
    generator = torch.Generator().manual_seed(seed)
    count = max(math.prod(shape) // 2, 1)
    pool = (torch.randn(count, generator=generator) * 100).long().to(dtype)
    if dtype.is_floating_point:
        extremes = torch.tensor(SPECIAL).to(dtype)
    else:
        extremes = torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max], dtype=dtype)
    pool = torch.cat([pool, extremes])
    return pool[torch.randint(len(pool), shape, generator=generator)]


@st.composite
def tiles(draw):
    """A tile, one of its axes, and a direction."""
    shape = draw(st.sampled_from([[], [], [1], [3], [4], [2, 3]])).copy()
    dim = draw(st.integers(0, len(shape)))
    shape.insert(dim, draw(st.sampled_from([256, 60, 512, 16, 5, 2, 1])))
    x = with_ties(shape, draw(st.sampled_from(FLOATS + INTEGERS)), draw(st.integers(0, 99)))
    return x, dim, draw(st.booleans())


@settings(max_examples=20)
@given(tiles(), st.sampled_from([8, 2, 64, 3, 1, 16]), st.sampled_from([1, 4]))
def test_topk_is_the_start_of_a_stable_sort(device, tile, k, num_warps):
    x, dim, descending = tile
    k = min(k, x.shape[dim])
    values, indices = (
        t.narrow(dim, 0, k) for t in x.sort(dim=dim, descending=descending, stable=True)
    )
    call = f"tl.topk(x, {k}, {dim}, {descending}"
    both = f"{call}), *{call}, return_indices=True)"
    expect(device, both, (values, values, indices), x=x, num_warps=num_warps)


@pytest.mark.parametrize(("length", "k"), [(1024, 2), (2048, 8), (4096, 64)])
def test_topk_of_a_long_row(device, length, k):
    x = torch.randn(length)
    expect(device, f"x.topk({k})", x.topk(k).values, x=x)


@settings(max_examples=12)
@given(tiles())
def test_sort_and_argsort(device, tile):
    x, dim, descending = tile
    calls = f"tl.sort(x, {dim}, {descending}), tl.argsort(x, {dim}, {descending})"
    expect(device, calls, tuple(x.sort(dim=dim, descending=descending, stable=True)), x=x)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_every_8_bit_float_survives_and_nan_is_greatest(device, dtype):
    x = torch.randperm(256).to(torch.uint8).view(dtype)
    values, order = x.float().sort(stable=True)
    bits = "tl.sort(tl.sort(x).to(tl.uint8, bitcast=True))"
    wanted = (values, order, torch.arange(256))
    expect(device, f"tl.sort(x).to(tl.float32), tl.argsort(x), {bits}", wanted, x=x)


def test_booleans_and_unsigned_words(device):
    x = torch.randint(-(2**31), 2**31, (32,), dtype=torch.int32)
    wanted = ((x < 0).argsort(stable=True), (x < 0).sort().values, (x.long() % 2**32).argsort())
    expect(device, "tl.argsort(x < 0), tl.sort(x < 0), x.to(tl.uint32).argsort()", wanted, x=x)


def test_sort_by_key_moves_values_of_any_type(device):
    keys, a, b = torch.randint(5, (3, 40)), torch.randn(3, 40), torch.arange(40, dtype=torch.int8)
    ordered, order = keys.sort(descending=True, stable=True)
    one = "*tl.sort_by_key(keys, a, descending=True)"
    two = "*tl.sort_by_key(keys, (a, b), descending=True)[1]"
    wanted = (ordered, a.gather(1, order), a.gather(1, order), b[order])
    expect(device, f"{one}, {two}", wanted, keys=keys, a=a, b=b)


@settings(max_examples=16)
@given(
    st.sampled_from([((), (7,)), ((), (4, 8)), ((), ()), ((3,), (3, 16)), ((2, 2), (2, 2, 1))]),
    st.sampled_from([33, 8, 100, 1]),
    st.sampled_from(FLOATS + INTEGERS),
    st.booleans(),
)
def test_searchsorted_agrees_with_numpy(device, shapes, length, dtype, right):
    rows, shape = shapes
    sequence = with_ties((*rows, length), dtype, 0).sort().values
    values = with_ties((*rows, length), dtype, 0).flatten().repeat(32)[: math.prod(shape)]
    values = (values + torch.arange(len(values)).to(dtype) % 2).reshape(shape)
    exact = [t.double() if dtype.is_floating_point else t for t in (sequence, values)]
    lines = zip(*(t.reshape(math.prod(rows), -1).numpy() for t in exact), strict=True)
    found = [row.searchsorted(wanted, "right" if right else "left") for row, wanted in lines]
    wanted = torch.stack([torch.from_numpy(each) for each in found]).reshape(shape)
    expect(device, f"tl.searchsorted(s, v, {right})", wanted, s=sequence, v=values)


@pytest.mark.parametrize(
    ("sequence", "sequence_type", "values", "value_type"),
    [
        ([-5, -1, 3], torch.int32, [2, 2**31], torch.uint32),
        ([1, 2, 2**31 + 5], torch.uint32, [-1, 2], torch.int32),
        ([1, 2, 200], torch.uint8, [-1, 127], torch.int8),
        ([1, 2, 2**63], torch.uint64, [0, 255], torch.uint8),
        ([2049, 2050, 2051], torch.int16, [2052, 2050], torch.float16),
        ([1, 2**24 + 3, 2**24 + 4], torch.int32, [2**24 + 4, 0.5], torch.float32),
        ([1, 2**17, 2**18], torch.bfloat16, [math.inf, 1.001], torch.float16),
    ],
)
def test_searchsorted_compares_two_types_exactly(
    device, sequence, sequence_type, values, value_type
):
    s, v = torch.tensor(sequence, dtype=sequence_type), torch.tensor(values, dtype=value_type)
    wanted = [sum(element < value for element in s.tolist()) for value in v.tolist()]
    expect(device, "tl.searchsorted(s, v)", torch.tensor(wanted), s=s, v=v)


def test_searchsorted_refuses_types_that_no_type_holds(device):
    with pytest.raises(Exception, match="no type that holds both"):
        expect(device, "tl.searchsorted(s.to(tl.uint64), s)", torch.arange(8), s=torch.arange(8))


def test_searchsorted_takes_a_float_literal_among_integers(device):
    expect(device, f"tl.searchsorted(s, {2**24 + 2.5})", torch.tensor(3), s=torch.arange(8) + 2**24)
    expect(device, "tl.searchsorted(s, 2.5)", torch.tensor(3), s=torch.arange(8))
