"""What other libraries' caches need to know of this compiler."""

from despina import _C


def triton_key() -> str:
    """Text that changes with every build of Despina, and is never the same as Triton's."""
    return "despina-" + _C.digest("")
