"""Native code stays in its tensors, can always be stopped, and shares memory and time fairly."""

import mmap
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina._device.tensors import is_private
from despina.runtime.errors import ExecutionError

pytestmark = pytest.mark.backends("native")


@despina.jit
def write(out, other, table, start, step, n, FORM: tl.constexpr):
    i = tl.arange(0, 48)
    at = start + i * step
    if FORM == "scalar":
        for k in range(n):
            tl.store(out + start + k * step, 1)
    elif FORM == "row":
        tl.store(out + at, 1, i < n)
    elif FORM == "mask from memory":
        tl.store(out + at, 1, tl.load(table + i) < n)
    elif FORM == "scatter":
        tl.store(out + start + tl.load(table + i) * step, 1, i < n)
    elif FORM == "tile":
        tl.store(tl.reshape(out + at, (3, 16)), 1, tl.reshape(i < n, (3, 16)))
    elif FORM == "either":
        tl.store(tl.where(i < n, out + at, other + i), 1)
    elif FORM == "atomic":
        tl.atomic_add(out + at, 1, i < n)
    elif FORM == "block":
        block = tl.make_block_ptr(out + start, (n,), (step,), (0,), (64,), (0,))
        tl.store(block, tl.full((64,), 1, tl.float32), boundary_check=(0,))


@pytest.mark.backends("native", "native:baseline")
@pytest.mark.parametrize(
    "form", ["scalar", "row", "mask from memory", "scatter", "tile", "either", "atomic", "block"]
)
def test_a_write_raises_exactly_when_it_leaves_its_storage(backend, form):
    for start, step, n in [
        *((start, 1, n) for start in (-1, 0, 23, 24, 40) for n in (0, 17, 40, 41, 48)),
        *((start, step, 32) for start in (0, 1, 2, 30, 31, 62, 64) for step in (2, -1, -2)),
    ]:
        memory = np.zeros(512, np.float32)
        out = torch.from_numpy(memory[192:256])  # its storage is these 64 elements
        places = [start + k * step for k in range(n)]
        arguments = out, torch.zeros(48), torch.arange(48), start, step, n, form
        if all(0 <= place < 64 for place in places):
            write[(1,)](*arguments)
            assert out.nonzero().flatten().tolist() == sorted(places)
        else:
            with pytest.raises(ExecutionError, match=r"test_safety.py:\d+:.*out-of-bounds.*'out'"):
                write[(1,)](*arguments)
        assert not memory[:192].any() and not memory[256:].any()


def test_a_stride_that_wraps_round_the_address_space_is_caught(backend):
    # 47 steps of it come back to the next element.
    step = pow(47, -1, 2**62)
    with pytest.raises(ExecutionError, match="out-of-bounds store"):
        write[(1,)](torch.zeros(64), torch.zeros(48), torch.arange(48), 0, step, 48, "row")


def test_an_element_that_ends_past_the_storage_is_caught(backend):
    @despina.jit
    def put_word(out, at):
        tl.store((out + at).to(tl.pointer_type(tl.int32)), 1)

    out = torch.zeros(10, dtype=torch.int8)
    put_word[(1,)](out, 6)
    with pytest.raises(ExecutionError, match=r"out-of-bounds store, in program \(0, 0, 0\)"):
        put_word[(1,)](out, 7)


@despina.jit
def add_rows(totals):
    tl.atomic_add(totals + tl.arange(0, 256), 1.0)


def test_only_memory_that_its_library_allocated_is_private(tmp_path):
    assert all(map(is_private, [torch.zeros(8)[2:], np.zeros(8)[2:]]))
    shared = torch.zeros(8).share_memory_()
    mapped = np.memmap(tmp_path / "file", np.float32, "w+", shape=8)
    from_file = torch.from_file(str(tmp_path / "file"), shared=True, size=8)
    assert not any(map(is_private, [shared, shared.numpy(), mapped, mapped[2:], from_file]))
    assert not is_private(torch.from_numpy(mapped))


