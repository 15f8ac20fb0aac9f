"""A fixed sample of the fuzzer's kernels, and proof that the fuzzer can fail."""

import dataclasses

import pytest
from fuzz import backend_for
from fuzz_generator import generate
from fuzz_program import Program, check, shrink


@pytest.mark.parametrize("seed", range(200))
def test_simulator_agrees_with_reference(seed):
    outcome = check(generate(seed), backend_for(seed, "cpu"))
    assert not outcome.failed, f"{outcome.detail}\nSee: test/fuzz/fuzz.py --seed {seed} --shrink"


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(200, 260))
def test_card_agrees_with_reference(seed):
    outcome = check(generate(seed), "cuda")
    assert not outcome.failed, outcome.detail


class Miscompiled(Program):
    """Stands for a back end that subtracts where it should add a product."""

    def run(self, backend):
        wrong = tuple(line.replace("+ tl.dot", "- tl.dot") for line in self.lines)
        lines = self.lines if backend == "reference" else wrong
        return Program.run(dataclasses.replace(self, lines=lines), backend)


def test_a_planted_fault_is_found_and_reduced():
    def differs(program):
        return check(program, "sim:sm_90").kind == "mismatch"

    programs = sorted(
        (Miscompiled(**vars(generate(seed))) for seed in range(40)), key=lambda p: len(p.lines)
    )
    found = next(filter(differs, programs))
    reduced = shrink(found, differs)
    assert len(reduced.lines) < len(found.lines)
    assert any("+ tl.dot" in line for line in reduced.lines)
