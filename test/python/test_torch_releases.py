"""A PyTorch that is too old for torch.compile is named as such."""

import subprocess
import sys

import pytest

from despina._torch.releases import shortfall

PROGRAM = """
import despina, torch
torch.__version__ = torch.version.__version__ = "2.9.1+cu128"
despina.install_as_triton()
later = torch.compile(lambda x: x + 1, backend="eager")
for attempt in (lambda: later(torch.ones(1)), lambda: torch.compile(torch.nn.ReLU())):
    try:
        attempt()
    except RuntimeError as error:
        print(error)
from despina._commands import doctor
print(*next(doctor._pytorch()))
"""


@pytest.mark.parametrize(
    ("version", "is_too_old"),
    [("2.6.0", True), ("2.9.1+cpu", True), ("2.10.0a0+git1", False), ("3.0.0.dev1", False)],
)
def test_releases_are_compared_by_number(version, is_too_old):
    assert bool(shortfall(version)) == is_too_old


def test_compiling_and_the_doctor_say_which_release_is_needed():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout.count("needs PyTorch 2.10 or later") == 3, done.stderr
    assert "PROBLEM 2.9.1" in done.stdout
