"""`despina check`. In the simulator it runs the code that checks bounds on a GPU."""

import pytest

everywhere = pytest.mark.backends("native", "sim:sm_90", "cuda")


def place(script, mark):
    lines = script.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))
    return f"{script}:{number}:"


def report_at(result, script, mark):
    reports = [line for line in result.stderr.splitlines() if ": error: " in line]
    (report,) = (line for line in reports if line.startswith(place(script, mark)))
    return report.partition(": error: ")[2]


@everywhere
def test_each_overrun_is_named_and_the_program_goes_on(command, programs, device):
    script = programs / "faulty.py"
    result = command("check", script, device, "store", "gather", "block", "lock", "view", status=1)
    expected = {
        "store": "store in program (1, 1, 0): offset 1000 from 'out', whose storage holds offsets "
        "0 to 999",
        "gather": "load in program (1, 0, 0): offset -3 from 'table'",
        "block": "load in program (1, 0, 0): offset 320 from 'x'",
        "lock": "atomic in program (4, 0, 0): offset 4 from 'locks'",
    }
    for mark, text in expected.items():
        assert report_at(result, script, mark).startswith(f"out-of-bounds {text}")
    assert "4 faults in 5 launches of 5 kernels" in result.stderr
    assert result.stdout == "written: 32\nfinished\n"


@everywhere
def test_strict_mode_judges_views(command, programs, device):
    script = programs / "faulty.py"
    result = command("check", "--strict", script, device, "clean", "view", status=1)
    assert report_at(result, script, "view") == (
        "out-of-bounds store in program (0, 0, 0): offset 64 from 'cache', which is outside its "
        "view of shape (3, 4, 16) and strides (128, 16, 1)"
    )
    assert "1 fault in 3 launches" in result.stderr
    assert result.stdout == "written: 32\nwritten: 0\nfinished\n"


@everywhere
def test_a_vector_is_checked_by_its_first_element_unless_that_is_unsound(command, programs, device):
    script = programs / "faulty.py"
    result = command("check", script, device, "wrap", status=1)
    assert "offset 512 from 'x'" in report_at(result, script, "wrap")
    assert "Not every access" not in result.stderr
    assert result.stdout == "last: 0\nfinished\n"
    result = command("check", script, device, "wrap_below", status=1)
    assert "it divides an index that was negative" in result.stderr


def test_a_race_is_reported_once_in_a_program_for_cuda(command, programs):
    script = programs / "faulty.py"
    result = command("check", "--cpu", script, "cuda", "race", status=1)
    assert report_at(result, script, "race").startswith("race on total[0]")
    assert "1 fault in 2 launches" in result.stderr
    assert result.stdout == "finished\n"


def test_only_the_chosen_kernels_are_checked(command, programs):
    result = command("check", programs / "faulty.py", "cpu", "race", "clean", "--kernel", "look")
    assert "no fault in 1 launch of 1 kernel" in result.stderr


@pytest.mark.backends("native", "cuda")
def test_inductors_kernels_pass_and_leave_no_choices(command, programs, device, tmp_path):
    cache = tmp_path / "inductor"
    result = command("check", programs / "compiled.py", device, TORCHINDUCTOR_CACHE_DIR=cache)
    assert "no fault in" in result.stderr
    choices = {path.relative_to(cache).parts[0] for path in cache.rglob("*.best_config")}
    assert choices == {"despina-check"}
