"""A fixed sample of invalid kernels, and proof that a bad refusal is noticed."""

import subprocess
import sys
from pathlib import Path

import fuzz_invalid
from fuzz_mutations import Mutant
from fuzz_program import Program


def test_every_mistake_is_refused_at_its_line():
    command = [sys.executable, Path(fuzz_invalid.__file__), "--count", "600"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " refused" in result.stdout


def test_a_mistake_that_is_missed_or_misplaced_fails():
    def verdict(statement, line):
        source = "@jit\ndef kernel():\n    {}\n"
        mutant = Mutant(source.format(statement), "name", line, source.format("nowhere"))
        return fuzz_invalid.judge(Program(0, (), {}, (1,), {}), mutant, "reference").kind

    assert verdict("nowhere", 3) == "refused"
    assert verdict("nowhere", 9) == "wrong place"
    assert verdict("pass", 3) == "not refused"
