"""Account: all that is known of one compiled kernel, for the text and the page to show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from despina import _C
from despina._compile.kernel import CompiledKernel, start_compiling
from despina._compile.remarks import Remark
from despina._inspect.explain import ptx
from despina._inspect.explain.costs import shares_of_lines
from despina._inspect.explain.library_calls import library_calls
from despina._inspect.explain.notes import Note, notes_by_place
from despina._inspect.explain.report import Place, Report
from despina._inspect.explain.resources import Fact, card_resources, guards, host_resources
from despina._inspect.explain.sources import Excerpt, excerpts
from despina._inspect.words import counted

_MOST_RANKED, _LEAST_RANKED_SHARE = 5, 0.02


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
    #: Each line's estimated fraction of a GPU kernel's instructions, the greatest first.
    shares: dict[Place, float] = field(default_factory=dict)

    def costliest(self) -> list[tuple[Place, float, str]]:
        """The few lines that matter most, each with its share and its text."""
        texts = {place: text for excerpt in self.excerpts for place, text in excerpt.numbered()}
        ranked = [(place, share) for place, share in self.shares.items() if place in texts]
        worthy = [(place, share) for place, share in ranked if share >= _LEAST_RANKED_SHARE]
        return [(place, share, texts[place].strip()) for place, share in worthy[:_MOST_RANKED]]


def target_for_arch(arch: int) -> _C.Target:
    """Without an assembler it is the simulator's, which has the same PTX."""
    return _C.card_target(arch) if _C.ptxas(arch) else _C.simulator_target(arch)


def compiled_for(kernel: CompiledKernel, arch: int) -> CompiledKernel:
    """The same specialisation for another chip."""
    options = kernel._options._replace(arch=0)
    other = start_compiling(kernel.src, target_for_arch(arch), options, None)
    other._finish()
    return other


def account_of(kernel: CompiledKernel) -> Account:
    return _on_card(kernel) if kernel._target.chip else _on_cpu(kernel)


def _on_card(kernel: CompiledKernel) -> Account:
    stages, code = kernel._listings, kernel.asm["ptx"]
    report = Report.parse(stages["report"], parameter_names(kernel))
    listings = {
        "GPU IR": Listing(stages["gpu"], report.lines["gpu"]),
        "Staged IR": Listing(stages["staged"], report.lines["staged"]),
        "Tile IR": Listing(stages["tile"], report.lines["tile"]),
        "PTX": Listing(code, ptx.places_of_lines(code)),
    }
    places = [*(op.place for op in report.ops), *report.lines["tile"].values()]
    functions = excerpts(kernel.src.fn, [*places, *_places_of(kernel.remarks)])
    return Account(
        kernel.name,
        f"sm_{kernel._target.arch}" + ", general variant" * kernel._is_general,
        [*_specialisation(kernel), *_launching(kernel)],
        functions,
        notes_by_place(report, kernel.remarks, library_calls(functions)),
        list(card_resources(kernel, report)),
        listings,
        ptx.notable_instructions(code),
        report,
        shares_of_lines(code),
    )


def _places_of(remarks: Iterable[Remark]) -> list[Place]:
    return [Place(remark.file, remark.line) for remark in remarks]


def _on_cpu(kernel: CompiledKernel) -> Account:
    functions = excerpts(kernel.src.fn, _places_of(kernel.remarks))
    text, sources = kernel._native.tile_lines()
    listings = {"Tile IR": Listing(text, {line: Place(*each) for line, each in sources.items()})}
    if "asm" in kernel.asm:
        listings["Assembly"] = Listing(kernel.asm["asm"], {})
    return Account(
        kernel.name,
        "the CPU" + ", general variant" * kernel._is_general,
        [*_specialisation(kernel), *_launching(kernel)],
        functions,
        notes_by_place(None, kernel.remarks, library_calls(functions)),
        list(host_resources(kernel)),
        listings,
    )


def parameter_names(kernel: CompiledKernel) -> list[str]:
    """A descriptor makes several kernel parameters."""
    return [_name(kernel, leaf.path) for leaf in kernel._leaves for _ in leaf.divisors]


def _name(kernel: CompiledKernel, path: tuple[int, ...]) -> str:
    return kernel.src.fn.arg_names[path[0]] + "".join(f"[{index}]" for index in path[1:])


def _specialisation(kernel: CompiledKernel) -> Iterator[Fact]:
    leaves = {_name(kernel, leaf.path): leaf for leaf in kernel._leaves}
    if leaves:
        yield Fact("Arguments", ", ".join(f"{name}: {leaf.type}" for name, leaf in leaves.items()))
    if aligned := [name for name, leaf in leaves.items() if leaf.divisors[0] % 16 == 0]:
        yield Fact("16 divides", ", ".join(aligned))
    if constants := sorted(kernel.src.constants.items(), key=lambda item: item[0]):
        values = (f"{_name(kernel, path)}={_constant(value)}" for path, value in constants)
        yield Fact("Constants", ", ".join(values))


def _launching(kernel: CompiledKernel) -> Iterator[Fact]:
    if kernel._target.chip:
        options = kernel._options
        limit = f", maxnreg={options.maxnreg}" if options.maxnreg else ""
        yield Fact(
            "Options", f"num_warps={options.num_warps}, num_stages={options.num_stages}{limit}"
        )
        if resident := kernel.recipe["resident_programs"]:
            how = "on each SM, to run the grid's programs one after another"
            yield Fact("Persistent", counted(resident, "block"), how)
        if kernel.recipe["early_start"] == "always":
            yield Fact("Starts early", "while the kernel before it ends")
    if checks := "; ".join(guards(kernel, parameter_names(kernel))):
        yield Fact("Guards", checks)


def _constant(value: Any) -> str:
    value = getattr(value, "value", value)
    return repr(value) if isinstance(value, str) else str(getattr(value, "__name__", value))
