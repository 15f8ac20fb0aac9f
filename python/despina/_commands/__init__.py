"""The small commands of the command line, and what those that run a program share."""

from __future__ import annotations

import importlib.util
import sys


def lacks_torch(command: str) -> bool:
    """Says so if it does. A console command runs in the Python that installed it, so name that."""
    if importlib.util.find_spec("torch"):
        return False
    advice = f"Run `{sys.executable} -m pip install torch`"
    print(
        f"despina {command}: it needs PyTorch, which this Python lacks. {advice}.", file=sys.stderr
    )
    return True
