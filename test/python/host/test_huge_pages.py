"""Huge pages go under a new output only if the kernel is known to use all of that much memory."""

import mmap
import re
from pathlib import Path

import numpy as np
import pytest

import despina
import despina.language as tl

pytestmark = [
    pytest.mark.backends("native"),
    pytest.mark.skipif(
        not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="Linux has no huge pages"
    ),
]


@pytest.fixture
def fill(device):
    """Each test has a kernel of its own, since a kernel remembers what it has filled."""

    @despina.jit
    def rows(out, n):
        place = tl.program_id(0) * 4096 + tl.arange(0, 4096)
        tl.store(out + place, 7, place < n)

    def is_advised(megabytes, share=1.0, whole_grid=False):
        memory = mmap.mmap(-1, megabytes << 20, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        out = np.frombuffer(memory, np.uint8)
        count = int(len(out) * share)
        rows[((len(out) if whole_grid else count) // 4096,)](out, count)
        assert (out[:count] == 7).all() and not out[count:].any()
        areas = re.findall(
            r"(?ms)^(\w+)-(\w+) .*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text()
        )
        (flags,) = (
            f for start, end, f in areas if int(start, 16) <= out.ctypes.data < int(end, 16)
        )
        return "hg" in flags.split()

    return is_advised


def test_an_output_gets_them_up_to_the_size_that_was_filled(fill):
    assert [fill(size) for size in (8, 8, 6, 2, 16, 16)] == [False, True, True, False, False, True]


def test_a_kernel_that_leaves_memory_untouched_never_gets_them(fill):
    assert [fill(8), fill(64, share=1 / 16), fill(64, share=1 / 16), fill(8)] == [False] * 4


@pytest.mark.parametrize("whole_grid", [False, True])
def test_a_launch_with_less_to_do_does_not_get_them(fill, whole_grid):
    assert [fill(16), fill(16), fill(16, 1 / 16, whole_grid)] == [False, True, False]


def test_they_can_be_switched_off(fill, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "huge-pages")
    assert [fill(8), fill(8)] == [False, False]
