"""What a GPU kernel takes of a processor, and what its launcher checks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from despina import _C
from despina._base.errors import PTXASError
from despina._compile.kernel import CompiledKernel
from despina._inspect.chips import WARP_SIZE, programs_allowed
from despina._inspect.explain.report import Report, byte_size
from despina._inspect.words import counted

_TENSOR_COLUMNS = 512


class Fact(NamedTuple):
    name: str
    value: str
    detail: str = ""
    is_worrying: bool = False


class Allocation(NamedTuple):
    """What the assembler gave each thread. All but `registers` are bytes."""

    registers: int
    local: int
    spill_stores: int
    spill_loads: int


def allocation_of(kernel: CompiledKernel) -> Allocation | None:
    """None without an assembler."""
    if kernel._binary["assembler"] == "driver":  # it keeps no log
        return Allocation(kernel.n_regs, 4 * kernel.n_spills, 0, 0)
    log = _assembler_log(kernel)
    # The functions that the kernel calls are listed too.
    entry = re.escape(kernel.recipe["entry"])
    own = re.split(rf"Function properties for '?{entry}'?:?\n", log, maxsplit=1)[-1]
    used = re.search(r"[Uu]sed (\d+) registers", own)
    if not used:
        return None

    def count(what: str) -> int:
        found = re.search(rf"(\d+) bytes {what}", own)
        return int(found[1]) if found else 0

    return Allocation(int(used[1]), *map(count, ("stack frame", "spill stores", "spill loads")))


def _assembler_log(kernel: CompiledKernel) -> str:
    try:
        return kernel.assembler_log
    except PTXASError:
        return ""


def card_resources(kernel: CompiledKernel, report: Report) -> Iterator[Fact]:
    recipe, chip = kernel.recipe, _C.chip_for(kernel._target.chip)
    allocation = allocation_of(kernel)
    yield _warps(kernel, report)
    yield from _registers(allocation, report)
    shared = recipe["shared_bytes"]
    limit = byte_size(chip.shared_bytes_per_program)
    yield Fact("Shared memory", byte_size(shared), f"of {limit}{_shared_uses(report)}")

    allowed = programs_allowed(chip, recipe["threads"], allocation and allocation.registers, shared)
    for op in report.named("gpu.tensor_reserve"):
        columns = op.attributes["columns"]
        yield Fact("Tensor memory", f"{columns} columns", f"of {_TENSOR_COLUMNS}")
        allowed["tensor memory"] = _TENSOR_COLUMNS // columns
    programs = min(allowed.values())
    limits = " and ".join(name for name, count in allowed.items() if count == programs)
    warps = f"{programs * recipe['threads'] // WARP_SIZE} of {chip.threads // WARP_SIZE} warps"
    value = ("" if allocation else "at most ") + counted(programs, "program")
    yield Fact("Occupancy", value, f"on each SM ({warps}), limited by {limits}")
    for warning in dict.fromkeys(re.findall(r"\((C75\d\d)\) (.*)", _assembler_log(kernel))):
        yield Fact("Assembler", warning[0], warning[1], is_worrying=True)


def _warps(kernel: CompiledKernel, report: Report) -> Fact:
    total, own = kernel.recipe["threads"] // WARP_SIZE, kernel._options.num_warps
    if total == own:
        return Fact("Warps", str(total), "in each program, all running the same code")
    if report.is_by_hand:
        return Fact("Warps", str(total), f"in each block: {own} of its own, and the workers'")
    copies = any(op.in_producer for op in report.named("gpu.async_copy"))
    producer = "copy tiles" if copies else "form the producer, one thread of which drives TMA"
    if any(op.in_producer for op in report.named("gpu.tensor_mma")):
        producer = "load the tiles and issue the products"
    return Fact(
        "Warps", str(total), f"in each program: {own} compute, and {total - own} {producer}"
    )


def _registers(allocation: Allocation | None, report: Report) -> Iterator[Fact]:
    if allocation is None:
        missing = "without an assembler, as are spills. `despina doctor` says how to get one"
        yield Fact("Registers", "unknown", missing)
        return
    detail = "for each thread"
    for op in report.named("gpu.partitions"):
        if op.details["registers"]:
            consumer, producer = op.details["registers"][:2]
            detail += f" at the start; then {consumer} to compute, and {producer} in the producer"
    yield Fact("Registers", str(allocation.registers), detail)
    if allocation.spill_stores or allocation.spill_loads:
        detail = (
            f"stored, and {byte_size(allocation.spill_loads)} loaded, by each thread's code. "
            "Smaller blocks or more warps would need fewer registers"
        )
        yield Fact("Spills", byte_size(allocation.spill_stores), detail, is_worrying=True)
    else:
        stack = f"{byte_size(allocation.local)} of local memory" if allocation.local else ""
        yield Fact(
            "Spills", "none seen" if stack else "none", stack and f"but a thread has {stack}"
        )


def _shared_uses(report: Report) -> str:
    rings = sum(op.details["shared_bytes"] for op in report.named("gpu.alloc") if op.results)
    return f"; the tiles that are staged there add up to {byte_size(rings)}" if rings else ""


def host_resources(kernel: CompiledKernel) -> Iterator[Fact]:
    processor = kernel._target.processor
    if not processor or not kernel._native.is_host_code:
        why = " It has inline PTX, which the native back end cannot run" if processor else ""
        yield Fact(
            "Back end", "reference", f"evaluates the IR op by op, and optimises nothing.{why}"
        )
        return
    yield Fact("Vectors", f"{processor['vector_bits']} bits", f"on {processor['name']}")
    yield Fact("Threads", str(_C.host_threads()), "at most, each running whole programs")
    scratch = byte_size(kernel.recipe["scratch_bytes"])
    yield Fact("Scratch", scratch, "for each thread, to hold the tiles that outlive a fused loop")


def guards(kernel: CompiledKernel, names: list[str]) -> Iterator[str]:
    """Each thing that the code takes on trust, and the launcher checks."""
    recipe = kernel.recipe if kernel._has_binary else {"disjoint": ()}
    pairs = [(names[first], names[second]) for first, second in recipe["disjoint"]]
    while pairs:  # most pairs share an output
        commonest = Counter(name for pair in pairs for name in pair[::-1]).most_common(1)[0][0]
        others = (f"`{a if b == commonest else b}`" for a, b in pairs if commonest in (a, b))
        yield f"`{commonest}` does not overlap {' or '.join(others)}"
        pairs = [pair for pair in pairs if commonest not in pair]
    if bounds := len(recipe.get("non_negative", ())):
        yield f"{counted(bounds, 'bound')} on indices, extents and strides"
    if maps := len(recipe.get("tensor_maps", ())):
        yield f"{counted(maps, 'tensor map')} can be made"
