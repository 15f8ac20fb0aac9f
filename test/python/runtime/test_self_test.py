"""No GPU runs a fast path that has only been simulated, until it has passed its self-test."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import despina
import despina.language as tl
from despina._compile import verdicts
from despina.compiler import ASTSource
from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia import blackwell as tensor_memory
from despina.runtime.errors import DriverError
from mock_driver import OnCard

SIGNATURE = {"a": "*fp16", "c": "*fp32", "steps": "i32"}


@pytest.fixture
def blackwell(card, cache, monkeypatch):
    """A mock B200 that is given PTX, by which it tells the instructions apart."""
    card.controls.capability = 100
    monkeypatch.setenv("MOCK_CHIP", "100")
    monkeypatch.setenv("DESPINA_ASSEMBLER", "driver")
    return card


@pytest.fixture
def trials(monkeypatch):
    """The fast paths whose self-tests have been started. Those in `outcomes` are not really run."""
    run_trial = verdicts.run_trial

    class Trials(list):
        def __call__(self, path, *rest):
            self.append(path)
            outcome = self.outcomes.get(path)
            return verdicts.Verdict(outcome, "as arranged") if outcome else run_trial(path, *rest)

    started = Trials()
    started.outcomes = {}
    monkeypatch.setattr(verdicts, "run_trial", started)
    monkeypatch.setattr(verdicts, "_verdicts", {})
    monkeypatch.setattr(verdicts, "_warned", set())
    return started


def matmul(a, c, steps):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        tile = tl.load(a + step * 4096 + square)
        total = tl.dot(tile, tile, total)
    tl.store(c + square, total)


def launched_ptx():
    a, c = OnCard(torch.zeros(2, 64, 64).half()), OnCard(torch.zeros(64, 64))
    return despina.jit(matmul)[(1,)](a, c, 2).asm["ptx"]


def test_a_wrong_product_falls_back_to_mma_sync(blackwell, trials, monkeypatch):
    monkeypatch.setenv("MOCK_WRONG", "kind::tf32")
    with pytest.warns(RuntimeWarning, match="'tcgen05'.* failed: TF32 gave another result") as said:
        ptx = launched_ptx()
    assert "mma.sync" in ptx and "tcgen05" not in ptx and "cp.async.bulk.tensor" in ptx
    assert len(said) == 1 and len(blackwell.launches) == 1

    # A later process reads the verdicts, until the driver changes.
    verdicts._verdicts.clear()
    assert "tcgen05" not in launched_ptx() and trials == ["tma", "tcgen05"]
    monkeypatch.setenv("MOCK_VERSION", "13010")
    trials.outcomes = dict.fromkeys(verdicts.PATHS, verdicts.PASSED)
    assert "tcgen05.mma" in launched_ptx() and trials == ["tma", "tcgen05"] * 2


@pytest.mark.slow
def test_a_hang_is_a_failure(blackwell, trials, monkeypatch):
    monkeypatch.setenv("MOCK_HANGS", "cp.async.bulk.tensor")
    with pytest.warns(RuntimeWarning, match="'tma'.* failed: .* hung or crashed"):
        ptx = launched_ptx()
    assert "tcgen05.mma" in ptx and "cp.async.bulk.tensor" not in ptx


def test_a_test_that_cannot_run_is_no_pass_and_is_not_kept(blackwell, trials, monkeypatch):
    monkeypatch.setenv("MOCK_CHIP", "90")  # as if the other process could not see this GPU
    with pytest.warns(RuntimeWarning, match="could not be run: .*no GPU that is sm_100"):
        ptx = launched_ptx()
    assert "tcgen05" not in ptx and "cp.async.bulk" not in ptx
    verdicts._verdicts.clear()
    trials.outcomes = dict.fromkeys(verdicts.PATHS, verdicts.PASSED)
    assert "tcgen05.mma" in launched_ptx()


def test_callers_that_start_together_share_one_test(blackwell, trials):
    with ThreadPoolExecutor(3) as pool:
        answers = set(pool.map(lambda _: verdicts.verdict_on("tma", 100, set()), range(3)))
    assert answers == {("passed", "3 kernels agree with mma.sync")} and trials == ["tma"]


def test_only_what_could_be_used_is_tested(blackwell, trials, monkeypatch):
    @despina.jit
    def clear(c):
        tl.store(c, 0)

    clear[(1,)](OnCard(torch.zeros(1)))
    monkeypatch.setenv("DESPINA_DISABLE", "tma,tcgen05")
    launched_ptx()
    monkeypatch.setenv("DESPINA_DISABLE", "")
    monkeypatch.setenv("DESPINA_SELF_TEST", "0")
    assert "tcgen05.mma" in launched_ptx() and trials == []


def by_hand(c):
    layout: gl.constexpr = tensor_memory.TensorMemoryLayout((128, 8), 1)
    buffer = tensor_memory.allocate_tensor_memory(gl.float32, [128, 8], layout)
    gl.store(c, gl.sum(buffer.load(buffer.get_reg_layout())))


def test_gluon_has_nothing_to_fall_back_on(blackwell, trials, tmp_path):
    trials.outcomes = {"tma": verdicts.PASSED, "tcgen05": verdicts.FAILED}
    with pytest.raises(DriverError, match=r"needs 'tcgen05'.*has not passed"):
        gluon.jit(by_hand)[(1,)](OnCard(torch.zeros(1)))
    with pytest.raises(ValueError, match='export it for "sm_100a"'):
        despina.export(
            gluon.jit(by_hand), tmp_path / "out", {"c": "*fp32"}, grid=1, target="sm_100"
        )
    assert not blackwell.launches


def test_gluon_needs_only_the_passes_that_it_uses(blackwell, trials):
    trials.outcomes = {"tma": verdicts.FAILED, "tcgen05": verdicts.PASSED}
    gluon.jit(by_hand)[(1,)](OnCard(torch.zeros(1)))
    assert len(blackwell.launches) == 1


def test_code_for_another_machine_is_judged_where_it_arrives(card, cache, trials):
    trials.outcomes = dict.fromkeys(verdicts.PATHS, verdicts.ABSENT)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        compiled = despina.compile(ASTSource(despina.jit(matmul), SIGNATURE), "sm_100")
    assert "tcgen05.mma" in compiled.asm["ptx"]
    sent = pickle.dumps(compiled._native)
    verdicts._verdicts.clear()
    trials.outcomes = {"tma": verdicts.PASSED, "tcgen05": verdicts.FAILED}
    with pytest.warns(RuntimeWarning, match="'tcgen05'"):
        assert "tcgen05" not in pickle.loads(sent).binary(general=False, listings=False)["ptx"]


@pytest.mark.filterwarnings("ignore:Despina uses mma.sync")
@pytest.mark.parametrize(
    ("target", "outcome", "is_used"),
    [("sm_100", "passed", False), ("sm_100a", "absent", False), ("sm_100a", "passed", True)],
)
def test_an_export_needs_a_pass_and_the_chips_own_target(
    card, cache, trials, tmp_path, target, outcome, is_used
):
    trials.outcomes = dict.fromkeys(verdicts.PATHS, outcome)
    dumps = tmp_path / "dumps"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DESPINA_DUMP_DIR", str(dumps))
        despina.export(despina.jit(matmul), tmp_path / "out", SIGNATURE, grid=1, target=target)
    assert {"tcgen05" in path.read_text() for path in dumps.glob("*.ptx")} == {is_used}


@pytest.mark.parametrize(
    ("chip", "path", "detail"),
    [
        (100, "tma", "3 kernels"),
        (100, "tcgen05", "9 kernels"),
        (100, "scaled-dots", "3 kernels"),
        pytest.param(103, "tcgen05", "8 kernels", marks=pytest.mark.slow),
        pytest.param(120, "tma", "3 kernels", marks=pytest.mark.slow),
        pytest.param(120, "tcgen05", "no such instructions", marks=pytest.mark.slow),
        pytest.param(120, "scaled-dots", "3 kernels", marks=pytest.mark.slow),
    ],
)
def test_the_simulator_passes_with_every_case(chip, path, detail):
    assert detail in verdicts.run_trial(path, f"sim:sm_{chip}", set()).detail


@pytest.mark.slow
def test_doctor_reports_each_verdict(blackwell, python, tmp_path):
    report, mock = tmp_path / "report.txt", {"MOCK_WRONG": "scale_vec::4X", "MOCK_VERSION": "13000"}
    python("-m", "despina", "doctor", "--report", report, status=1, **mock)
    text = report.read_text()
    assert "sm_100, tcgen05: 9 kernels agree with mma.sync" in text
    assert "PROBLEM  sm_100, scaled-dots: NVFP4 gave another result" in text
    assert "with mma.sync and cp.async" in text and "attention" in text