@pytest.mark.backends("native", "reference")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_atomics_hold_between_processes(backend):
    totals, programs = np.frombuffer(mmap.mmap(-1, 1024), np.float32), 20_000
    add_rows[(1,)](totals)
    child = os.fork()
    try:
        add_rows[(programs,)](totals)
    finally:
        if child == 0:
            os._exit(0)
    os.waitpid(child, 0)
    assert set(totals) == {2 * programs + 1}


@despina.jit
def poll(flag, seen_by, tries, FORM: tl.constexpr):
    seen = 0
    if tl.program_id(0) == tl.num_programs(0) - 1:
        tl.atomic_xchg(flag, 1)
    if FORM == "for":
        for _ in range(tries):
            seen = tl.maximum(seen, tl.atomic_add(flag, 0))
    elif FORM == "uncached":
        while (tries > 0) & (seen == 0):
            seen = tl.load(flag, cache_modifier=".cv")
            tries -= 1
    elif FORM == "break":
        for _ in range(tries):
            seen = tl.load(flag, volatile=True)
            if seen != 0:
                break
    else:
        while (tries > 0) & (seen == 0):
            seen = tl.atomic_cas(flag, 1, 1)
            tries -= 1
    tl.store(seen_by + tl.program_id(0), seen)


@pytest.mark.backends("native", "reference")
@pytest.mark.parametrize("form", ["for", "break", "while", "uncached"])
def test_a_program_that_will_give_up_lets_the_others_run(backend, form):
    flag, seen_by = (torch.zeros(n, dtype=torch.int32) for n in (1, 40))
    poll[(40,)](flag, seen_by, 20_000, form)
    assert seen_by.all()


def test_a_loop_that_takes_tickets_is_not_waiting(backend):
    @despina.jit
    def take(counter, out, n):
        for _ in range(n):
            tl.store(out + tl.atomic_add(counter, 1), 1)

    counter, out = (torch.zeros(n, dtype=torch.int32) for n in (1, 400))
    assert not take[(4,)](counter, out, 100).recipe["waits"]
    assert out.all()


@despina.jit
def labour(state, n, FORM: tl.constexpr):
    tile = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    x = tl.load(state + tile)
    if FORM == "scalar":
        y = tl.sum(x)
        for _ in range(n * tl.program_id(0)):  # the launching thread's program is soon done
            y = y * y + 1
        x += y
    elif FORM == "products":
        for _ in range(n):
            x = tl.dot(x, x)
    else:
        for _ in range(2000):
            for _ in range(2000):
                for _ in range(tl.minimum(n, 2000)):
                    for _ in range(100):
                        x = x * x + 1
    tl.store(state + tile, x)


@pytest.mark.parametrize("form", ["scalar", "products", "nested"])
def test_ctrl_c_stops_a_for_loop(backend, form):
    state = torch.zeros(128, 128)
    labour.warmup(state, 2**60, form, grid=(2,))
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        labour[(2,)](state, 2**60, form)


EXIT = """
import sys, threading, time
import numpy as np
import despina, despina.language as tl

@despina.jit
def touch(out, n, VALUE: tl.constexpr):
    for i in range(n):
        tl.store(out, tl.load(out) * i + VALUE)

def slow_grid(meta):
    time.sleep(0.001)
    return (4,)

def serve(grid, n, values):
    for value in values:
        touch[grid](np.zeros(1, np.int32), n, value)

class Lingers:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

lingers = Lingers()
forever = [0] * 10**6
jobs = ((1,), 2, forever), (slow_grid, 2, forever), ((4,), 2**60, [0]), ((1,), 2, range(10**6))
for job in jobs:
    threading.Thread(target=serve, args=job, daemon=True).start()
time.sleep(0.5)
"""


def test_python_may_exit_while_daemon_threads_launch_and_compile(backend, tmp_path):
    (tmp_path / "program.py").write_text(EXIT)
    done = subprocess.run(
        [sys.executable, tmp_path / "program.py"], capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, b"")
