"""An exported matmul, from C and as a PyTorch operator, in a process without Despina."""

import subprocess

import pytest

import despina
from exporting import EXPORTS, MATMUL, cc, matmul, tiles

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SCHEMA = (
    "exported::matmul(Tensor a, Tensor b, Tensor? bias, Tensor(a3!) c, SymInt M, SymInt N, "
    "SymInt K, SymInt pitch, SymInt first_row) -> ()"
)


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def exported(tmp_path_factory, device):
    """Without a card, the code for one is still compiled and linked."""
    targets = ["sm_80", "sm_90"] if device == "cuda" else ["sm_90", "cpu"]
    variants = [MATMUL, MATMUL | {"bias": "*fp32"}]
    folder = tmp_path_factory.mktemp("an export")
    return despina.export(matmul, folder, variants, grid=tiles, target=targets)


def test_clang_has_no_warning_either(exported, monkeypatch):
    monkeypatch.setenv("CC", "clang-22")
    cc("-fsyntax-only", "-Wno-unused-command-line-argument", *exported.sources)


def test_c_program(exported, device, tmp_path):
    program = tmp_path / "multiply"
    cc("-O1", f"-I{exported.folder}", EXPORTS / "multiply.c", *exported.sources, "-o", program)
    printed = subprocess.check_output([program, "card" if device == "cuda" else "cpu"], text=True)
    assert printed.splitlines() == [
        "0 wrong",
        "no exported variant of 'matmul' fits the call",
        "  variant 0: 'N' must be a multiple of 16",
        "  variant 1: 'bias' must be a tensor of float32",
    ]


@pytest.mark.parametrize("mode", ["eager", pytest.param("compile", marks=pytest.mark.slow)])
def test_operator(exported, device, mode, python):
    builds = str(exported.folder.parent / "extensions")
    script = EXPORTS / "use_operator.py"
    result = python(script, exported.folder, device, mode, TORCH_EXTENSIONS_DIR=builds)
    assert result.stdout.strip() == exported.schema == SCHEMA
