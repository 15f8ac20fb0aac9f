"""`despina demo`. Its kernels import PyTorch, which `--help` need not wait for."""

from __future__ import annotations

import argparse

from despina._commands import lacks_torch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It uses a GPU if PyTorch finds one, and the CPU otherwise."


def run(options: argparse.Namespace) -> int:
    if lacks_torch("demo"):
        return 2
    from despina import _demo

    return _demo.main()
