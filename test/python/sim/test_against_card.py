"""The same PTX must give the same bits on a Hopper card and in the simulator.

Each test reports all of its disagreements at once. Every one that is found and fixed becomes a
test in `test_instructions.py`, which needs no card.
"""

import pytest
import torch

import verify
from hardware_kernels import hardware_launches
from harness.case import Rng
from ptx_launch import simulate
from sweeps import differing_rows, sweep_launches
from triton_ptx import benchmark_cases, launching_with

pytestmark = [pytest.mark.gpu, pytest.mark.run_last]

# On small integers, these cases round nothing until their last step.
EXACT_CASES = [
    "add",
    "cumsum",
    "embedding_grad",
    "transpose",
    "matmul_fp16",
    "matmul_skinny",
    "matmul_int8",
    "matmul_persistent",
]


@pytest.fixture
def card():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the corpus is written for Hopper")
    return pytest.importorskip("card")


@pytest.fixture
def small_integer_inputs(monkeypatch):
    def normal(self, *shape, dtype=torch.float32, std=1.0):
        return self.integers(*shape, low=-2, high=3).to(dtype)

    monkeypatch.setattr(Rng, "normal", normal)


def disagreements(card, name, launch):
    try:
        on_card = card.run_on_card(launch)
    except RuntimeError as error:
        return [f"{name}: the card gave {error}"]
    simulate(launch)
    found = []
    for index, (real, simulated) in enumerate(zip(on_card, launch.contents(), strict=True)):
        if places := (real != simulated).nonzero().flatten().tolist():
            start = places[0] // 4 * 4
            samples = [bytes(x[start : start + 32].tolist()).hex(" ", 4) for x in (real, simulated)]
            found.append(
                f"{name}: {len(places)} of {len(real)} bytes of tensor {index} differ from {start} "
                f"on: card {samples[0]}, simulator {samples[1]}"
            )
    return found


def report(found):
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def test_instruction_sweeps(card):
    def show(value):
        return f"{value.item() % 2**64:#x}"

    found = []
    for sweeps, launch in sweep_launches():
        inputs, _, simulated = launch.arguments
        real = card.run_on_card(launch)[-1].view(torch.int64).view_as(simulated)
        simulate(launch)
        for sweep, left, right in zip(sweeps, real, simulated, strict=True):
            if rows := differing_rows(sweep, left, right):
                samples = [
                    f"({', '.join(map(show, inputs[:, row]))}) card {show(left[row])} "
                    f"simulator {show(right[row])}"
                    for row in rows[:: len(rows) // 3 + 1]
                ]
                found.append(f"{sweep.code}: {len(rows)} rows: {'; '.join(samples)}")
    report(found)


def test_kernels_from_triton(card, small_integer_inputs):
    found = []
    for name in EXACT_CASES:
        with launching_with(
            lambda launch, name=name: found.extend(disagreements(card, name, launch))
        ):
            if problem := verify.problem(benchmark_cases()[name], "cpu"):
                found.append(f"{name}: {problem}")
    report(found)


def test_kernels_from_despina(card, small_integer_inputs, monkeypatch):
    monkeypatch.setenv("DESPINA_BACKEND", "sim:sm_90")
    found = []
    for name in EXACT_CASES:
        case = benchmark_cases("despina")[name]
        inputs = case.inputs("cpu", "tiny")
        real = case.run(*(x.cuda() if torch.is_tensor(x) else x for x in inputs)).cpu()
        if differing := (real != case.run(*inputs)).sum().item():
            found.append(f"{name}: {differing} of {real.numel()} elements differ")
    report(found)


def test_tensor_cores_and_copy_engines(card):
    report([line for entry in hardware_launches() for line in disagreements(card, *entry)])
