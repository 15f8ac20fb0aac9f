"""Each fault in a kernel's synchronisation is reported at the user's own lines."""

import re
import runpy
from pathlib import Path

import pytest

import gluon_kernels
from despina.runtime.errors import ExecutionError

SOURCE = Path(gluon_kernels.__file__).read_text().splitlines()
RACE, HAZARD, FENCE, STUCK = "shared-race", "wgmma-hazard", "proxy-fence", "deadlock"

LEFT_OUT = ".*", "pass"

# For each launch: the line to change, the change, the check that fails, and the lines to name.
FAULTS = {
    "summing": [
        ("copy wait", LEFT_OUT, RACE, "read copy", "first copy"),
        ("copy wait", ("1", "2"), RACE, "read copy", "first copy"),
        ("first commit", LEFT_OUT, RACE, "read copy", "first copy"),
    ],
    "matmul": [
        ("wait full", LEFT_OUT, RACE, "product", "load left"),
        ("wait full", ("& 1", "& 1 ^ 1"), RACE, "product", "load left", "wait full"),
        ("wait full", ("step // STAGES & 1", "0"), HAZARD, "product", "load left"),
        ("wait full", ("stage", "0"), RACE, "product", "load left", "wait full"),
        ("expect", ("2", "1"), RACE, "expect"),
        ("expect", ("2", "3"), STUCK, "wait full", "expect"),
        ("expect", LEFT_OUT, STUCK, "wait full", "init"),
        ("load right", LEFT_OUT, STUCK, "wait full", "expect"),
        ("wait empty", LEFT_OUT, "illegal-instruction", "expect"),
        ("wait empty", (r" \^ 1", ""), STUCK, "wait empty", "wait full"),
        ("release", LEFT_OUT, STUCK, "wait empty", "wait full"),
        ("release", (r"\+ 1(.*), pred=step > 0", r"\1"), HAZARD, "load left", "product"),
        ("product wait", ("1", "2"), HAZARD, "load left", "product"),
        ("last wait", LEFT_OUT, HAZARD, "write result", "product"),
        ("make empty", ("1", "2"), STUCK, "wait empty", "init"),
        ("make full", ("make_.*", "mbarrier.allocate_mbarrier(STAGES)"), "uninitialized"),
        ("fence", LEFT_OUT, FENCE, "store", "write result"),
        ("reuse wait", LEFT_OUT, RACE, "write result", "store"),
        ("exit wait", LEFT_OUT, RACE, "store"),
    ],
    "squaring": [
        ("operand fence", LEFT_OUT, FENCE, "square", "write operand"),
        ("square wait", LEFT_OUT, HAZARD, "write operand", "square"),
    ],
    "multicast": [
        ("cluster barrier", LEFT_OUT, RACE, "multicast"),
        ("cluster wait", LEFT_OUT, RACE, "cluster read", "multicast"),
    ],
}


def line_of(label):
    [number] = (n for n, line in enumerate(SOURCE, 1) if line.endswith(f"# {{{label}}}"))
    return number


def planted(folder, label, change):
    lines, index = list(SOURCE), line_of(label) - 1
    indent, statement = re.match(r"( *)(.*?)  #", lines[index]).groups()
    lines[index] = indent + re.sub(*change, statement, count=1)
    (folder / "planted.py").write_text("\n".join(lines))
    return runpy.run_path(str(folder / "planted.py"))


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize("launch", FAULTS)
def test_the_correct_kernel_is_right_under_any_schedule(device, launch, monkeypatch):
    for seed in range(5):
        monkeypatch.setenv("DESPINA_SIM_SEED", str(seed))
        getattr(gluon_kernels, launch)(device)


@pytest.mark.parametrize(
    "launch, fault",
    [(launch, fault) for launch in FAULTS for fault in FAULTS[launch]],
    ids=lambda value: value if isinstance(value, str) else f"{value[0]}: {value[1][1]}",
)
def test_the_report_names_the_lines(launch, fault, tmp_path):
    label, change, check, *culprits = fault
    with pytest.raises(ExecutionError) as report:
        planted(tmp_path, label, change)[launch]("cpu")
    text = str(report.value)
    assert report.value.check == check, text
    assert {*map(line_of, culprits)} <= {*map(int, re.findall(r"planted\.py:(\d+)", text))}, text
    assert launch != "matmul" or re.search("role '(multiply|load_operands)'", text)
