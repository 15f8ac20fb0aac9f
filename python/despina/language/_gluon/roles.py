"""Warp roles, and barriers among warps and among blocks."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

from despina.language import _semantics
from despina.language._constexpr import static_ints
from despina.language._functions import primitive
from despina.language._gluon.bits import is_power_of_2
from despina.language._gluon.program import array, block_rank, build, current, segments
from despina.language._tensor import tensor

#: Each has one of the block's 16 named barriers, of which the block and its own warps have two.
_MOST_WORKERS = 14
_FEWEST_REGISTERS, _MOST_REGISTERS = 24, 256


@primitive
def num_warps() -> int:
    """The warps that run this code: the launch's `num_warps`, or a worker's own."""
    return current().warps


@primitive
def num_ctas() -> int:
    """The blocks of the cluster that runs each program."""
    return current().blocks


@primitive
def cluster_rank() -> tensor:
    """The number of this block in its cluster: the one scalar in which the blocks may differ."""
    return block_rank()


@primitive
def cluster_barrier(relaxed: bool = False) -> None:
    """Waits for every block of the cluster. A `relaxed` one orders no access to memory."""
    if current().blocks == 1:
        _semantics.barrier()
    else:
        build("gpu.cluster_barrier", attributes=["relaxed"] if relaxed else [])


@primitive
def barrier(cluster: bool = False) -> None:
    """Waits for all the threads of this role, or of the cluster, and orders their accesses."""
    if cluster:
        cluster_barrier()
    else:
        _semantics.barrier()


def _refuse_tile(value: Any) -> Any:
    if isinstance(value, tensor) and value.shape:
        raise TypeError(
            f"only the first function of warp_specialize can take a tile; a worker got {value}\n"
            "help: pass it through shared memory, or make it in the worker"
        )
    return value


def _run_worker(function: Any, arguments: Sequence[Any], warps: int) -> None:
    _semantics.map_leaves(tuple(arguments), _refuse_tile)
    program = current()
    own, program.warps = program.warps, warps
    _semantics.call(function, tuple(arguments), {})
    program.warps = own


@primitive
def warp_specialize(
    functions_and_args: Sequence[tuple[Any, Sequence[Any]]],
    worker_num_warps: Sequence[int],
    worker_num_regs: Sequence[int] | None = None,
) -> Any:
    """Runs several functions at once, each on warps of its own, and waits for them all.

    The first runs on the kernel's warps, and its result is returned. Each other is a worker, with
    extra warps and, if they are given, so many registers for each thread. The first gets the rest.
    """
    program = current()
    if program.is_forked:
        raise ValueError("warp_specialize cannot be inside another")
    if not functions_and_args or any(
        not isinstance(each, tuple) or len(each) != 2 or not isinstance(each[1], tuple)
        for each in functions_and_args
    ):
        raise TypeError(
            "warp_specialize needs a list of pairs, each a function and a tuple of its arguments"
        )
    (function, arguments), *workers = functions_and_args
    warps = static_ints(worker_num_warps, "a worker's warps")
    registers = static_ints(worker_num_regs or (), "a worker's registers")
    if (
        len(warps) != len(workers)
        or not all(map(is_power_of_2, warps))
        or len(warps) > _MOST_WORKERS
    ):
        raise ValueError(
            f"warp_specialize needs a power of two of warps for each of its {len(workers)} "
            f"workers, of which it may have {_MOST_WORKERS}, got {list(warps)}"
        )
    if registers and (
        len(registers) != len(workers)
        or not all(_FEWEST_REGISTERS <= each <= _MOST_REGISTERS for each in registers)
    ):
        raise ValueError(
            f"warp_specialize needs from {_FEWEST_REGISTERS} to {_MOST_REGISTERS} registers for "
            f"each of its {len(workers)} workers, got {list(registers)}"
        )
    if not workers:
        return _semantics.call(function, tuple(arguments), {})

    names = [getattr(each, "__name__", "worker") for each, _ in functions_and_args]
    attributes = [
        f"warps = {array(warps)}",
        f"roles = {json.dumps([name.encode('ascii', 'replace').decode() for name in names])}",
        segments(0, 0),
    ]
    attributes += [f"registers = {array([0, *registers])}"] if registers else []
    regions = [
        functools.partial(_run_worker, *pair, count)
        for pair, count in zip(workers, warps, strict=True)
    ]
    program.is_forked = True
    fork = build("gpu.fork", [], ["none"], attributes, regions)
    result = _semantics.call(function, tuple(arguments), {})
    program.is_forked = False
    build("gpu.rejoin", fork)
    return result
