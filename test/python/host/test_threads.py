"""Native programs share threads safely: with PyTorch, across `fork`, and when they wait."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import despina
import despina.language as tl
from despina import _C
from despina.runtime.errors import ExecutionError


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setenv("DESPINA_BACKEND", "native")
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@despina.jit
def count_visits(visits):
    number = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0)
    tl.atomic_add(visits + number + tl.program_id(0), 1)


@despina.jit
def meet(arrived, seen):
    """A barrier across the grid."""
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass
    tl.store(seen + tl.program_id(0), tl.load(arrived))


@despina.jit
def wait_for(flags):
    if tl.program_id(0) == tl.num_programs(0) - 1:
        tl.atomic_xchg(flags, 1)
        while tl.atomic_add(flags + 1, 0) == 0:
            pass


def counters(*shape):
    return torch.zeros(shape, dtype=torch.int32)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("grid", [(1,), (2,), (5, 1, 3), (7, 11, 13), (100_003,)])
def test_each_program_runs_once(threads, grid):
    torch.set_num_threads(threads)
    assert _C.host_threads() == threads
    visits = counters(*grid)
    for _ in range(20):  # later launches use what earlier ones have timed
        count_visits[grid](visits)
    assert (visits == 20).all()


def test_many_threads_launch_at_once():
    def launch(size):
        visits = counters(size)
        for _ in range(20):
            count_visits[(size,)](visits)
        return bool((visits == 20).all())

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(launch, [3, 5000, 20_000, 1, 777, 9000]))


@despina.jit
def add_under_lock(lock, totals):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    index = tl.arange(0, 256)
    tl.store(totals + index, tl.load(totals + index) + 1)
    tl.atomic_xchg(lock, 0)


def test_a_spin_lock_excludes():
    totals = counters(256)
    add_under_lock[(20_000,)](counters(1), totals)
    assert (totals == 20_000).all()


@pytest.mark.parametrize("threads", [1, 4])
def test_more_programs_than_threads_meet_at_a_barrier(threads):
    torch.set_num_threads(threads)
    seen = counters(132)
    meet[(132,)](counters(1), seen)
    assert (seen == 132).all()


@despina.jit
def add_ones(total, n):
    while n > 0:
        tl.atomic_add(total, 1)
        n -= 1


def test_a_loop_that_only_writes_atomically_is_not_waiting():
    total = counters(1)
    compiled = add_ones[(5,)](total, 100)
    assert total.item() == 500
    assert not compiled.recipe["waits"]


def once_started(flags, action):
    """Runs `action` in Python, on another thread, while `wait_for` spins."""

    def watch():
        while not flags[0]:
            os.sched_yield()
        action()

    watcher = threading.Thread(target=watch)
    watcher.start()
    return watcher


def test_python_runs_while_a_kernel_does():
    flags = counters(2)
    watcher = once_started(flags, lambda: flags.fill_(1))
    wait_for[(1,)](flags)
    watcher.join()
    assert flags.tolist() == [1, 1]


@despina.jit
def never_end(flags, step):
    if tl.program_id(0) == tl.num_programs(0) - 1:
        tl.atomic_xchg(flags, 1)
        odd = 1
        while odd != 0:
            odd += step
            tl.store(flags + 1, odd)


@pytest.mark.parametrize("programs", [1, 50])
@pytest.mark.parametrize("kernel", [wait_for, never_end], ids=["wait", "loop"])
def test_ctrl_c_stops_a_program_that_would_never_end(kernel, programs):
    flags = counters(2)
    watcher = once_started(flags, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        kernel[(programs,)](flags, *([2] if kernel is never_end else []))
    watcher.join()


@despina.jit(debug=True)
def require_small(values):
    index = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.device_assert(tl.load(values + index) < 5, "too large")


def test_the_first_failure_in_the_grid_is_reported():
    values = counters(40_000, 8)
    values[9_999, 3] = 7
    values[10_000:] = 7
    with pytest.raises(
        ExecutionError, match=r"element \[3\], in program \(9999, 0, 0\): too large"
    ):
        require_small[(40_000,)](values)


@despina.jit(debug=True)
def fail_before_releasing(flag):
    tl.device_assert(tl.program_id(0) != 5, "gave up")
    if tl.program_id(0) == 5:
        tl.atomic_xchg(flag, 1)
    while tl.atomic_add(flag, 0) == 0:
        pass


def test_a_failure_stops_the_programs_that_wait():
    with pytest.raises(ExecutionError, match="gave up"):
        fail_before_releasing[(8,)](counters(1))


@despina.jit
def announce():
    tl.device_print("here")


def test_printing_follows_the_grid(capsys):
    announce[(300,)]()
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(",")[0] for line in lines] == [f"pid ({n}" for n in range(300)]


@despina.jit
def count_down(x, SIZE: tl.constexpr):
    pointers = x + tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    running = tl.cumsum(tl.load(pointers))
    tl.store(pointers, running - tl.max(running))


def test_a_huge_tile_needs_no_stack():
    size = 1 << 20
    x = torch.ones(2, size, dtype=torch.int64)
    count_down.warmup(x, size, grid=(2,))
    previous = threading.stack_size(256 << 10)
    try:
        launcher = threading.Thread(target=count_down[(2,)], args=(x, size))
        launcher.start()
    finally:
        threading.stack_size(previous)
    launcher.join()
    assert torch.equal(x, torch.arange(1 - size, 1).expand(2, size))


PRELUDE = """
import array, os, sys

def thread_names():
    return [open(f"/proc/self/task/{n}/comm").read().strip() for n in os.listdir("/proc/self/task")]

def in_child(work):
    if (child := os.fork()) == 0:
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def launch():
    import despina, despina.language as tl

    @despina.jit
    def visit(visits):
        tl.atomic_add(visits + tl.program_id(0), 1)

    class Counters(array.array):
        dtype = "int32"
        def data_ptr(self):
            return self.buffer_info()[0]

    visits = Counters("i", [0] * 200_000)
    for _ in range(5):
        visit[(len(visits),)](visits)
    assert set(visits) == {5}
"""


def run_script(tmp_path, body):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(body) + "print('finished')")
    done = subprocess.run(
        [sys.executable, script],
        env=os.environ | {"OMP_NUM_THREADS": "3"},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    return done.stdout.strip() or done.stderr


def test_without_pytorch_despina_keeps_threads_of_its_own(tmp_path):
    body = """
        launch()
        in_child(launch)
        launch()
        assert "torch" not in sys.modules and thread_names().count("despina") == 2
    """
    assert run_script(tmp_path, body) == "finished"


def test_pytorchs_threads_are_shared_and_a_fork_survives(tmp_path):
    body = """
        import torch

        def operate():
            assert torch.ones(1 << 20).sum() == 1 << 20

        torch.set_num_threads(3)
        operate()
        in_child(launch)  # before Despina is imported, with OpenMP's team left behind
        launch()
        assert "despina" not in thread_names()
        in_child(lambda: (launch(), operate()))
        launch()
        operate()
    """
    assert run_script(tmp_path, body) == "finished"
