"""Names that Triton has and Despina cannot offer. Each imports, and says why when it is used.

Libraries import such names at the top of a file for the sake of one function, or of another
vendor's GPU, so a failed import would cost the user the whole library.
"""

from __future__ import annotations

from typing import Any

from despina._base.errors import NotOfferedError

NO_TRITON_IR = "it belongs to Triton's own compiler and IR, which Despina does not have"
NO_AMD = "it is for AMD's GPUs, and Despina compiles only for NVIDIA's and for the CPU"


class Unavailable(type):
    """Its instances are classes, so that they may be annotations and base classes too."""

    #: A kernel may call it, and so gets the error with its own line.
    _is_primitive = True
    _reason: str

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        raise NotOfferedError(cls.__name__, cls._reason)

    def __getattr__(cls, name: str) -> Any:
        raise AttributeError(str(NotOfferedError(f"{cls.__name__}.{name}", cls._reason)))


def unavailable(name: str, reason: str) -> Any:
    return Unavailable(name, (), {"_reason": reason})
