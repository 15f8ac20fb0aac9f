"""The disk cache never gives a wrong kernel, and no fault in it stops one from running."""

import os
import random
import signal
import stat
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest

import despina
import despina.language as tl
from despina import _C
from host_array import HostArray

PRELUDE = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import despina
import despina.language as tl
from host_array import HostArray

@despina.jit
def put(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)

def check(value):
    out = HostArray(1)
    put[(1,)](out, value)
    assert out[0] == value
"""


@despina.jit
def put(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


def check(value=7, **options):
    """Launches a kernel that has nothing in memory."""
    out = HostArray(1)
    despina.jit(put.fn)[(1,)](out, value, **options)
    assert out[0] == value


def entries(cache):
    """Each entry with its inode, which changes when it is written again."""
    return {path: path.stat().st_ino for path in cache.rglob("*.entry")}


def test_a_second_compilation_reads_the_first(cache):
    check()
    first = entries(cache)
    check()
    assert entries(cache) == first != {}
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


DAMAGE = {
    "empty": lambda data: b"",
    "header only": lambda data: data[:40],
    "truncated": lambda data: data[:-1],
    "extended": lambda data: data + b"\0",
    "edited": lambda data: data.replace(b"7;", b"8;"),
    "of a later format": lambda data: data.replace(b"format 1", b"format 2"),
    "noise": lambda data: random.Random(0).randbytes(len(data)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    check()
    whole = {path: path.read_bytes() for path in entries(cache)}
    for path, data in whole.items():
        path.write_bytes(DAMAGE[damage](data))
    assert any(path.read_bytes() != data for path, data in whole.items())
    check()
    assert {path: path.read_bytes() for path in entries(cache)} == whole


def test_an_entry_under_another_name_is_not_used(cache):
    check(7)
    sevens = set(entries(cache))
    check(8)
    for seven in sevens:
        for eight in set(entries(cache)) - sevens:
            eight.write_bytes(seven.read_bytes())
        check(8)


KERNEL = """
    import despina
    import despina.language as tl

    STEP = tl.constexpr({step})

    @despina.jit
    def helper(x):
        return x {operator} STEP

    @despina.jit
    def kernel(out):
        tl.store(out, helper(tl.load(out) + 10))
