"""The listings in docs/lowering.md are the compiler's own. Run this file to rewrite them.

A comment before each listing names a chip, a key of `asm`, and a pattern for the lines to show.
"""

import functools
import os
import re
import runpy
import tempfile
import textwrap
from pathlib import Path
from unittest import mock

PAGE = Path(__file__).resolve().parents[2] / "docs/lowering.md"
LISTING = re.compile(
    r"(<!-- (sm_\d+) (\w+): ([^\n]*) -->\n```\w+\n).*?^```$", re.DOTALL | re.MULTILINE
)


@functools.cache
def compiled_for(chip):
    """Run the page's program, which checks its own result."""
    program = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    with (
        tempfile.NamedTemporaryFile("w", suffix=".py") as file,
        mock.patch.dict(os.environ, DESPINA_BACKEND=f"sim:{chip}"),
    ):
        print(program, file=file, flush=True)
        return dict(runpy.run_path(file.name)["kernel"].asm)


def ir_lines(text, pattern):
    """The lines that match, without their source positions, and the braces that close them."""
    open_indents = set()
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        if line.lstrip().startswith("}") and indent in open_indents:
            open_indents.remove(indent)
        elif not re.search(pattern, line):
            continue
        elif line.endswith("{"):
            open_indents.add(indent)
        yield line.partition(" loc(")[0]


def ptx_lines(text, pattern):
    """The first line with each instruction that matches."""
    first = {}
    for line in text.splitlines():
        if found := re.search(rf"(?:{pattern})[\w.:]*", line):
            first.setdefault(found[0], line.strip())
    return first.values()


def regenerated(page):
    def listing(found):
        head, chip, key, pattern = found.groups()
        pick = ptx_lines if key == "ptx" else ir_lines
        lines = list(pick(compiled_for(chip)[key], pattern))
        for part in pattern.split("|"):
            assert any(re.search(part, line) for line in lines), f"no {key} line has {part}"
        return head + textwrap.dedent("\n".join(lines)) + "\n```"

    return LISTING.sub(listing, page)


def unnumbered(page):
    """Most changes to the compiler renumber its values, which tells the reader nothing."""
    return re.sub(r"%\w+", "%", page).splitlines()


def test_the_listings_are_current():
    page = PAGE.read_text()
    assert len(LISTING.findall(page)) == len(re.findall("```(mlir|ptx)", page)) > 0
    assert unnumbered(page) == unnumbered(regenerated(page)), f"run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text()))
