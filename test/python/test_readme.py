"""Every code block of the README runs, and every link leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
README = (ROOT / "README.md").read_text()
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", README, re.MULTILINE | re.DOTALL)
(SETUP, SESSION) = (text.splitlines() for language, text in BLOCKS if language == "sh")
(PROGRAM,) = (text for language, text in BLOCKS if language != "sh")

# What each of the README's commands must print.
OUTPUTS = {"run": "2000.0", "compare": "double", "explain": "tl.store", "doctor": "libdevice"}


def test_ci_runs_the_setup():
    *commands, activation = SETUP
    targets = {re.match(r"make (\w+)", command)[1] for command in commands}
    assert targets <= set(re.findall(r"stage (\w+)", (ROOT / ".ci/run").read_text()))
    assert activation == ". .venv/bin/activate"


@pytest.mark.parametrize("command", SESSION, ids=lambda command: command.split()[1])
def test_command(command, tmp_path):
    (tmp_path / "double.py").write_text(PROGRAM)
    # Beside a wheel or a checkout alike, the command is the one of the Python that runs the tests.
    script = f'despina() {{ "{sys.executable}" -m despina "$@"; }}\n{command}'
    output = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True)
    assert OUTPUTS[command.split()[1]] in output


def test_links():
    targets = re.findall(r"\]\(([^)#:\s]+)[#)]", README)
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []
