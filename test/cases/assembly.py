"""Ask NVIDIA's assembler what it thinks of PTX. That needs neither a card nor a toolkit."""

import re

import pytest


def expect_clean_assembly(path):
    """Fail if the PTX is refused, or draws a C75xx note: those say that speed was lost."""
    from despina import _C

    ptx = path.read_text()
    target = re.search(r"^\.target\s+(\w+)", ptx, re.MULTILINE)[1]
    _, log = _C.assemble(ptx, target)
    if re.search(r"C75\d\d", log):
        pytest.fail(f"{path} does not assemble cleanly for {target}:\n{log}", pytrace=False)
