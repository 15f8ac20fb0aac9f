"""What the commands that watch a program share: their options, and running the program."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import itertools
import os
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

from despina._commands.program import USAGE, Program

_INTERRUPTED = 130
_HEAD_BYTES = 1 << 20


def add_selection(parser: argparse.ArgumentParser, variants: str = "") -> None:
    """`variants` says what makes two launches of a kernel differ. Without it, there is no limit."""
    parser.usage = f"%(prog)s [OPTION ...] {USAGE}"
    parser.allow_abbrev = False
    parser.epilog = (
        "Options may also follow the script. The program gets all other arguments, and everything "
        "after `--`. Ctrl-C stops the program, and reports on the launches so far."
    )
    parser.add_argument(
        "--kernel",
        metavar="PATTERN",
        default="",
        help="only the kernels whose names contain PATTERN, in which * matches anything",
    )
    if not variants:
        return
    parser.add_argument(
        "--limit",
        metavar="N",
        type=_count,
        default=3,
        help=f"at most N {variants} of each kernel, or all for 0 (default: %(default)s)",
    )


def parse(
    parser: argparse.ArgumentParser, words: list[str], default_files: Mapping[str, str] = {}
) -> argparse.Namespace:
    """The options, wherever they stand, and `program` for all the other words.

    `default_files` are for options whose file may be left out, as in `--html script.py`.
    """
    end = words.index("--") if "--" in words else len(words)
    own = [
        f"{word}={default_files[word]}" if word in default_files and after.endswith(".py") else word
        for word, after in itertools.zip_longest(words[:end], words[1:end], fillvalue="")
    ]
    options, others = parser.parse_known_args(own)
    options.program = Program.from_words(parser, others + words[end + 1 :])
    return options


class Output:
    """A file for a report. It replaces only an earlier report, which `signature` recognises.

    The word that names it may have been meant for the program, and so may name the program's data.
    """

    def __init__(self, signature: bytes, text: str) -> None:
        """Checks before the program runs. The path is absolute, since that may change folder."""
        if text.endswith(".py"):
            raise argparse.ArgumentTypeError(f"takes the file to write, and {text} is a script")
        self.path = Path(text).absolute()
        self._signature = signature
        target = self.path if self.path.exists() else self.path.parent
        if self.path.is_dir() or not self.path.parent.is_dir() or not os.access(target, os.W_OK):
            raise argparse.ArgumentTypeError(f"cannot write {text}")
        if not self._is_free(self.path):
            raise argparse.ArgumentTypeError(
                f"will not overwrite {text}, which is not one of its reports. Name another file, "
                "or put the program's own arguments after `--`"
            )

    def write(self, report: str) -> Path:
        """Returns the path. It has a number added if the program has since made that file."""
        numbered = (self.path.with_stem(f"{self.path.stem}-{n}") for n in itertools.count(2))
        path = next(filter(self._is_free, itertools.chain([self.path], numbered)))
        path.parent.mkdir(parents=True, exist_ok=True)  # the program may have cleared its folders
        path.write_text(report, encoding="utf-8")
        return path

    def _is_free(self, path: Path) -> bool:
        if not path.is_file():
            return not path.is_dir()
        with contextlib.suppress(OSError), path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            return not head or re.match(self._signature, head, re.DOTALL) is not None
        return False


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"takes a whole number, got {text!r}")
    return int(text)


class Selection:
    """Admits the first few variants of each kernel that is wanted, and counts the others."""

    def __init__(self, pattern: str, limit: int) -> None:
        self._pattern = f"*{pattern}*"
        self._limit = limit
        self._seen = defaultdict[Hashable, set[Hashable]](set)
        self._unmatched: set[str] = set()
        self.left_out = 0

    def admits(self, name: str, kernel: Hashable, variant: Hashable) -> bool:
        """True at most once for a variant."""
        if not fnmatch.fnmatchcase(name, self._pattern):
            self._unmatched.add(name)
            return False
        seen = self._seen[kernel]
        if variant in seen:
            return False
        seen.add(variant)
        is_too_many = 0 < self._limit < len(seen)
        self.left_out += is_too_many
        return not is_too_many

    def why_empty(self) -> str:
        if self._unmatched:
            return f"--kernel matches none of {', '.join(sorted(self._unmatched))}."
        return "No launch was completed in the program's own process."


def run_to_end(program: Program) -> int:
    """Returns its exit status. However the program ends, the caller still gets to report."""
    try:
        program.run()
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BaseException as error:
        sys.stdout.flush()
        traceback.print_exception(type(error), error, _from_program(error))
        return 1
    return 0


def _from_program(error: BaseException) -> Any:
    """The traceback without the frames that started the program."""
    starters = (__name__, Program.__module__, "runpy")
    step = error.__traceback__
    while step and step.tb_frame.f_globals.get("__name__") in starters:
        step = step.tb_next
    return step


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    is_own, original = name in vars(owner), vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original) if is_own else delattr(owner, name)


def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Any:
    """A context in which a call of `owner.name` becomes `wrapper(original, *arguments)`."""
    original = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    return replaced(owner, name, call)
