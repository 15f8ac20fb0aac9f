"""`despina explain`: runs a program, then gives an account of each kernel that it launched."""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib
import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import despina
from despina._commands import watching
from despina._commands.explain.launches import Usage, Watcher
from despina._device.driver import CudaDriver, driver
from despina._inspect.chips import parse_arch
from despina._inspect.explain.account import Account, account_of, parameter_names
from despina._inspect.explain.page import SIGNATURE, page
from despina._inspect.explain.resources import Fact
from despina._inspect.explain.text import LEGEND, text
from despina._inspect.words import counted

_DEFAULT_PAGE = "explain.html"
_GRIDS_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--arch",
        type=_arch,
        help="explain the code for this architecture, such as sm_90. Without a GPU, what "
        'the program puts on "cuda" is made and computed on the CPU',
    )
    parser.add_argument(
        "--html",
        metavar="PAGE",
        nargs="?",
        const=_DEFAULT_PAGE,
        type=functools.partial(watching.Output, SIGNATURE),
        help=f"write one page with the source, IR, PTX and pictures (default: {_DEFAULT_PAGE})",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="compile the kernels without running them, so that their results are never written",
    )
    watching.add_selection(parser, "specialisations")


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    return watching.parse(parser, words, {"--html": _DEFAULT_PAGE})


def _arch(name: str) -> int:
    try:
        return parse_arch(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(options: argparse.Namespace) -> int:
    options.program.prepare()
    despina.install_as_triton()
    selection = watching.Selection(options.kernel, options.limit)
    lacks_card = options.arch is not None and not CudaDriver.is_active()
    watcher = Watcher(selection, options.arch, lacks_card)
    watcher.is_dry = options.dry_run
    with watcher.watching(), contextlib.ExitStack() as stack:
        if lacks_card:
            stack.enter_context(standing_in(watcher, options.arch, options.limit))
        status = watching.run_to_end(options.program)

    usages = list(watcher.usages.values())
    accounts = [each for usage in usages for each in _accounts(usage, is_untimed=lacks_card)]
    if not accounts:
        print(f"despina explain: nothing to explain. {selection.why_empty()}", file=sys.stderr)
    elif options.html:
        path = options.html.write(page(accounts))
        print(f"\nWrote {path}, which explains {counted(len(accounts), 'kernel')}.")
    else:
        coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print("", *(text(account, coloured) + "\n" for account in accounts), LEGEND, sep="\n")
    if selection.left_out:
        print(f"--limit 0 would add {counted(selection.left_out, 'more specialisation')}.")
    is_all_on_cpu = options.arch is None and not any(account.report for account in accounts)
    if is_all_on_cpu and (accounts or ("torch" in sys.modules and not CudaDriver.is_active())):
        print("With --arch sm_90, it explains the code for that architecture, and needs no GPU.")
    return status or int(not accounts)


@contextlib.contextmanager
def standing_in(watcher: Watcher, arch: int, limit: int) -> Iterator[None]:
    from despina._commands import absent_card

    timed = Counter[object]()

    def compile_only(fn: Any, *args: Any, **kwargs: Any) -> Any:
        # A sweep over sizes would take hours here, and show the same few kernels.
        place = getattr(fn, "__code__", type(fn))
        timed[place] += 1
        if not 0 < limit < timed[place]:
            with watcher.dry(), absent_card.SkippedProducts():
                fn()
        return absent_card.no_time(**kwargs)

    print(
        f"despina explain: there is no GPU. Kernels are compiled for sm_{arch}, but the program "
        "runs on the CPU, where do_bench gives NaN. Ctrl-C explains the kernels so far.",
        file=sys.stderr,
    )
    testing = importlib.import_module("despina.testing")
    with (
        absent_card.torch_on_cpu(arch),
        absent_card.untimed_tuning(),
        watching.replaced(driver, "_chosen", absent_card.AbsentDriver(arch)),
        watching.replaced(testing, "do_bench", compile_only),
        watching.replaced(testing, "do_bench_cudagraph", compile_only),
        watching.replaced(testing, "nvsmi", lambda asked: [absent_card.SM_MEGAHERTZ] * len(asked)),
    ):
        yield


def _accounts(usage: Usage, is_untimed: bool) -> Iterator[Account]:
    """The usual variant, and the general one too if a launch needed it."""
    account = account_of(usage.kernel)
    grids = [str(grid) for grid in usage.grids]
    shown = ", ".join(grids[:_GRIDS_SHOWN] + ["..."] * (len(grids) > _GRIDS_SHOWN))
    launches = sum(usage.grids.values())
    account.circumstances.insert(0, Fact("Launches", str(launches), f"on the grid {shown}"))
    if usage.configs > 1:
        choice = (
            "the first config that fits, as there is no GPU to time them on"
            if is_untimed
            else ("the autotuner's choice among")
        )
        account.circumstances.append(Fact("Tuning", f"{choice} its {usage.configs} configs"))
    if usage.general:
        account.circumstances.append(_guard_failure(usage))
    yield account
    if usage.general:
        yield account_of(usage.kernel.general)


def _guard_failure(usage: Usage) -> Fact:
    names = parameter_names(usage.kernel)
    overlaps = [f"`{names[first]}` overlaps `{names[second]}`" for first, second in usage.overlaps]
    why = ", ".join(sorted(overlaps)) or (
        "an index may be negative or overflow, or TMA cannot describe a tensor"
    )
    detail = f"failed a guard, and so needed the general variant, which follows: {why}"
    return Fact("Slow path", counted(usage.general, "launch", "launches"), detail, is_worrying=True)
