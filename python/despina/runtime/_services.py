"""Where the extension looks for `_launch.services`."""

from despina._launch import services


def __getattr__(name: str) -> object:
    return getattr(services, name)
