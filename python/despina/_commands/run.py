"""`despina run`."""

from __future__ import annotations

import argparse

import despina
from despina._commands.program import USAGE, Program


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s {USAGE}"
    parser.epilog = "`import triton` gives Despina in the processes that the program starts, too."


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """All that follows the program's name is the program's, even `--help`."""
    if words[:1] in (["-h"], ["--help"]):
        parser.parse_args(words[:1])
    return argparse.Namespace(program=Program.from_words(parser, words))


def run(options: argparse.Namespace) -> int:
    options.program.prepare()
    despina.install_as_triton()
    options.program.run()
    return 0
