"""Account: all that is known of one compiled kernel, for the text and the page to show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from despina import _C
from despina._inspect.explain import ptx
from despina._inspect.explain.notes import Note, notes_by_place
from despina._inspect.explain.report import Place, Report
from despina._inspect.explain.resources import Fact, guards, resources
from despina._inspect.explain.sources import Excerpt, excerpts
from despina._inspect.watching import counted
from despina.compiler._kernel import CompiledKernel
from despina.compiler.compiler import _start_compiling


class Listing(NamedTuple):
    text: str
    #: For each line, counted from 1, that came from the source.
    places: dict[int, Place]


@dataclass
class Account:
    name: str
    target: str
    #: What it was compiled for, and how it was launched.
    circumstances: list[Fact]
    excerpts: list[Excerpt]
    notes: dict[Place, list[Note]]
    resources: list[Fact]
    listings: dict[str, Listing]
    instructions: dict[Place, Counter[str]] = field(default_factory=dict)
    #: Only a GPU kernel has one.
    report: Report | None = None


def target_for_arch(arch: int) -> _C.Target:
    """Without an assembler it is the simulator's, which has the same PTX."""
    tools = _C.toolchain()
    can_assemble = tools["ptxas"] or tools["nvjitlink"]
    return _C.card_target(arch) if can_assemble else _C.simulator_target(arch)


def compiled_for(kernel: CompiledKernel, arch: int) -> CompiledKernel:
    """The same specialisation for another chip."""
    options = kernel._options._replace(arch=0)
    other = _start_compiling(kernel.src, target_for_arch(arch), options, None)
    other._finish()
    return other


def account_of(kernel: CompiledKernel) -> Account:
    return _on_card(kernel) if kernel._target.chip else _on_cpu(kernel)


def _on_card(kernel: CompiledKernel) -> Account:
    stages, code = kernel._listings, kernel.asm["ptx"]
    report = Report.parse(stages["report"])
    listings = {
        "GPU IR": Listing(stages["gpu"], report.lines["gpu"]),
        "Tile IR": Listing(stages["tile"], report.lines["tile"]),
        "PTX": Listing(code, ptx.places_of_lines(code)),
    }
    notes = notes_by_place(report, kernel.remarks)
    circumstances = list(_specialisation(kernel))
    if resident := kernel.recipe["resident_programs"]:
        how = "on each processor, which run the grid's programs one after another"
        circumstances.append(Fact("Persistent", counted(resident, "block"), how))
    if checks := "; ".join(guards(kernel, report)):
        circumstances.append(Fact("Guards", checks))
    variant = ", general variant" if kernel._is_general else ""
    return Account(
        kernel.name,
        f"sm_{kernel._target.arch}{variant}",
        circumstances,
        excerpts(kernel.src.fn, [*notes, *report.lines["tile"].values()]),
        notes,
        list(resources(kernel, report)),
        listings,
        ptx.notable_instructions(code),
        report,
    )


def _on_cpu(kernel: CompiledKernel) -> Account:
    notes = notes_by_place(None, kernel.remarks)
    how = "runs the tile IR as it stands, op by op. Nothing is optimised"
    return Account(
        kernel.name,
        f"the CPU ({kernel._target.name})",
        list(_specialisation(kernel)),
        excerpts(kernel.src.fn, notes),
        notes,
        [Fact("Back end", kernel._target.name, how)],
        {"Tile IR": Listing(kernel.asm["tile"], {})},
    )


def _specialisation(kernel: CompiledKernel) -> Iterator[Fact]:
    source, names = kernel.src, kernel.src.fn.arg_names

    def named(path: tuple[int, ...]) -> str:
        return names[path[0]] + "".join(f"[{index}]" for index in path[1:])

    leaves = kernel._leaves
    if leaves:
        yield Fact("Arguments", ", ".join(f"{named(leaf.path)}: {leaf.type}" for leaf in leaves))
    aligned = [named(leaf.path) for leaf in leaves if leaf.divisors[0] % 16 == 0]
    if aligned:
        yield Fact("16 divides", ", ".join(aligned))
    if constants := sorted(source.constants.items(), key=lambda item: item[0]):
        values = (f"{named(path)}={_constant(value)}" for path, value in constants)
        yield Fact("Constants", ", ".join(values))
    if kernel._target.chip:
        options = kernel._options
        limit = f", maxnreg={options.maxnreg}" if options.maxnreg else ""
        text = f"num_warps={options.num_warps}, num_stages={options.num_stages}{limit}"
        yield Fact("Options", text)


def _constant(value: Any) -> str:
    value = getattr(value, "value", value)
    return repr(value) if isinstance(value, str) else str(getattr(value, "__name__", value))
