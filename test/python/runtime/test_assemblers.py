"""Which ptxas assembles a kernel, what PTX it is given, and what happens when it fails."""

import importlib.metadata
import re
import shutil
import warnings

import pytest
import torch

import despina
import despina.language as tl
from despina import _C
from despina._launch import services
from despina.compiler import ASTSource
from despina.runtime.errors import PTXASError
from exporting import MATMUL, cc, matmul, tiles

ELF = b"\x7fELF"
TORCH, TRITON, TRITON_NEW = (
    "torch/bin/ptxas",
    "triton/backends/nvidia/bin/ptxas",
    "triton/backends/nvidia/bin/ptxas-blackwell",
)
CUDA_12, CUDA_13 = "nvidia/cuda_nvcc/bin/ptxas", "nvidia/cu13/bin/ptxas"


def installed(package, version, path):
    """A real ptxas, from the versions that requirements-dev.txt pins."""
    try:
        found = importlib.metadata.distribution(package)
    except importlib.metadata.PackageNotFoundError:
        found = None
    if not found or not found.version.startswith(version):
        pytest.skip(f"this needs the ptxas of {package} {version}")
    return found.locate_file(path)


@pytest.fixture
def oldest():
    return installed("nvidia-cuda-nvcc-cu12", "12.4", CUDA_12)


@pytest.fixture
def newer():
    """CUDA 13.0's."""
    return installed("torch", "2.11", TORCH)


class Machine:
    """One with no toolkit and no driver, and only the assemblers that a test installs."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.path = str(shutil.which("cc")).removesuffix("/cc")

    def install(self, path, program):
        """`program` is another file, or the lines of a script."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(program, str):
            file.write_text(f"#!/bin/sh\n{program}\n")
            file.chmod(0o700)
        else:
            file.symlink_to(program)
        return str(file)

    def pretend(self, path, version, otherwise="exit 1"):
        banner = f"Cuda compilation tools, release {version[:4]}, V{version}"
        return self.install(path, f'[ "$1" = --version ] && echo {banner} && exit\n{otherwise}')

    def install_driver(self, version):
        source, library = self.folder / "driver.c", self.folder / f"driver-{version}.so"
        source.write_text(f"int cuDriverGetVersion(int *v) {{ *v = {version}; return 0; }}\n")
        with self.monkeypatch.context() as patch:
            patch.setenv("PATH", self.path)
            cc("-shared", "-fPIC", source, "-o", library)
        self.monkeypatch.setenv("DESPINA_LIBCUDA", str(library))


