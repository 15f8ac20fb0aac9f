"""`despina demo`. Its kernels import PyTorch, which `--help` need not wait for."""

from __future__ import annotations

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It uses a card if PyTorch finds one, and the CPU otherwise."


def run(options: argparse.Namespace) -> int:
    from despina import _demo

    return _demo.main()
