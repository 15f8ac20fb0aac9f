"""Paths into nested tuples, which PyTorch and Helion use to describe a kernel's arguments."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any


def find_paths_if(tree: Any, accepts: Callable[[Any, Any], bool]) -> list[tuple[int, ...]]:
    """The path of each leaf for which `accepts(path, leaf)` holds."""

    def below(path: tuple[int, ...], node: Any) -> Iterator[tuple[int, ...]]:
        if isinstance(node, list | tuple):
            for index, child in enumerate(node):
                yield from below((*path, index), child)
        elif accepts(path, node):
            yield path

    return list(below((), tree))


def get_iterable_path(tree: Any, path: Sequence[int]) -> Any:
    for index in path:
        tree = tree[index]
    return tree
