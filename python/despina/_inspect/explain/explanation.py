"""What `CompiledKernel.explain` returns."""

from __future__ import annotations

import os
from pathlib import Path

from despina._compile.kernel import CompiledKernel
from despina._inspect.chips import parse_arch
from despina._inspect.explain.account import Account, account_of, compiled_for
from despina._inspect.explain.page import page
from despina._inspect.explain.resources import Fact
from despina._inspect.explain.text import text


class Explanation(str):
    """The account of a kernel as text, which a prompt shows as it would be printed."""

    _account: Account

    def __repr__(self) -> str:
        return str(self)

    def html(self) -> str:
        """One self-contained page: source, IR and PTX linked line by line, and pictures."""
        return page([self._account])

    def write_html(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html(), encoding="utf-8")


def explain(kernel: CompiledKernel, arch: str | None) -> Explanation:
    if arch is not None:
        other = compiled_for(kernel, parse_arch(arch))
        kernel = other.general if kernel._is_general else other
    account = account_of(kernel)
    if kernel.general_launches and not kernel._is_general:
        detail = "failed a guard, and ran the general variant: see `.general.explain()`"
        count = f"{kernel.general_launches} of them"
        account.circumstances.append(Fact("Launches", count, detail, is_worrying=True))
    explanation = Explanation(text(account))
    explanation._account = account
    return explanation
