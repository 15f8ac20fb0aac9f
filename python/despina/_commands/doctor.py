"""`despina doctor`: what Despina finds on this machine, and how to get what is missing."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import importlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import despina
import despina.language as tl
from despina import _C
from despina._base.errors import DriverError
from despina._commands.libraries.report import check_package
from despina._compile.kernel import start_compiling
from despina._compile.options import parse_options
from despina._compile.source import ASTSource
from despina._compile.verdicts import FIRST_SIMULATED, PASSED, PATHS, UNUSED, verdict_on
from despina._device.tensors import HOST
from despina._inspect.explain.account import target_for_arch
from despina._inspect.words import counted, printable
from despina._torch.releases import shortfall
from despina.language.extra import libdevice

_OK, _ABSENT, _PROBLEM = "ok", "absent", "PROBLEM"
_OLDEST_DRIVER = 12000
_NO_DEVICE = 100
_DEMO_SECONDS = 600
_CPU_FEATURES = re.compile(
    r"avx|avx2|fma|f16c|avx512(f|_bf16|_fp16|_vnni)|avx_vnni|amx_\w+|asimd(dp)?|bf16|sve2?"
)


class Finding(NamedTuple):
    """`absent` limits what Despina can do here. A `PROBLEM` stops what ought to work."""

    status: str
    text: str
    advice: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "packages",
        metavar="PACKAGE",
        nargs="*",
        help="check these installed libraries instead of the machine: which of Triton's names "
        "their source uses, and whether Despina has each. None of their code runs",
    )
    parser.add_argument(
        "--self-test",
        action="store_true",
        help="also test, on each Blackwell GPU, the fast paths that have only been simulated",
    )
    parser.add_argument(
        "--report",
        metavar="FILE",
        type=Path,
        help="run the self-tests and time the demo's kernels too, and write all of it to FILE",
    )
    parser.epilog = "It exits with 1 if it finds a problem. Having no GPU is not one."


def run(options: argparse.Namespace) -> int:
    if options.packages:
        return int(sum(not check_package(name) for name in options.packages) > 0)
    checks = dict(_CHECKS)
    if options.self_test or options.report:
        checks["Self-test"] = _self_tests
    if options.report:
        checks["Speed"] = _speeds
    problems, lines = 0, []
    for subject, check in checks.items():
        for finding in _findings(check):
            problems += finding.status == _PROBLEM
            lines.append(_described(subject, finding))
            print(lines[-1], flush=True)
            subject = ""
    print(f"\n{counted(problems, 'problem')} found." if problems else "\nNo problems found.")
    if options.report:
        try:
            options.report.write_text("\n".join(lines) + "\n")
        except OSError as error:
            print(
                f"despina doctor: cannot write {options.report}: {error.strerror}", file=sys.stderr
            )
            return 2
        print(
            f"Wrote {options.report}. It names folders of this machine, so read it before sending."
        )
    return int(problems > 0)


def _findings(check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except Exception as error:  # a broken machine is what this command is for
        yield Finding(_PROBLEM, f"{type(error).__name__}: {error}")


def _described(subject: str, finding: Finding) -> str:
    lead = f"{subject:<11}{finding.status:<9}"
    margin = " " * len(lead)
    advice = textwrap.wrap(
        finding.advice, 100 - len(margin), break_long_words=False, break_on_hyphens=False
    )
    return lead + "\n".join([printable(finding.text), *advice]).replace("\n", "\n" + margin)


def _despina() -> Iterator[Finding]:
    home = os.path.dirname(despina.__file__)
    yield Finding(_OK, f"{despina.__version__} on Python {platform.python_version()}, in {home}")


def _settings() -> Iterator[Finding]:
    names = sorted(name for name in os.environ if name.startswith(("DESPINA_", "TRITON_")))
    try:
        _C.settings()
    except ValueError as error:
        yield Finding(_PROBLEM, str(error), "Correct that variable, or unset it.")
        return
    yield Finding(_OK, "\n".join(f"{name}={os.environ[name]}" for name in names) or "the defaults")


def _torch() -> Any:
    return importlib.import_module("torch")


def _pytorch() -> Iterator[Finding]:
    try:
        torch = _torch()
    except ImportError as error:
        yield Finding(_PROBLEM, str(error), f"Run `{sys.executable} -m pip install torch`.")
        return
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    problem = shortfall(torch.__version__)
    yield Finding(_PROBLEM if problem else _OK, f"{torch.__version__}, {build}", problem or "")


def _triton() -> Iterator[Finding]:
    try:
        version = importlib.metadata.version("triton")
    except importlib.metadata.PackageNotFoundError:
        advice = "Only `despina compare` needs it: run `pip install triton`."
        yield Finding(_ABSENT, "not installed", advice)
    else:
        yield Finding(_OK, f"{version}, for `despina compare`")


def _open_driver() -> tuple[Finding, int]:
    """What there is to say of the driver, and the number of cards."""
    name = _C.toolchain()["driver"]
    try:
        library = ctypes.CDLL(name)
    except OSError as error:
        advice = (
            "Kernels run on the CPU, and `despina explain --arch sm_90` needs no GPU. To use one, "
            "install NVIDIA's driver 525 or later, and start a container with `--gpus all`."
        )
        return Finding(_PROBLEM if os.getenv("DESPINA_LIBCUDA") else _ABSENT, str(error), advice), 0
    version, cards = ctypes.c_int(), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    text = f"{name}, for CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    if version.value < _OLDEST_DRIVER:
        return Finding(_PROBLEM, text, "Install NVIDIA's driver 525 or later."), 0
    result = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(cards))
    if result == _NO_DEVICE or (result == 0 and cards.value == 0):
        advice = "If the machine has one, check CUDA_VISIBLE_DEVICES and `nvidia-smi`."
        return Finding(_ABSENT, f"{text}, sees no GPU", advice), 0
    if result:
        advice = "See what `nvidia-smi` says. After an upgrade of the driver, reboot."
        return Finding(_PROBLEM, f"{text}, does not start: CUDA error {result}", advice), 0
    return Finding(_OK, text), cards.value


def _driver() -> Iterator[Finding]:
    yield _open_driver()[0]


def _cards() -> Iterator[Finding]:
    for index in range(_open_driver()[1]):
        name, processors, _ = _C.card_identity(index)
        text = f"{index}: {name}, {processors} SMs, {_C.target_for(index).name}"
        if not importlib.util.find_spec("torch") or _torch().cuda.is_available():
            yield _try_kernel(f"cuda:{index}", text)
        else:
            advice = "Install a CUDA build of PyTorch, for a CUDA no newer than the driver's."
            yield Finding(_PROBLEM, f"{text}, which PyTorch cannot use", advice)


def _assemblers() -> Iterator[Finding]:
    chip = 90
    with contextlib.suppress(DriverError, ValueError):  # which the other sections report
        chip = _C.target_for(0).chip
    best = _C.ptxas(chip)
    if not best:
        advice = (
            "The driver assembles instead, more slowly, and nothing can be exported. Run `pip "
            "install -U nvidia-cuda-nvcc`, with `-cu12` after it for a driver older than 580."
        )
        yield Finding(_ABSENT, f"a ptxas for sm_{chip} and this driver", advice)
    else:
        yield Finding(_OK, f"ptxas {best[1]}, {best[0]}, used for sm_{chip}")
    for path, version in _C.toolchain()["ptxas"]:
        if (path, version) != best:
            yield Finding(_OK, f"ptxas {version}, {path}")


@despina.jit
def _probe(source: tl.tensor, result: tl.tensor) -> None:
    index = tl.arange(0, 64)
    tl.store(result + index, libdevice.atan(tl.load(source + index)))


def _libdevice() -> Iterator[Finding]:
    source = ASTSource(_probe, {"source": "*fp32", "result": "*fp32"})
    target = target_for_arch(90)
    start_compiling(source, target, parse_options({}, source.name, None), None)._finish()
    done = "compiles and assembles" if target.is_card else "compiles"
    yield Finding(_OK, f"built in. A kernel that calls it {done} for sm_{target.arch}")


def _try_kernel(device: str, text: str) -> Finding:
    if not importlib.util.find_spec("torch"):
        return Finding(_ABSENT, f"{text}, cannot be tried without PyTorch")
    torch = _torch()
    source = torch.linspace(-4, 4, 64, device=device)
    result = torch.zeros_like(source)
    _probe[(1,)](source, result)
    if torch.allclose(result.cpu(), source.cpu().atan()):
        return Finding(_OK, f"{text}, runs a test kernel")
    return Finding(_PROBLEM, f"{text}, gets a test kernel wrong", "Please report this.")


def _cpu() -> Iterator[Finding]:
    facts: dict[str, str] = {}
    with contextlib.suppress(OSError):
        facts = dict(
            re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        )
    name = facts.get("model name", platform.machine())
    flags = facts.get("flags", facts.get("Features", "")).split()
    features = " ".join(filter(_CPU_FEATURES.fullmatch, flags)) or "no wide vectors"
    yield Finding(_OK, f"{name}, {counted(len(os.sched_getaffinity(0)), 'core')}\n{features}")
    if processor := _C.native_target().processor:
        vectors = f"{processor['name']}, with vectors of {processor['vector_bits']} bits"
        yield Finding(
            _OK, f"native code is for {vectors}, on {counted(_C.host_threads(), 'thread')}"
        )
    yield _try_kernel("cpu", f"the `{_C.target_for(HOST).name}` back end")


def _cache() -> Iterator[Finding]:
    settings = _C.settings()
    folder = settings.cache_directory
    advice = "Every process has to compile again. Set DESPINA_CACHE_DIR to a writable folder."
    if not folder:
        yield Finding(_PROBLEM, "there is none, since HOME is not set", advice)
        return
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"despina")
    except OSError as error:
        yield Finding(_PROBLEM, f"cannot write to {folder}: {error.strerror}", advice)
        return
    entries, size = _C.cache_usage()
    usage = f"{size / 2**20:.1f} of {settings.cache_bytes / 2**20:.0f} MiB"
    yield Finding(_OK, f"{folder}, {counted(entries, 'entry', 'entries')}, {usage}")


def _simulated_chips() -> dict[int, int]:
    """A GPU for each chip here that has self-tests."""
    targets = {index: _C.target_for(index) for index in reversed(range(_open_driver()[1]))}
    return {each.chip: index for index, each in targets.items() if each.arch >= FIRST_SIMULATED}


def _self_tests() -> Iterator[Finding]:
    chips = _simulated_chips()
    if not chips:
        yield Finding(_OK, f"none is needed, since no GPU here is sm_{FIRST_SIMULATED} or later")
    for chip, index in chips.items():
        without: set[str] = set()
        for path in PATHS:
            outcome, detail = verdict_on(path, chip, without, index, afresh=True)
            text = f"sm_{chip}, {path}: {detail}"
            if outcome != PASSED:
                without.add(path)
            if outcome in (PASSED, UNUSED):
                yield Finding(_OK, text)
            else:
                yield Finding(_PROBLEM, text, "Kernels do without it. Please report this.")


def _speeds() -> Iterator[Finding]:
    if not importlib.util.find_spec("torch"):
        yield Finding(_ABSENT, "cannot be measured without PyTorch")
        return
    runs: dict[str, dict[str, str]] = {"with the fast paths that passed": {}}
    if _simulated_chips():
        runs["with mma.sync and cp.async"] = {"DESPINA_DISABLE": ",".join(PATHS)}
    for title, settings in runs.items():
        demo = subprocess.run(
            [sys.executable, "-m", "despina", "demo"],
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_DEMO_SECONDS,
            check=False,
        )
        yield Finding(_PROBLEM if demo.returncode else _OK, f"{title}\n{demo.stdout.strip()}")


_CHECKS = {
    "Despina": _despina,
    "Settings": _settings,
    "PyTorch": _pytorch,
    "Triton": _triton,
    "Driver": _driver,
    "GPUs": _cards,
    "Assembler": _assemblers,
    "libdevice": _libdevice,
    "CPU": _cpu,
    "Cache": _cache,
}
