"""A report on a kernel's own barriers names the lines of both parties, and their roles."""

import re

import pytest
import torch

from despina._C import sim
from pipeline_kernel import pipeline_launch
from ptx_launch import simulate

ROLES = "// role multiply warps 0 3\n// role load warps 4 7\n"
# The line of "gemm.py" that each kind of instruction is said to come from.
LINES = {
    "mbarrier.init": 10,
    "empty:": 20,
    "mbarrier.arrive.expect_tx": 21,
    "cp.async.bulk": 22,
    "full:": 30,
    "wgmma.mma_async": 31,
    "mbarrier.arrive.shared": 32,
}
# A wait that gives up after a millisecond, which is less than the simulator needs for a product.
TIMED = r"""mov.u64 %d8, %globaltimer; \1: \2 @%p1 bra \1_ended; mov.u64 %d9, %globaltimer;
    sub.u64 %d9, %d9, %d8; setp.lt.u64 %p3, %d9, 1000000; @%p3 bra \1; trap; \1_ended:"""


def run(good="", bad="", timed=False):
    launch, expected = pipeline_launch()
    ptx = launch.ptx.replace(good, bad)
    if timed:
        ptx, changes = re.subn(r"(\w+): (mbarrier.try_wait.*)\s+@!%p1 bra \w+;", TIMED, ptx)
        assert changes == 2
    for text, line in LINES.items():
        ptx = re.sub(rf"(@%p\d )?{text}", rf"\n.loc 1 {line} 1\n\g<0>", ptx)
    launch.ptx = ROLES + ptx + '.file 1 "gemm.py"\n'
    simulate(launch)
    assert torch.equal(launch.arguments[-1], expected)


FAULTS = {
    "too many bytes": (
        "], 16384;",
        "], 16400;",
        [
            "warps 0 to 3 of role 'multiply' are waiting at gemm.py:30",
            "has had 1 of 1 arrivals and 16384 of 16400 expected bytes",
            "initialised by warp 0 of role 'multiply' at gemm.py:10",
            "last expect, of 16400 bytes, by warp 4 of role 'load' at gemm.py:21",
            "warp 4 of role 'load' is waiting at gemm.py:20",
        ],
    ),
    "too many arrivals": (
        "[%s+32784], 1",
        "[%s+32784], 2",
        ["1 of 2 arrivals", "last arrival by warp 0 of role 'multiply' at gemm.py:32"],
    ),
    "too few bytes": (
        "], 16384;",
        "], 8192;",
        [
            "after a TMA copy by warp 4 of role 'load'",
            "of role 'multiply'\n  at gemm.py:31",
            "see also gemm.py:22",
            "last expect, of 8192 bytes, by warp 4 of role 'load' at gemm.py:21",
        ],
    ),
    "wrong parity": (
        "full: ",
        "xor.b32 %r3, %r3, 1; full: ",
        ["gemm.py:31", "gemm.py:22", "role 'load'", "role 'multiply'", "this warp last waited at"],
    ),
    "stage released early": (
        "wgmma.wait_group.sync.aligned 1;",
        "",
        ["of role 'load'\n  at gemm.py:22", "after a wgmma by warp", "see also gemm.py:31"],
    ),
}


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("name", FAULTS)
def test_report(name, timed):
    good, bad, phrases = FAULTS[name]
    with pytest.raises(sim.Fault) as caught:
        run(good, bad, timed)
    assert [phrase for phrase in phrases if phrase not in str(caught.value)] == [], caught.value


def test_a_time_limit_does_not_count_the_simulators_slowness():
    run(timed=True)
