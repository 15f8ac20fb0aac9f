"""The command line: `despina COMMAND`, or `python -m despina COMMAND`."""

from __future__ import annotations

import argparse
import importlib
import sys

import despina

#: Each command's module, which is imported only when it is chosen, and its summary. The module has
#: `add_arguments(parser)` and `run(options)`. One that runs a program has `parse(parser, words)`.
_COMMANDS = {
    "run": ("run", "run a script, or -m MODULE, with Despina as `triton`"),
    "demo": ("demo", "run, check and time three kernels"),
    "doctor": ("doctor", "check this machine, or a library, and say what is missing"),
    "explain": ("explain.command", "show what the compiler did on each line of a kernel"),
    "check": ("check.command", "find the races and out-of-bounds accesses of a program's kernels"),
    "profile": ("profile.command", "time a program's kernels, and each of their lines"),
    "compare": ("compare.command", "check and time a Triton program under both compilers"),
    "export": ("export", "write a kernel as a C launcher and a PyTorch operator"),
    "cache": ("cache", "show or clear the cache of compiled kernels"),
}


def main(words: list[str] | None = None) -> int:
    """Runs the command that `words`, or else the command line, names. Returns the exit status."""
    words = sys.argv[1:] if words is None else words
    top = argparse.ArgumentParser(prog="despina", description=despina.__doc__)
    top.add_argument("--version", action="version", version=f"Despina {despina.__version__}")
    commands = top.add_subparsers(dest="command", required=True)
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    name = top.parse_args(words[:1]).command

    home, summary = _COMMANDS[name]
    command = importlib.import_module(f"despina._commands.{home}")
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = argparse.ArgumentParser(prog=f"despina {name}", description=description)
    command.add_arguments(parser)
    parse = getattr(command, "parse", argparse.ArgumentParser.parse_args)
    return int(command.run(parse(parser, words[1:])))


if __name__ == "__main__":
    sys.exit(main())
