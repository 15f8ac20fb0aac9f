"""`despina cache`."""

from __future__ import annotations

import argparse

from despina import _C


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")


def run(options: argparse.Namespace) -> int:
    settings = _C.settings()
    if not settings.cache_directory:
        print("There is no cache: neither HOME nor DESPINA_CACHE_DIR is set.")
        return 0
    clears = options.action == "clear"
    if clears:
        _C.cache_clear()
    entries, size = _C.cache_usage()
    print(f"Folder:  {settings.cache_directory}")
    print(f"Entries: {entries}")
    print(f"Size:    {size / 2**20:.1f} MiB of at most {settings.cache_bytes / 2**20:.1f} MiB")
    return 1 if clears and entries else 0
