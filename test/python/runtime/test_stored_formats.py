"""What earlier releases wrote still opens, and is used.

Each archive in stored/ is named after its format and the commit that wrote it. None is ever made
again: it stands for what users have on their disks.
"""

import ctypes
import hashlib
import platform
import runpy
import tarfile
from pathlib import Path

import pytest
import torch

import despina
import despina.language as tl
from exporting import Launcher, cc
from mock_driver import OnCard

STORED = Path(__file__).with_name("stored")
DIGESTS = {
    "export-1-71da440": "0cb89e5b1291759e",
    "export-1-c491334": "f322b92d1fbb716b",
    "tuning-2-c491334": "0b138be56b121851",
}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the export holds x86 code")


def unpack(name, folder):
    path = STORED / f"{name}.tar.gz"
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(DIGESTS[name])
    with tarfile.open(path) as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@despina.jit
def put(out):
    tl.store(out, 1.0)


def test_the_first_export_links_with_a_new_one(card, tmp_path):
    old = despina.Export(unpack("export-1-71da440", tmp_path), "stored")
    new = despina.export(put, tmp_path, {"out": "*fp32"}, grid=(1,), target="sm_90")
    assert old.schema == "exported::stored(Tensor(a0!) out, SymInt n) -> ()"

    # Whichever header comes first defines the types for both.
    for order in (old, new), (new, old):
        program = tmp_path / "both.c"
        program.write_text(
            "".join(f'#include "{each.header.name}"\n' for each in order) + "int both(void) {\n"
            "  despina_tensor out = {(void *)4096, 0, DESPINA_FLOAT32};\n"
            "  return stored_launch(0, NULL, out, 1000) + put_launch(0, NULL, out);\n"
            "}\n"
        )
        library, driver = tmp_path / f"{order[0].name}.so", card.library._name
        sources = program, *old.sources, *new.sources
        cc("-shared", "-fPIC", f'-DDESPINA_LIBCUDA="{driver}"', *sources, "-o", library)
        assert ctypes.CDLL(str(library)).both() == 0
        assert [launch.grid for launch in card.launches[-2:]] == [(8, 1, 1), (1, 1, 1)]


@on_x86
def test_a_released_export_runs_on_the_cpu_from_c(tmp_path):
    """Its kernel is `out = x * factor + 1`, with a second variant for unaligned tensors."""
    exported = despina.Export(unpack("export-1-c491334", tmp_path), "stored_scale")
    assert exported.targets == ["sm_90", "x86-64-v3", "x86-64"]
    assert all(file.exists() for file in exported.files)
    scale = Launcher(exported)
    for start in (0, 1):
        x, out = torch.arange(1001.0)[start:], torch.zeros(1001)
        scale(x, out, 1000, 0.5)
        assert torch.equal(out, torch.cat([x[:1000] * 0.5 + 1, torch.zeros(1)]))


@on_x86
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_released_operator_loads(device, tmp_path, python):
    program = (
        "import sys, torch, despina\n"
        "scale = despina.Export(sys.argv[1], 'stored_scale').load()\n"
        f"x = torch.arange(1000.0, device='{device}')\n"
        "scale(x, out := torch.zeros_like(x), 1000, 0.5)\n"
        "assert torch.equal(out, x * 0.5 + 1)\n"
    )
    folder = unpack("export-1-c491334", tmp_path / "export")
    python("-c", program, folder, TORCH_EXTENSIONS_DIR=str(tmp_path / "builds"))


def test_a_new_export_replaces_a_released_one_whole(tmp_path):
    folder = unpack("export-1-c491334", tmp_path)
    new = despina.export(
        put, folder, {"out": "*fp32"}, grid=(1,), target="cpu", name="stored_scale"
    )
    assert set(folder.iterdir()) == set(new.files)


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    """A user's kernels, with the cache that tuning them left."""
    unpack("tuning-2-c491334", tmp_path)
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("DESPINA_CACHE_AUTOTUNING", "1")
    monkeypatch.delenv("DESPINA_DISABLE", raising=False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # a CPU's choices are for one number of threads
    yield runpy.run_path(str(tmp_path / "tuned.py"))
    torch.set_num_threads(threads)


def never_time(call, quantiles):
    pytest.fail("the stored choice was not found, so the kernel is tuned again")


@pytest.mark.backends("reference", "native:baseline", "sim:sm_90")
def test_released_tuning_choices_are_used(backend, tuned):
    assert tuned["on_cpu"](never_time) == [64, 128, 64]


def test_a_released_tuning_choice_for_a_card_is_used(card, tuned):
    assert tuned["on_card"](OnCard(torch.ones(100)), never_time) == 64
    assert len(card.launches) == 1
