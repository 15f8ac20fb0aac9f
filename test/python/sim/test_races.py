"""Races in global memory, which the reference evaluator and the simulator find alike."""

import inspect
import pickle

import pytest
import torch

import racing_kernels as kernels
from despina.runtime.errors import RaceError

pytestmark = pytest.mark.backends("reference", "sim:sm_80", "sim:sm_90")


def launch(name, **constants):
    x, out = torch.arange(2048, dtype=torch.int32), torch.zeros(1024, dtype=torch.int32)
    getattr(kernels, name)[(4,)](x, out, **constants)
    return x, out


def marked(name, mark):
    lines, start = inspect.getsourcelines(getattr(kernels, name).fn)
    return [start + n for n, line in enumerate(lines) if mark in line.partition("#")[2]]


PLANTED = [
    ("sum_without_atomic", {}, "out[0]", "use tl.atomic_add"),
    ("count_repeated_indices", {}, "out[", "repeat need tl.atomic_add"),
    ("scatter_to_repeated_indices", {}, "out[", "mask all but one"),
    ("forget_program_id", {}, "out[", "missing tl.program_id"),
    ("overlap_rows", {}, "out[1", "wrong stride"),
    ("shift_in_place", {}, "x[128]", "another tensor"),
    ("read_neighbours_result", {}, "out[0]", "later launch"),
    ("clear_inside_kernel", {}, "out[0]", "before the launch"),
    ("read_running_total", {}, "out[0]", "value that the atomic returns"),
    ("count_within_cta", {}, "out[0]", 'scope="gpu"'),
    ("overlap_in_one_byte", {}, "out[3]", "its own elements"),
    ("overlap_descriptor_tiles", {}, "out[", "its own elements"),
    ("add_under_lock", {"TAKE": "relaxed"}, "out[", 'sem="acq_rel"'),
    ("add_under_lock", {"GIVE": "relaxed"}, "out[", 'sem="acq_rel"'),
    ("add_under_lock", {"OWN": 1}, "out[", "tl.atomic_add"),
    ("unlock_early", {}, "out[0]", "tl.atomic_add"),
    ("pass_along", {"FLAG": "store", "POLL": "volatile"}, "out[", "tl.atomic_xchg"),
    ("last_program_sums", {"SEM": "relaxed"}, "out[", 'sem="acq_rel"'),
    ("last_program_sums", {"WAITS": False}, "out[", "any order"),
]


@pytest.mark.parametrize(("name", "constants", "place", "advice"), PLANTED)
def test_a_planted_race_is_reported_at_its_lines(backend, name, constants, place, advice):
    with pytest.raises(RaceError) as caught:
        launch(name, **constants)
    report = caught.value.races[0].text
    places = [line.split(":") for line in report.splitlines() if "racing_kernels.py:" in line]
    lines = [int(place[1]) for place in places]
    if name == "read_running_total":  # the second program's atomic meets the first one's load
        lines.reverse()
    assert lines == marked(name, "second") + marked(name, "first"), report
    assert f"race on {place}" in report
    assert advice in report.partition("help:")[2]


def test_a_report_names_both_programs(backend):
    with pytest.raises(RaceError, match=r"load in program \(1, 0, 0\) .* program \(0, 0, 0\)") as e:
        launch("sum_without_atomic")
    copy = pickle.loads(pickle.dumps(e.value))
    assert (copy.check, copy.races, str(copy)) == ("global-race", e.value.races, str(e.value))


COLUMN_SUMS = torch.arange(512).view(4, 128).sum(0).tolist()
ROW_SUMS = torch.arange(512).view(4, 128).sum(1).tolist()
CORRECT = [
    ("add_under_lock", {}, [4 * n for n in range(128)]),
    ("pass_along", {}, COLUMN_SUMS),
    ("pass_along", {"POLL": "volatile"}, COLUMN_SUMS),
    ("last_program_sums", {}, [*ROW_SUMS, sum(ROW_SUMS)]),
    ("meet_at_barrier", {}, [1, 2, 3, 4, 10, 10, 10, 10]),
    ("publish_with_fences", {}, [1, 2, 3, 4, 10]),
    ("store_equal_values", {}, list(range(1, 65))),
    ("count_atomically", {}, [64] * 8),
    ("retry_from_a_guess", {}, [8]),
    ("share_one_word", {}, [0x01010101]),
]


@pytest.mark.parametrize(("name", "constants", "expected"), CORRECT)
def test_a_correct_kernel_gives_no_report(backend, name, constants, expected):
    _, out = launch(name, **constants)
    assert out[: len(expected)].tolist() == expected


def test_the_check_has_a_switch(backend, monkeypatch):
    monkeypatch.setenv("DESPINA_CHECK_RACES", "0")
    _, out = launch("count_within_cta")
    assert out[0] == 4
