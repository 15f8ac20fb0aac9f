"""The typing rules that differ between Triton's releases, and which release is followed."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
from typing import NamedTuple

from despina.language import _semantics


class Release(NamedTuple):
    #: What `triton.__version__` says.
    version: str
    #: The first PyTorch that comes with it.
    first_torch: tuple[int, int]
    #: A literal takes the tensor's type in comparisons, `minimum`, `maximum`, `clamp`, `fma` and
    #: `umulhi`, as it does in arithmetic.
    literals_adopt_types: bool = False
    #: `minimum`, `maximum`, `clamp`, scans and reductions with indices do not widen `bfloat16`.
    keeps_bfloat16: bool = False
    #: `cumprod` widens narrow integers, as `cumsum` does.
    widens_products: bool = False
    #: `/`, `%` and `fdiv` give `float32` for every narrower float.
    divides_in_float32: bool = False


#: By minor version. 3.6 has the rules of 3.7, and some libraries refuse to run on it.
RELEASES = {
    7: Release("3.7.1", (0, 0)),
    8: Release("3.8.0", (2, 14)),
    9: Release(
        "3.9.0",
        (2, 15),
        literals_adopt_types=True,
        keeps_bfloat16=True,
        widens_products=True,
        divides_in_float32=True,
    ),
}


def followed_minor() -> int:
    """That of DESPINA_TRITON_VERSION, or else of the Triton that the installed PyTorch needs."""
    chosen = os.environ.get("DESPINA_TRITON_VERSION")
    if not chosen:
        torch = _installed_torch()
        return max(minor for minor, release in RELEASES.items() if release.first_torch <= torch)
    if not re.fullmatch(r"3\.[6-9](\.\d+)?", chosen):
        raise ValueError(f"DESPINA_TRITON_VERSION must be 3.6, 3.7, 3.8 or 3.9, got '{chosen}'")
    return max(int(chosen[2]), min(RELEASES))


def rules() -> Release:
    """The release that the kernel being compiled follows."""
    options = _semantics.options()
    return RELEASES[options.triton_minor if options else followed_minor()]


@functools.cache
def _installed_torch() -> tuple[int, ...]:
    """Its major and minor version, or zeros. Importing it would take seconds."""
    try:
        origin = getattr(importlib.util.find_spec("torch"), "origin", None) or ""
        with open(os.path.join(os.path.dirname(origin), "version.py"), encoding="utf-8") as file:
            found = re.search(r"__version__\b[^=\n]*= *['\"](\d+)\.(\d+)", file.read())
    except (OSError, ValueError):
        return 0, 0
    return tuple(map(int, found.groups())) if found and origin else (0, 0)
