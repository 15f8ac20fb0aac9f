import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def programs():
    return Path(__file__).parent / "programs"


@pytest.fixture
def command(tmp_path):
    """Runs `python -m despina` in an empty folder, and checks how it ends."""

    def command(*words, status=0, **environment):
        result = subprocess.run(
            [sys.executable, "-m", "despina", *map(str, words)],
            env=os.environ | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return command
