"""Keeps code that has only been simulated off a GPU until that GPU has shown that it works.

The first kernel that could take such a fast path starts a self-test. It runs in another process, so
that a hang or an illegal instruction cannot harm the program's own context, its streams or a graph
that it is capturing. The verdict is cached by chip, driver, assembler and build.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import fcntl
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from despina import _C
from despina._base.errors import DriverError

#: The oldest chip whose fast paths have not been run on a GPU.
FIRST_SIMULATED = 100
#: Those fast paths, each with the ops of a kernel that could take it. Later ones build on earlier.
PATHS = {
    "tma": ("tile.dot ", "tile.read ", "warp_specialize"),
    "tcgen05": ("tile.dot ",),
    "scaled-dots": ("tile.dot_scaled ",),
}
#: The same for a Gluon kernel.
_BY_HAND = {
    "tma": ("gpu.tma_load", "gpu.tma_store "),
    "tcgen05": ("gpu.tensor_alloc",),
    "scaled-dots": ("{block_scaled}",),
}
PASSED, FAILED = "passed", "failed"
#: The chip has no such instruction; the machine has no such chip; the test could not be run.
UNUSED, ABSENT, UNKNOWN = "unused", "absent", "unknown"

_SECONDS = 300
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    "from despina._commands.self_test.trial import main; main(*sys.argv[1:4])"
)
#: The settings that say how code reaches the GPU. Any other could hide what is to be tested.
_INHERITED = ("_LIBCUDA", "_PTXAS_PATH", "_ASSEMBLER", "_CACHE_DIR", "_CACHE_SIZE")


class Use(enum.Enum):
    """What a kernel is compiled for."""

    #: A GPU here, or any GPU of that chip.
    RUNNING = enum.auto()
    #: Nothing in particular. Without such a GPU it cannot run here, so it takes every fast path.
    #: A process that receives it decides again.
    READING = enum.auto()
    #: Later chips too, which nothing can be tested for.
    PORTABLE = enum.auto()


class Verdict(NamedTuple):
    outcome: str
    detail: str


_verdicts: dict[str, Verdict] = {}
_warned: set[tuple[str, Verdict]] = set()


def withheld(target: _C.Target, tile_ir: str, use: Use, device: int | None = None) -> set[str]:
    """The fast paths that this kernel must do without."""
    if not target.is_card or target.arch < FIRST_SIMULATED:
        return set()
    _require_passes(_paths_in(tile_ir, _BY_HAND), target.chip, use, device)
    needed = _paths_in(tile_ir, PATHS)
    if use is Use.PORTABLE:
        return set(needed)
    if not _C.settings().self_test:
        return set()
    disabled = os.environ.get("DESPINA_DISABLE", "").replace(",", " ").split()
    paths: set[str] = set()
    for path in needed:
        if path in disabled:
            paths.add(path)
            continue
        verdict = verdict_on(path, target.chip, paths, device)
        if verdict.outcome == ABSENT and use is Use.READING:
            break
        if verdict.outcome != PASSED:
            paths.add(path)
        if verdict.outcome not in (PASSED, UNUSED):
            _warn(path, target.chip, verdict)
    return paths


def _paths_in(tile_ir: str, signs: Mapping[str, Sequence[str]]) -> list[str]:
    return [path for path, ops in signs.items() if any(op in tile_ir for op in ops)]


def _require_passes(paths: list[str], chip: int, use: Use, device: int | None) -> None:
    """Gluon names its instructions, so there is nothing to fall back on."""
    if not paths or not _C.settings().self_test:
        return
    if use is Use.PORTABLE:
        raise ValueError(
            f"a Gluon kernel that uses '{paths[-1]}' cannot be exported for later chips too\n"
            f'help: export it for "sm_{chip}a"'
        )
    without: set[str] = set()
    for path in list(PATHS)[: list(PATHS).index(paths[-1]) + 1]:
        outcome, detail = verdict_on(path, chip, without, device)
        if outcome == ABSENT and use is Use.READING:
            return
        if outcome != PASSED and path in paths:
            raise DriverError(
                f"this Gluon kernel needs '{path}', whose self-test for sm_{chip} has not passed: "
                f"{detail}\nhelp: `despina doctor --report FILE` tries again. DESPINA_SELF_TEST=0 "
                "runs the kernel anyway"
            )
        if outcome != PASSED:
            without.add(path)


def _warn(path: str, chip: int, verdict: Verdict) -> None:
    if (path, verdict) in _warned:
        return
    _warned.add((path, verdict))
    what = "failed" if verdict.outcome == FAILED else "could not be run"
    warnings.warn(
        f"Despina uses mma.sync and cp.async in place of the fast path '{path}', whose self-test "
        f"for sm_{chip} {what}: {verdict.detail}. Results are right, but may come more slowly. "
        "`despina doctor --report FILE` tries again, and writes a report to send to its authors",
        RuntimeWarning,
        stacklevel=2,
    )


def verdict_on(
    path: str, chip: int, without: set[str], device: int | None = None, afresh: bool = False
) -> Verdict:
    """Whether `path` works on that chip, when the earlier paths in `without` are disabled."""
    driver = _driver_version()
    if driver is None:
        return Verdict(ABSENT, "this machine has no NVIDIA driver")
    assembler = _C.ptxas(chip), os.environ.get("DESPINA_ASSEMBLER", "")
    key = _C.digest(ascii(["self-test", path, sorted(without), chip, driver, assembler]))
    if key in _verdicts and not afresh:
        return _verdicts[key]
    with _one_at_a_time():
        if not afresh and (entry := _C.cache_load(key)):
            verdict = Verdict(*json.loads(entry))
        else:
            verdict = run_trial(path, f"cuda:{device or 0}:{chip}", without)
            # The other outcomes speak of this moment, or of what this process may see.
            if verdict.outcome in (PASSED, FAILED, UNUSED):
                _C.cache_store(key, json.dumps(verdict).encode())
    _verdicts[key] = verdict
    return verdict


@contextlib.contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Each trial takes a context's memory on the GPU, and a pool of workers would all start one."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            if folder := _C.settings().cache_directory:
                os.makedirs(folder, mode=0o700, exist_ok=True)
                lock = held.enter_context(Path(folder, "despina-self-test.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX)
                held.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # though a fork has the file open
        yield


def _driver_version() -> tuple[str, int, str] | None:
    """It does not initialise the driver, so a process may still fork."""
    name, version, module = _C.toolchain()["driver"], ctypes.c_int(), ""
    try:
        ctypes.CDLL(name).cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        return None
    with contextlib.suppress(OSError):
        module = Path("/proc/driver/nvidia/version").read_text()
    return name, version.value, module


def run_trial(path: str, machine: str, without: set[str]) -> Verdict:
    """`machine` is "cuda:DEVICE:CHIP", or a simulator as DESPINA_BACKEND names it.

    Before each step, the trial prints what the verdict is if it gets no further.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DESPINA_", "TRITON_")) or name.endswith(_INHERITED)
    }
    command = [
        sys.executable,
        "-c",
        _PROGRAM,
        path,
        machine,
        ",".join(without),
        *map(str, sys.path),
    ]
    try:
        ended = subprocess.run(
            command,
            env=environment | {"DESPINA_SELF_TEST": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        late = isinstance(error, subprocess.TimeoutExpired)
        return Verdict(UNKNOWN, f"it took more than {_SECONDS} s" if late else str(error))
    verdicts = [line for line in ended.stdout.splitlines() if line.startswith('["')]
    if not verdicts:
        return Verdict(UNKNOWN, (ended.stderr.strip() or "Python did not start").splitlines()[-1])
    return Verdict(*json.loads(verdicts[-1]))
