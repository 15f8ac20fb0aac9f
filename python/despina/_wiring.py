"""Supplies what `_base.ports` declares. Each part is imported when it is first used."""

from collections.abc import Callable
from typing import Any

from despina._base import ports
from despina._compile.kernel import CompiledKernel, resolve_target
from despina._compile.source import ASTSource


def connect() -> None:
    ports.explain = _explain
    ports.summarize = _summarize
    ports.current_do_bench = _current_do_bench


def _explain(kernel: CompiledKernel, arch: str | None) -> str:
    from despina._inspect.explain.explanation import explain

    return explain(kernel, arch)


def _summarize(source: ASTSource, target: Any) -> object:
    from despina._torch.summary import Summary

    return Summary(source, resolve_target(target))


def _current_do_bench() -> Callable[..., Any]:
    from despina.testing import do_bench

    return do_bench
