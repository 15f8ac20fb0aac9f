"""Compares compile-time values as a launch does."""

from despina import _C

_SIGNATURE = _C.Signature("", [_C.Parameter("value", (), "constexpr", False, False)])


def key_of(value: object) -> object:
    """In a set, so that hashes are compared first, as they are in the launcher's cache."""
    return frozenset([_SIGNATURE.key((value,))])
