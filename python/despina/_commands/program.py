"""A user's program as a command line names it: `SCRIPT` or `-m MODULE`, with its arguments."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from typing import NamedTuple

USAGE = "(SCRIPT | -m MODULE) [ARGUMENT ...]"


class Program(NamedTuple):
    name: str
    arguments: list[str]
    is_module: bool

    @classmethod
    def from_words(cls, parser: argparse.ArgumentParser, words: list[str]) -> Program:
        """Exits through `parser` unless the words name a program."""
        is_module = words[:1] == ["-m"]
        command = words[is_module:]
        if not command:
            parser.error("name a script, or -m MODULE")
        if command[0].startswith("-"):
            parser.error(f"unknown option: {command[0]}")
        if not is_module and not os.path.exists(command[0]):
            parser.error(f"no such script: {command[0]}")
        return cls(command[0], command[1:], is_module)

    def prepare(self) -> None:
        """Sets `sys.argv` and the search path as `python` would."""
        sys.argv = [self.name, *self.arguments]
        if not getattr(sys.flags, "safe_path", sys.flags.isolated):
            folder = os.path.dirname(os.path.realpath(self.name))
            sys.path[0] = os.getcwd() if self.is_module else folder

    def run(self) -> None:
        if self.is_module:
            runpy.run_module(self.name, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(self.name), run_name="__main__")
