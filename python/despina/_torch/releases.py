"""Which of PyTorch's releases Despina works with."""

from __future__ import annotations

import re

#: Before it, Inductor calls parts of Triton that have since gone. Launches work with any release.
_OLDEST_TO_COMPILE = (2, 10)


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def shortfall(version: str) -> str | None:
    """What to tell the user of a release that is too old."""
    if release_of(version) >= _OLDEST_TO_COMPILE:
        return None
    oldest = ".".join(map(str, _OLDEST_TO_COMPILE))
    return (
        f"torch.compile needs PyTorch {oldest} or later to work with Despina, and this is "
        f"{version}. Run `pip install --upgrade torch`."
    )
