"""The command line: `python -m despina run | cache | demo`."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

import despina
from despina import _C

_RUN_USAGE = "python -m despina run (SCRIPT | -m MODULE) [ARGUMENT ...]"


def _run(words: list[str]) -> int:
    """Runs a program as `python` would, with `import triton` giving Despina."""
    is_module = words[:1] == ["-m"]
    command = words[is_module:]
    if not command or command[0].startswith("-"):
        print(f"usage: {_RUN_USAGE}", file=sys.stderr)
        return 0 if command[:1] in (["-h"], ["--help"]) else 2
    if not is_module and not os.path.exists(command[0]):
        print(f"despina run: no such script: {command[0]}", file=sys.stderr)
        return 2

    sys.argv = command
    if not is_module and not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(command[0]))
    despina.install_as_triton()
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(os.path.abspath(command[0]), run_name="__main__")
    return 0


def _cache(clear: bool) -> int:
    settings = _C.settings()
    if not settings.cache_directory:
        print("There is no cache: neither HOME nor DESPINA_CACHE_DIR is set.")
        return 0
    if clear:
        _C.cache_clear()
    entries, size = _C.cache_usage()
    print(f"Folder:  {settings.cache_directory}")
    print(f"Entries: {entries}")
    print(f"Size:    {size / 2**20:.1f} MiB of at most {settings.cache_bytes / 2**20:.1f} MiB")
    return 1 if clear and entries else 0


def _main(words: list[str]) -> int:
    if words[:1] == ["run"]:  # all that follows is the program's, so argparse must not see it
        return _run(words[1:])
    parser = argparse.ArgumentParser(prog="python -m despina")
    parser.add_argument("--version", action="version", version=f"Despina {despina.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a script, or -m MODULE, with Despina as `triton`")
    commands.add_parser("demo", help="run, check and time three kernels")
    cache = commands.add_parser("cache", help="show or clear the cache of compiled kernels")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    options = parser.parse_args(words)
    if options.command == "cache":
        return _cache(options.action == "clear")
    from despina import _demo

    return _demo.main()


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
