"""The root of Despina's exceptions."""


class TritonError(Exception):
    """The base class of every error that Despina raises about a kernel or a launch."""