"""


def test_editing_a_callee_or_a_global_recompiles(cache, load):
    for step, operator, expected in [(1, "+", 11), (2, "+", 12), (2, "*", 20), (1, "+", 11)]:
        out = HostArray(1)
        load(KERNEL.format(step=step, operator=operator)).kernel[(1,)](out)
        assert out[0] == expected


def test_each_option_and_setting_has_its_own_entry(cache, monkeypatch):
    def hash_with(**options):
        return despina.jit(put.fn)[(1,)](HostArray(1), 7, **options).hash

    options = [{"num_warps": 2}, {"num_stages": 5}, {"maxnreg": 64}, {"enable_fp_fusion": False}]
    hashes = [hash_with(), *(hash_with(**option) for option in options)]
    for name, value in [("DISABLE", "tma"), ("BACKEND", "sim:sm_89")]:
        monkeypatch.setenv(f"DESPINA_{name}", value)
        hashes.append(hash_with())
    assert len(set(hashes)) == len(hashes)


def test_a_folder_that_cannot_be_made_costs_one_warning(cache):
    cache.write_text("a file is in the way")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check(1)
        check(2)
    assert [str(cache) in str(warning.message) for warning in caught] == [True]


def test_a_full_disk_costs_one_warning_and_leaves_nothing(cache, write, python):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    result = python("-Walways", write("main.py", PRELUDE + limit + "check(1); check(2)"))
    assert result.stderr.count("cannot write its cache") == 1
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_missing_home_costs_one_warning(cache, write, python):
    unset = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "DESPINA_CACHE_DIR", "TRITON_CACHE_DIR"])
    result = python("-Walways", write("main.py", PRELUDE + "check(1); check(2)"), **unset)
    assert result.stderr.count("there is no home directory") == 1


def test_what_a_killed_writer_leaves_blocks_nobody_and_is_swept(cache, monkeypatch):
    monkeypatch.setenv("DESPINA_CACHE_SIZE", "256K")  # so small that every store sweeps
    check()
    entry, *others = entries(cache)
    claim, partial = entry.with_suffix(".claim"), entry.with_suffix(".123.partial")
    claim.touch()
    entry.rename(partial)
    for path in (claim, partial):
        os.utime(path, (0, 0))
    check()
    assert {path for path in cache.rglob("*") if path.is_file()} == {entry, *others}


def test_the_entries_used_longest_ago_are_evicted(cache, monkeypatch):
    monkeypatch.setenv("DESPINA_CACHE_SIZE", "64K")  # three of these entries in each shard
    keys = [f"a{number:039x}" for number in range(4)]
    for age, key in enumerate(keys[:3]):
        _C.cache_store(key, bytes(1200))
        os.utime(next(cache.rglob(f"{key}.entry")), (age, age))
    _C.cache_load(keys[0])
    _C.cache_store(keys[3], bytes(1200))
    assert [_C.cache_load(key) is not None for key in keys] == [True, False, True, True]


def test_the_command_shows_and_clears_only_what_is_ours(cache, python):
    check()
    foreign = [cache / "ABCDEF.cubin", next(iter(entries(cache))).with_name("notes.entry")]
    count = len(entries(cache))
    for path in foreign:
        path.write_text("not ours")
    assert f"Entries: {count}" in python("-m", "despina", "cache").stdout
    assert "Entries: 0" in python("-m", "despina", "cache", "clear").stdout
    assert sorted(path for path in cache.rglob("*") if path.is_file()) == sorted(foreign)


SWARM = """
import os, random, signal, time

def fill(seed):
    values = list(range(12))
    random.Random(seed).shuffle(values)
    for value in values:
        check(value)

children = []
for seed in range(16):
    children.append(os.fork())
    if not children[-1]:
        fill(seed)
        os._exit(0)
for victim in children[:int(sys.argv[1])]:
    time.sleep(0.02)
    os.kill(victim, signal.SIGKILL)
statuses = [os.waitpid(child, 0)[1] for child in children]
assert set(statuses[int(sys.argv[1]):]) == {0}, statuses
fill(16)
"""


def test_sixteen_processes_fill_one_cache_while_some_are_killed(cache, write, python):
    script = write("main.py", PRELUDE + SWARM)
    python(script, 6)
    filled = entries(cache)
    python(script, 0)
    assert entries(cache) == filled != {}


COUNTING_PTXAS = """\
#!/bin/sh
[ "$1" = --version ] && exit
echo run >> {log}
{command}
printf '\\177ELF' > "$5"
"""
COMPILE = "despina.compile(despina.compiler.ASTSource(put, {'out': '*i32'}, {'VALUE': 3}), 'sm_80')"


@pytest.fixture
def slow_assembler(cache, write, tmp_path, monkeypatch):
    """Installs an assembler that runs a command, and returns the file that counts its runs."""

    def install(command):
        log = write("runs", "")
        program = write("ptxas", COUNTING_PTXAS.format(log=log, command=command))
        program.chmod(0o700)
        monkeypatch.setenv("DESPINA_ASSEMBLER", "ptxas")
        monkeypatch.setenv("DESPINA_PTXAS_PATH", str(program))
        return log

    return install


def test_processes_that_share_a_cache_compile_a_kernel_once(slow_assembler, write):
    log = slow_assembler("/bin/sleep 0.5")
    script = write("main.py", PRELUDE + COMPILE)
    processes = [subprocess.Popen([sys.executable, script]) for _ in range(4)]
    assert [process.wait(120) for process in processes] == [0] * 4
    assert log.read_text() == "run\n"


@pytest.mark.parametrize("is_caught", [False, True])
def test_an_interrupt_does_not_wait_for_the_compiler(slow_assembler, write, tmp_path, is_caught):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    log = slow_assembler(f"read line < {gate}")
    caught = f"try:\n    {COMPILE}\nexcept KeyboardInterrupt:\n    sys.exit(5)"
    handler = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script = write("main.py", PRELUDE + handler + (caught if is_caught else COMPILE))
    with subprocess.Popen([sys.executable, script], stderr=subprocess.DEVNULL) as process:
        while not log.read_text():
            assert process.poll() is None
            time.sleep(0.01)
        try:
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == (5 if is_caught else -signal.SIGINT)
        finally:
            gate.write_text("\n")


def test_a_forked_child_compiles(cache, write, python):
    program = """
