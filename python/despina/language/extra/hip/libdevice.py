"""AMD's math library. Each function is there, and a kernel that calls one is refused."""

from typing import Any

from despina._base.unavailable import NO_AMD, unavailable
from despina.language.extra import libdevice as _portable


def __getattr__(name: str) -> Any:
    if name not in _portable.__all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return globals().setdefault(name, unavailable(f"hip.libdevice.{name}", NO_AMD))
