"""`despina compare`: runs a program on Triton, and repeats its launches under both compilers."""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib
import importlib.util
import os
import sys
from typing import Any

import despina
from despina import _C
from despina._commands import lacks_torch, watching
from despina._commands.watching import parse
from despina._device.tensors import HOST
from despina._inspect.words import counted

__all__ = ["add_arguments", "parse", "run"]

_CANNOT_START = 2
_JSON_SIGNATURE = rb'{\s*"format": \d+,\s*"despina":'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json",
        metavar="FILE",
        type=functools.partial(watching.Output, _JSON_SIGNATURE),
        help="also write the results here",
    )
    watching.add_selection(parser, "sets of shapes and constants")


def run(options: argparse.Namespace) -> int:
    options.program.prepare()
    if lacks_torch("compare"):
        return _CANNOT_START
    if not importlib.util.find_spec("triton"):
        print("despina compare: it needs Triton. Run `pip install triton`.", file=sys.stderr)
        return _CANNOT_START
    torch: Any = importlib.import_module("torch")
    has_card = torch.cuda.is_available()
    if not has_card:
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported
    if problem := _why_triton_is_unusable():
        print(f"despina compare: {problem}", file=sys.stderr)
        return _CANNOT_START

    from despina._commands.compare import interpreter, table
    from despina._commands.compare.launches import Watcher

    selection = watching.Selection(options.kernel, options.limit)
    watcher = Watcher(selection)
    if not has_card:
        print(
            "despina compare: there is no GPU. The program runs on the CPU, in Triton's slow "
            "interpreter, and do_bench runs nothing. Ctrl-C reports on the launches so far.",
            file=sys.stderr,
        )
    with watcher.watching(), contextlib.nullcontext() if has_card else interpreter.standing_in():
        status = watching.run_to_end(options.program)

    versions = {
        "despina": despina.__version__,
        "triton": sys.modules["triton"].__version__,
        "device": torch.cuda.get_device_name() if has_card else "the CPU",
    }
    outcomes = watcher.outcomes
    if options.json:
        path = options.json.write(table.as_json(outcomes, versions))
        print(f"despina compare: wrote {path}", file=sys.stderr)
    if not outcomes:
        print(f"despina compare: nothing to compare. {selection.why_empty()}", file=sys.stderr)
        return status or 1
    print("\nDespina {despina} against Triton {triton}, on {device}\n".format(**versions))
    print(table.table(outcomes))
    if selection.left_out:
        print(f"--limit 0 would add {counted(selection.left_out, 'more launch', 'more launches')}.")
    if not has_card:
        print(
            f"With no GPU, these are the results of Triton's interpreter and of Despina's "
            f"`{_C.target_for(HOST).name}` back end. Speed was not compared."
        )
        if any(each.verdict == "different" and "bfloat16" in each.inputs for each in outcomes):
            print(
                "Triton's interpreter has no bfloat16 arithmetic, so may be the one that is wrong."
            )
    return status or int(any(outcome.verdict in table.ALARMING for outcome in outcomes))


def _why_triton_is_unusable() -> str:
    try:
        triton = importlib.import_module("triton")
    except ImportError as error:
        return f"Triton cannot be imported: {error}"
    if getattr(triton, "_is_despina", False):
        return "`import triton` gives Despina here. Start it outside `despina run`."
    return ""