@pytest.fixture
def machine(tmp_path, monkeypatch, cache):
    machine = Machine(tmp_path, monkeypatch)
    monkeypatch.setattr(services, "package_roots", lambda: [str(tmp_path)])
    for name in ("PATH", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "DESPINA_LIBCUDA"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("TRITON_PTXAS_PATH", "DESPINA_PTXAS_PATH", "DESPINA_ASSEMBLER", "DESPINA_ARCH"):
        monkeypatch.delenv(name, raising=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield machine


@despina.jit
def double(x, y):
    i = tl.arange(0, 1024)
    tl.store(y + i, tl.load(x + i) * 2)


@despina.jit
def accumulate(x, y):
    i = tl.arange(0, 1024)
    tl.atomic_add(y + i, tl.load(x + i))


@despina.jit
def square(x, y):
    i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(y + i, tl.dot(tl.load(x + i), tl.load(x + i)))


@despina.jit
def inline(x, y, TEXT: tl.constexpr):
    i = tl.arange(0, 128)
    value = tl.load(x + i)
    tl.store(y + i, tl.inline_asm_elementwise(TEXT, "=r,r", [value], tl.float32, False, 1))


def compiled(kernel=double, target="sm_90", element="fp32", **constants):
    signature = {"x": f"*{element}", "y": "*fp32"} | dict.fromkeys(constants, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(2)}
    return despina.compile(ASTSource(kernel, signature, constants, aligned), target)


def compiled_matmul():
    signature = {name: str(MATMUL[name]).removesuffix(":16") for name in matmul.arg_names}
    constants = {"bias": None, "TILE": 128}
    aligned = [(index,) for index, name in enumerate(signature) if ":16" in str(MATMUL[name])]
    attributes = dict.fromkeys(aligned, (("tt.divisibility", 16),))
    signature |= dict.fromkeys(constants, "constexpr")
    source = ASTSource(matmul, signature, constants, attributes)
    return despina.compile(source, "sm_90", {"num_warps": 8})


def header(kernel):
    return re.search(r"\.version (\S+)\s+\.target (\S+)", kernel.asm["ptx"]).groups()


# The choice


@pytest.mark.parametrize("place", [TORCH, TRITON, TRITON_NEW, CUDA_12, CUDA_13, "PATH/ptxas"])
def test_the_newest_is_chosen_wherever_it_is(machine, place):
    for other in {TORCH, TRITON, CUDA_12, "CUDA_HOME/bin/ptxas"} - {place}:
        machine.pretend(other, "12.9.86")
    newest = machine.pretend(place, "13.10.2")
    assert _C.ptxas() == (newest, "13.10.2")


@pytest.mark.parametrize(
    ("driver", "chip", "version"),
    [(12020, 90, "12.8.93"), (13000, 90, "13.4.59"), (12080, 120, "12.8.93"), (12080, 110, None)],
)
def test_its_code_must_suit_the_driver_and_the_chip(machine, driver, chip, version):
    machine.pretend(CUDA_12, "12.4.131")
    machine.pretend(TRITON, "12.8.93")
    machine.pretend(TRITON_NEW, "13.4.59")
    machine.install_driver(driver)
    assert (_C.ptxas(chip) or (None, None))[1] == version


def test_a_named_one_goes_first_unless_inductor_named_it(machine, monkeypatch):
    torchs, newest = machine.pretend(TORCH, "13.0.88"), machine.pretend(CUDA_13, "13.4.59")
    monkeypatch.setenv("TRITON_PTXAS_PATH", torchs)
    assert _C.ptxas_path() == newest
    monkeypatch.setenv("TRITON_PTXAS_PATH", own := machine.pretend("own", "12.6.85"))
    assert _C.ptxas_path() == own
    monkeypatch.setenv("DESPINA_PTXAS_PATH", torchs)
    assert _C.ptxas_path() == torchs


def test_a_named_one_that_cannot_serve_is_passed_over_aloud(machine, monkeypatch, oldest, newer):
    machine.install(TORCH, newer)
    monkeypatch.setenv("DESPINA_PTXAS_PATH", machine.install("own", oldest))
    with pytest.warns(RuntimeWarning, match=r"\(12\.4\.131\), which does not know sm_120"):
        assert compiled(target="sm_120").asm["cubin"].startswith(ELF)


def test_a_binary_is_cached_for_its_assemblers_and_runs_none_again(machine, monkeypatch, newer):
    runs = machine.folder / "runs"
    machine.install(TORCH, f'echo "$1" >> {runs}; exec {newer} "$@"')
    first = compiled()
    assert compiled().asm["cubin"] == first.asm["cubin"]
    assert runs.read_text().split() == ["--version", "-arch=sm_90a"]
    machine.install_driver(13000)
    assert compiled().hash != first.hash


# The PTX


@pytest.mark.parametrize(
    ("kernel", "target", "element", "expected"),
    [
        (double, "sm_80", "fp32", ("8.0", "sm_80")),
        (double, "sm_87", "fp32", ("8.0", "sm_87")),
        (double, "sm_89", "fp32", ("8.0", "sm_89")),
        (accumulate, "sm_89", "fp32", ("8.0", "sm_89")),
        (accumulate, "sm_90", "fp32", ("8.1", "sm_90a")),
        (square, "sm_89", "fp8e4nv", ("8.4", "sm_89")),
        (square, "sm_90", "fp8e4nv", ("8.0", "sm_90a")),
        (double, "sm_100", "fp32", ("8.6", "sm_100a")),
        (double, "sm_110", "fp32", ("9.0", "sm_110a")),
        (double, "sm_121", "fp32", ("8.8", "sm_121a")),
    ],
)
def test_it_states_the_chip_and_the_least_version(monkeypatch, kernel, target, element, expected):
    """With no assembler to correct it, as under the simulator, the header is already right."""
    monkeypatch.delenv("DESPINA_ARCH", raising=False)
    simulated = _C.simulator_target(_C.parse_arch(target))
    assert header(real := compiled(kernel, target, element)) == expected
    monkeypatch.setattr(_C, "card_target", lambda chip: simulated)
    assert compiled(kernel, target, element).asm["ptx"] == real.asm["ptx"]


@pytest.mark.parametrize(
    ("target", "text", "version"),
    [
        ("sm_90", "mov.b32 $0, $1;", "8.0"),
        ("sm_90", "cvt.rna.satfinite.tf32.f32 $0, $1;", "8.1"),
        ("sm_90", "mov.b32 $0, 0; fence.acquire.sync_restrict::shared::cluster.cluster;", "8.6"),
        ("sm_100", "{.reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, $1, $1; cvt.u32.u8 $0, b;}", "8.6"),
        ("sm_120", "{.reg .b16 h; cvt.rp.satfinite.ue8m0x2.f32 h, $1, $1;} mov.b32 $0, 0;", "8.7"),
        ("sm_100", "{.reg .b64 d; mov.b64 d, 0; mul.f32x2 d, d, d; cvt.u32.u64 $0, d;}", "8.6"),
        ("sm_100", "max.f32 $0, $1, $1, $1;", "8.8"),
    ],
)  # fmt: skip
def test_inline_ptx_gets_the_version_that_it_needs(machine, newer, target, text, version):
    machine.install(TORCH, newer)
    kernel = compiled(inline, target, TEXT=text)
    assert header(kernel)[0] == version and kernel.asm["cubin"].startswith(ELF)


@pytest.mark.parametrize(
    ("target", "emulates"), [("sm_100", True), ("sm_103", True), ("sm_120", False)]
)
def test_no_assembler_is_left_to_emulate_8_bit_floats(target, emulates):
    assert (".e4m3.e4m3" in compiled(square, target, "fp8e4nv").asm["ptx"]) != emulates


def test_a_chip_newer_than_the_assembler_gets_its_familys_code(machine, newer):
    machine.install(TORCH, newer)
    kernel = compiled(target="sm_107")
    assert header(kernel) == ("9.0", "sm_100f") and kernel.asm["cubin"].startswith(ELF)


def test_the_oldest_assembler_keeps_a_matmuls_tma(machine, oldest):
    machine.install(CUDA_12, oldest)
    exported = despina.export(matmul, machine.folder / "out", MATMUL, grid=tiles, target="sm_90")
    assert "cp.async.bulk.tensor" in exported.sources[0].read_text()
    kernel = compiled_matmul()
    assert kernel.recipe["tensor_maps"] and kernel._binary["assembler"] == "ptxas"
    assert "C75" not in kernel.assembler_log


# Failures


def test_bad_ptx_raises_with_the_log():
    with pytest.raises(PTXASError, match=r"(?s)kernel 'inline'.*line \d+.*'rot'"):
        _ = compiled(inline, TEXT="rot.b32 $0, $1;").asm["cubin"]


@pytest.mark.parametrize(
    ("fault", "said"), [("echo ill; exit 1", "ill"), ("kill -9 $$", "signal 9")]
)
def test_a_broken_assembler_gives_way_to_the_next(machine, newer, fault, said):
    machine.pretend(CUDA_13, "13.4.59", fault)
    machine.install(TORCH, newer)
    with pytest.warns(RuntimeWarning, match=rf"(?s)13\.0\.88.*because.*13\.4\.59.*{said}"):
        assert compiled().asm["cubin"].startswith(ELF)


def test_what_crashed_an_assembler_is_kept_from_the_driver(machine):
    machine.pretend(TORCH, "13.0.88", "kill -9 $$")
    machine.install_driver(13020)
    with pytest.raises(PTXASError, match=r"(?s)kernel 'double'.*crashed with signal 9"):
        compiled()


def test_having_no_assembler_says_what_to_install(machine):
    machine.pretend(CUDA_12, "12.4.131")
    with pytest.raises(PTXASError, match=r"'double'.*does not know sm_100.*pip install"):
        compiled(target="sm_100")


@pytest.mark.parametrize(
    ("version", "driver", "why"),
    [("13.0.88", 12080, "too new for the driver"), ("12.4.131", 13000, "failed for sm_90")],
)
def test_the_driver_gets_the_fast_variant_and_says_why(machine, version, driver, why):
    machine.pretend(TORCH, version)
    machine.install_driver(driver)
    with pytest.warns(RuntimeWarning, match=f"the driver must assemble.*{why}"):
        kernel = compiled(square, element="fp16")
    assert kernel._binary["assembler"] == "driver" and kernel.recipe["steps"]


def test_the_general_variant_stands_in_for_one_that_does_not_assemble(machine, newer):
    copy = machine.folder / "copy.ptx"
    refuse_tma = f'/bin/cat "$3" > {copy}; /bin/grep -q cp.async.bulk {copy} && exit 1'
    machine.pretend(TORCH, "13.0.88", f'{refuse_tma}\nexec {newer} "$1" {copy} -o "$5"')
    with pytest.warns(RuntimeWarning, match="'matmul' runs its slower, general variant"):
        kernel = compiled_matmul()
    assert kernel.asm["ptx"] == kernel.general.asm["ptx"]
    assert kernel.asm["cubin"].startswith(ELF)


@pytest.mark.gpu
def test_the_driver_finds_the_version_that_inline_ptx_needs(monkeypatch):
    monkeypatch.setenv("DESPINA_ASSEMBLER", "driver")
    x, y = torch.arange(128.0, device="cuda"), torch.zeros(128, device="cuda")
    inline[(1,)](x, y, "cvt.rna.satfinite.tf32.f32 $0, $1;")
    assert torch.equal(x, y)


@pytest.mark.gpu
def test_the_oldest_assemblers_code_runs(monkeypatch, oldest):
    monkeypatch.setenv("DESPINA_PTXAS_PATH", str(oldest))
    x, y = torch.randint(-2, 3, (64, 64), device="cuda").half(), torch.zeros(64, 64, device="cuda")
    square[(1,)](x, y)
    assert torch.equal(y, x.float() @ x.float())
