"""What every test shares: the choice of back ends, the markers, and a clean environment."""

import functools
import importlib.util
import os
import shutil
import signal
import sys
import tempfile
import zlib
from pathlib import Path

import hypothesis
import pytest

ROOT = Path(__file__).resolve().parent.parent
BACKENDS = (
    "reference",
    "native",
    "native:avx2",
    "native:baseline",
    "sim:sm_80",
    "sim:sm_89",
    "sim:sm_90",
    "sim:sm_100",
    "sim:sm_103",
    "sim:sm_120",
    "cuda",
)
USUAL_BACKENDS = ("reference", "native", "sim:sm_90", "cuda")
CACHE = pytest.StashKey[str]()

# Properties take the `device` fixture, which holds nothing that an example could spoil.
hypothesis.settings.register_profile(
    "despina",
    derandomize=True,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=[
        hypothesis.HealthCheck.function_scoped_fixture,
        hypothesis.HealthCheck.too_slow,
    ],
)
hypothesis.settings.load_profile("despina")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        type=lambda text: text.split(","),
        metavar="NAMES",
        help=f"comma-separated back ends for the `device` fixture, from {', '.join(BACKENDS)}",
    )
    parser.addoption("--slow", action="store_true", help="run the tests marked `slow` too")
    parser.addoption(
        "--build-dir",
        type=lambda text: Path(text).resolve(),
        default=ROOT / "build",
        help="the folder that holds despina-opt and despina-unit-tests",
    )


def pytest_configure(config):
    for name in config.getoption("--backend") or ():
        if name not in BACKENDS:
            raise pytest.UsageError(f"--backend takes {', '.join(BACKENDS)}, not {name!r}")
        if name == "cuda" and not has_card():
            raise pytest.UsageError("--backend names cuda, but PyTorch finds no card")
    # A shell starts a background job with Ctrl-C ignored, and the tests of it would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    make_package_importable()
    os.environ.setdefault("DESPINA_VERIFY", "1")
    # Workers inherit the folder, so a kernel that one has compiled serves them all.
    if not hasattr(config, "workerinput"):
        config.stash[CACHE] = tempfile.mkdtemp(prefix="despina-cache-")
        os.environ["DESPINA_CACHE_DIR"] = config.stash[CACHE]


def pytest_sessionfinish(session):
    # After a failure the folder may hold the reproducer that an error message names.
    if CACHE in session.config.stash and not session.testsfailed:
        shutil.rmtree(session.config.stash[CACHE])


def make_package_importable():
    """Test the Despina that Python finds, or else the checkout's, in child processes too."""
    folders = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if not importlib.util.find_spec("despina"):
        folders.append(str(ROOT / "python"))
        sys.path.append(folders[-1])
    if folders:
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))


def pytest_ignore_collect(collection_path, config):
    """Leave out the tests of the C++ tools where nothing was built, as beside a wheel."""
    needs_tools = collection_path in (ROOT / "test/filecheck", ROOT / "test/unit")
    return True if needs_tools and not config.getoption("--build-dir").exists() else None


@functools.cache
def has_card():
    import torch  # takes seconds, which a run of FileCheck tests alone is spared

    return torch.cuda.is_available()


def has_host_arch(arch):
    from despina import _C

    narrower = {"avx512": ["avx2"]}
    widest = _C.native_target().processor["name"]
    return arch in ("baseline", widest, *narrower.get(widest, []))


def pytest_generate_tests(metafunc):
    if "backend" not in metafunc.fixturenames:
        return
    chosen = metafunc.config.getoption("--backend")
    if marker := metafunc.definition.get_closest_marker("backends"):
        names = marker.args
    else:
        names = chosen or USUAL_BACKENDS
    marks = {"cuda": [pytest.mark.gpu]}
    parameters = [pytest.param(name, marks=marks.get(name, [])) for name in names]
    metafunc.parametrize("backend", parameters, indirect=True)


def is_wanted(item):
    chosen = item.config.getoption("--backend")
    backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
    if backend and chosen and backend not in chosen:
        return False
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        return False
    return not item.get_closest_marker("gpu") or has_card()


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    items.sort(key=lambda item: item.get_closest_marker("run_last") is not None)


@pytest.fixture
def backend(request, monkeypatch):
    """Run the test once on each back end, and give that back end's name."""
    name = request.param
    if name.startswith("native:"):
        name, arch = name.split(":")
        if not has_host_arch(arch):
            pytest.skip(f"this processor lacks {arch}")
        monkeypatch.setenv("DESPINA_ARCH", arch)
    if name != "cuda":
        monkeypatch.setenv("DESPINA_BACKEND", name)
    return name


@pytest.fixture
def device(request, backend):
    """Run the test once on each back end, and give the torch device for its tensors."""
    import torch

    # Data drawn on the CPU is the same on every back end, and in any order of tests.
    torch.manual_seed(zlib.crc32(request.node.name.replace(backend, "").encode()))
    return "cuda" if backend == "cuda" else "cpu"