import os, threading
check(1)
busy = threading.Thread(target=lambda: [check(value) for value in range(2, 12)])
busy.start()
child = os.fork()
if not child:
    check(20)
    os._exit(0)
busy.join()
assert os.waitpid(child, 0)[1] == 0
"""
    python(write("main.py", PRELUDE + program))
    assert len(entries(cache)) >= 12


@pytest.fixture
def lowerings(cache, monkeypatch):
    """The functions that the frontend has been run on."""
    functions, lower = [], _C.lower
    monkeypatch.setattr(_C, "lower", lambda *given: functions.append(given[0]) or lower(*given))
    return functions


# The file never changes, so only the values that lowering read can tell one run from the next.
READS = """
    import enum, os, types
    import despina
    import despina.language as tl

    N = int(os.environ["N"])
    STEP = tl.constexpr(N)
    PAIR = (0, tl.constexpr(N))
    KIND = (tl.int8, tl.int16)[N - 1]
    other = types.ModuleType("other")
    other.STEP = STEP
    chosen = (tl.minimum, tl.maximum)[N - 1]
    if N == 2:
        min = tl.maximum

    class Box:
        STEP = STEP

    class Choice(enum.Enum):
        STEP = N

    @despina.constexpr_function
    def computed():
        return N

    @despina.jit
    def nested():
        return STEP

    @despina.jit
    def defaulted(x=N):
        return x

    defaulted.STEP = STEP

    def make(captured):
        @despina.jit
        def kernel(out):
            tl.store(out, {})
        return kernel

    kernel = make(STEP)
"""


@pytest.mark.parametrize(
    ("expression", "is_kept"),
    [
        ("STEP", True),
        ("captured", True),
        ("PAIR[1]", True),
        ("KIND.primitive_bitwidth // 8", True),
        ("other.STEP", True),
        ("nested()", True),
        ("defaulted()", True),
        ("chosen(1, 2)", True),
        ("min(1, 2)", True),
        ("tl.patched(1, 2)", True),
        ("defaulted.STEP", True),
        ("getattr(other, 'STEP')", False),
        ("Box.STEP", False),
        ("Choice.STEP.value", False),
        ("computed()", False),
    ],
)
def test_the_frontend_is_skipped_only_if_nothing_it_read_has_changed(
    lowerings, load, monkeypatch, expression, is_kept
):
    for n in (1, 1, 2, 2):
        monkeypatch.setenv("N", str(n))
        monkeypatch.setattr(tl, "patched", (tl.minimum, tl.maximum)[n - 1], raising=False)
        out = HostArray(1)
        load(READS.format(expression)).kernel[(1,)](out)
        assert out[0] == n
    assert len(lowerings) == (2 if is_kept else 4)


def test_a_recalled_kernel_still_notices_a_rebound_global(lowerings, load, monkeypatch):
    monkeypatch.setenv("N", "1")
    out = HostArray(1)
    for _ in range(2):
        module = load(READS.format("nested()"))
        module.kernel[(1,)](out)
    assert len(lowerings) == 1
    module.STEP = tl.constexpr(9)
    module.kernel[(1,)](out)
    assert out[0] == 9
