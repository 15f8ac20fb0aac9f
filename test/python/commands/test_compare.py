"""`compare` tells a real difference from rounding, and leaves the program's results alone."""

import json
import math

import numpy
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import despina
import despina.language as tl
from despina._commands.compare.copies import Copies
from despina._commands.compare.differences import differences, tolerance_of
from despina._commands.compare.trial import _slack
from despina.compiler import ASTSource


def compared(command, tmp_path, *words, status=0):
    result = command("compare", "--json", "out.json", *words, status=status)
    assert result.stdout.startswith("checked\n"), "the program's own checks pass"
    launches = json.loads((tmp_path / "out.json").read_text())["launches"]
    return result.stdout, {launch["kernel"]: launch for launch in launches}


def test_each_kind_of_launch_gets_its_verdict(command, programs, tmp_path):
    text, launches = compared(command, tmp_path, programs / "pitfalls.py", status=1)
    assert {name: launch["verdict"] for name, launch in launches.items()} == {
        "through_alias": "identical",
        "accumulate": "identical",
        "disagrees": "different",
        "rejected": "failed",
        "indirect": "skipped",
        "described": "identical",
        "activate": "identical" if torch.cuda.is_available() else "skipped",
    }
    assert "out: 1 of the 16 float32 elements written differ, by up to 1 " in text
    assert "static assertion failed: not here" in launches["rejected"]["failure"]
    assert ("Speed was not compared" in text) != torch.cuda.is_available()
    assert (launches["described"]["speedup"] is not None) == torch.cuda.is_available()


def test_tuned_kernels_heuristics_and_autograd_are_compared(command, programs, tmp_path):
    _, launches = compared(command, tmp_path, programs / "model.py")
    assert launches["linear"]["verdict"] in ("identical", "close")
    assert [each["argument"] for each in launches["linear"]["differences"]] == ["out"]
    assert launches["linear"]["despina_config"].startswith("ROWS=")
    # The last of its launches goes through the kernel that `warmup` returned.
    assert launches["double"]["verdict"] == "identical"
    assert launches["double"]["differences"][0]["written"] == 128


VIEWS = st.tuples(
    st.sampled_from(["uint8", "int16", "float32", "int64"]),
    st.integers(0, 15),
    st.integers(0, 8),
    st.integers(1, 2),
    st.booleans(),
)


@settings(max_examples=40)
@given(st.lists(VIEWS, min_size=1, max_size=4))
def test_copies_overlap_and_align_as_the_originals_do(views):
    def tensors_over(memory):
        for dtype, start, length, step, has_own_storage in views:
            whole, part = memory.view(dtype), slice(start, start + length * step, step)
            yield (
                torch.from_numpy(whole[part]) if has_own_storage else torch.from_numpy(whole)[part]
            )

    memory = numpy.arange(256, dtype=numpy.uint8) % 64
    originals = tuple(tensors_over(memory))
    copies = Copies({"views": originals}).of(originals)
    for copy, original in zip(copies, originals, strict=True):
        assert copy.stride() == original.stride() and torch.equal(copy, original)
        assert not len(copy) or copy.data_ptr() % 256 == original.data_ptr() % 256
    before = memory.copy()
    for number, copy in enumerate(copies):
        copy.fill_(number)
    assert (memory == before).all()
    for number, original in enumerate(originals):
        original.fill_(number)
    assert [bytes(each.numpy()) for each in copies] == [bytes(each.numpy()) for each in originals]


def difference(theirs, ours, dtype=torch.float32, initial=-7):
    tensor = torch.full((len(theirs),), initial, dtype=dtype)
    copies = Copies({"out": tensor})
    (region,) = copies.regions
    copies.of(tensor).copy_(torch.tensor(ours, dtype=dtype))
    expected = torch.tensor(theirs, dtype=dtype).view(torch.uint8)
    (found,) = differences(region, [("out", tensor)], expected, slack=0.0)
    return found


@pytest.mark.parametrize(
    ("theirs", "ours", "dtype", "differing", "is_close"),
    [
        ([1, math.nan, -math.inf, 0.0], [1, -math.nan, -math.inf, -0.0], torch.float32, 0, True),
        ([1, 2, 1e-9], [1 + 1e-6, 2, -1e-9], torch.float32, 2, True),
        ([1, 2], [1.001, 2], torch.float32, 1, False),
        ([1, 2], [1.001, 2], torch.float16, 1, True),
        ([1, 2], [math.nan, 2], torch.float32, 1, False),
        ([math.inf, 2], [1e30, 2], torch.float32, 1, False),
        ([0, 0], [0, 1e-20], torch.float32, 1, False),
        ([1, 2], [1, -7], torch.bfloat16, 1, False),
        ([2**60, 1], [2**60 + 1, 1], torch.int64, 1, False),
    ],
)
def test_rounding_is_close_and_nothing_else_is(theirs, ours, dtype, differing, is_close):
    found = difference(theirs, ours, dtype)
    assert (found.differing, found.is_close) == (differing, is_close)


def test_memory_that_neither_wrote_does_not_set_the_scale():
    assert not difference([1, 1e30], [2, 1e30], initial=1e30).is_close


def test_a_write_beyond_the_view_is_seen():
    view = torch.zeros(8)[:4]
    (region,) = Copies({"out": view}).regions
    region.working[-1] = 1
    (found,) = differences(region, [("out", view)], region.initial, slack=0.0)
    assert found.argument == "memory beyond out" and not found.is_close


@pytest.mark.parametrize(
    ("through", "precision", "like"),
    [
        (tl.float32, "ieee", None),
        (tl.float64, "ieee", None),
        (tl.float32, "tf32x3", None),
        (tl.float32, "tf32", torch.float16),
        (tl.float16, "ieee", torch.float16),
        (tl.bfloat16, "tf32", torch.bfloat16),
        (tl.float8e5, "ieee", torch.bfloat16),
    ],
)
def test_the_tolerance_follows_the_coarsest_rounding(through, precision, like):
    @despina.jit
    def kernel(x):
        tile = x + 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)
        a = tl.load(tile).to(through).to(tl.float32)
        tl.store(tile, tl.dot(a, a, input_precision=precision))

    compiled = despina.compile(ASTSource(kernel, {"x": "*fp32"}), "sm_80")
    assert _slack(compiled) == (tolerance_of(like) if like else 0.0)
