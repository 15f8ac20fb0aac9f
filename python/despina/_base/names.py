"""Keeps the private layers' names out of tracebacks and pickles."""


def publish(module: str, *classes: type) -> None:
    """Has `classes` say that they come from the public `module`, which re-exports them."""
    for each in classes:
        each.__module__ = module
