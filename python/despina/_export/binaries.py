"""Compiles a variant for each target, and writes the tables that parts/card.c and host.c read."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._base.errors import CompilationError, OutOfResources, PTXASError
from despina._compile.kernel import CompiledKernel, resolve_target, start_compiling
from despina._compile.source import ASTSource
from despina._compile.verdicts import Use
from despina._device.tensors import HOST, default_device
from despina._export import ctext, symbolic
from despina._export.arguments import Kind
from despina._export.variant import Variant

_HOPPER = 90
#: The driver's numbers for the bytes of a tensor map's swizzle.
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_GUARDS = ("non_negative", "disjoint", "tensor_maps", "resident_programs")
#: A recipe that asks for anything else needs a change to the launcher.
_UNDERSTOOD = {
    *("entry", *_GUARDS),
    *("threads", "shared_bytes", "cluster_blocks", "guard_steps", "steps", "early_start"),
    *("scratch_bytes", "waits", "prints", "assertions"),
}
#: The features that a launcher tests. Processors that have them have the rest.
_TESTABLE = re.compile(r"(?<=\+)(?:ssse3|sse4\.[12]|popcnt|fma|bmi2?|avx\w*|lse|dotprod|bf16)\b")
#: Older compilers' `__builtin_cpu_supports` refuses these.
_OWN_TESTS = {
    "avxvnni": "has_avx_vnni()",
    "lse": "(getauxval(AT_HWCAP) >> 8 & 1)",
    "dotprod": "(getauxval(AT_HWCAP) >> 20 & 1)",
    "bf16": "(getauxval(AT_HWCAP2) >> 14 & 1)",
}


class Binary(NamedTuple):
    """The C that defines one binary, and its row in the variant's list."""

    definition: str
    row: str
    steps: int = 0
    maps: int = 0
    #: Host code, to be linked in.
    object: bytes | None = None


class Target(NamedTuple):
    name: str
    native: _C.Target

    @property
    def features(self) -> list[str]:
        processor = self.native.processor
        return _TESTABLE.findall(processor["features"]) if processor else []


class _Renamed(ASTSource):
    """Host code is linked into the user's program, where each symbol must be unique."""

    def __init__(self, source: ASTSource, symbol: str) -> None:
        super().__init__(source.fn, source.signature, source.constants, source.attrs)
        self._symbol = symbol

    def _compiled_name(self) -> str:
        return self._symbol


def parse_targets(targets: str | Sequence[str] | None) -> list[Target]:
    """The most demanding comes first, since a device takes the first binary that it can run."""
    if targets is None:
        device = default_device()
        targets = "cpu" if device == HOST else f"sm_{_C.target_for(device).chip}"
    names = [targets] if isinstance(targets, str) else list(targets)
    if not names:
        raise ValueError("an export needs at least one target")
    parsed = [_parse_target(name) for name in dict.fromkeys(names)]
    return sorted(parsed, key=lambda each: (each.native.arch, len(each.features)), reverse=True)


def _parse_target(name: str) -> Target:
    is_chip = isinstance(name, str) and name.startswith("sm_") and _C.parse_arch(name)
    if not is_chip and not re.fullmatch(r"cpu|native|(x86-64|armv)\S*", str(name)):
        raise ValueError(f'a target is such as "sm_90", "cpu" or "x86-64-v3", got {name!r}')
    return Target(name, resolve_target("native" if name == "cpu" else name))


def start(variant: Variant, target: Target, symbol: str, general: bool) -> list[CompiledKernel]:
    """The usual kernel. With `general`, also one with 64-bit offsets, for unknown sizes."""

    def begin(source: ASTSource, symbol: str) -> CompiledKernel:
        source = _Renamed(source, symbol) if target.native.processor else source
        # A launcher cannot run a self-test, so only a chip's own target counts on the one here.
        use = Use.RUNNING if target.name.endswith("a") else Use.PORTABLE
        return start_compiling(source, target.native, variant.options, None, use)

    kernels = [begin(variant.source, symbol)]
    has_tensors = any(each.kind is Kind.TENSOR for each in variant.arguments)
    if general and has_tensors and not variant.source._has_large_tensor():
        # If its offsets cannot be widened, the launcher refuses such tensors.
        with contextlib.suppress(CompilationError):
            kernels.append(begin(variant.source._widened(), f"{symbol}_wide"))
    return kernels


def finish(
    started: list[CompiledKernel], variant: Variant, target: Target, label: str, general: bool
) -> list[Binary]:
    """The usual binary, and if `general` is set, those to fall back on."""
    kernel, *wide = started
    kernel._finish()
    if target.native.processor and not kernel._native.is_host_code:
        raise ValueError(f"kernel '{kernel.src.name}' holds inline PTX, which no CPU can run")
    kernels = {label: kernel}
    if general and _has_guards(kernel):
        kernels[f"{label}_general"] = kernel.general
    for each in wide:
        with contextlib.suppress(OutOfResources):
            kernels[f"{label}_wide"] = each.general if _has_guards(each) else each
    for each in kernels.values():
        if unknown := each.recipe.keys() - _UNDERSTOOD:
            raise NotImplementedError(f"an exported launcher cannot provide {', '.join(unknown)}")
    if target.native.processor:
        return [_host_binary(each, variant, name, target) for name, each in kernels.items()]
    return [_card_binary(each, variant, name) for name, each in kernels.items()]


def _has_guards(kernel: CompiledKernel) -> bool:
    return any(kernel.recipe.get(guard) for guard in _GUARDS)


def _row(start: str, label: str, kernel: CompiledKernel, variant: Variant) -> str:
    has_tensors = any(each.kind is Kind.TENSOR for each in variant.arguments)
    return ctext.braces(start, f"&{label}", kernel.src._has_large_tensor() or not has_tensors)


def _portable_code(kernel: CompiledKernel) -> tuple[str, str, bytes]:
    """The target, the PTX and the cubin.

    After Hopper only inline PTX and the fast paths that have a self-test need a chip's own target,
    such as "sm_100a". Any other kernel gets the plain one, which later chips can run too.
    """
    target, ptx = kernel._binary["target"], kernel.asm["ptx"]
    if (arch := _C.parse_arch(target)) and arch > _HOPPER and not kernel.recipe["tensor_maps"]:
        plain = f"sm_{arch}"
        with contextlib.suppress(PTXASError):
            portable = ptx.replace(f".target {target}", f".target {plain}", 1)
            return plain, portable, _C.assemble(portable, plain)[0]
    return target, ptx, kernel.asm["cubin"]


def _card_binary(kernel: CompiledKernel, variant: Variant, label: str) -> Binary:
    recipe = kernel.recipe
    tables = {
        "step": _steps(recipe["steps"]),
        "step_number": [str(number) for number in recipe["non_negative"]],
        "map_recipe": [_map(each) for each in recipe["tensor_maps"]],
    }
    definitions, references = _define(tables, label)
    apart = _overlap_guard(kernel, variant, label)
    target, ptx, cubin = _portable_code(kernel)
    is_specific = not target[-1].isdigit()
    fields = ctext.braces(
        ctext.string(recipe["entry"]),
        f"{label}_cubin",
        f"{label}_ptx",
        kernel._target.chip if is_specific else _C.parse_arch(target),
        is_specific,
        *(
            recipe[name]
            for name in ("threads", "shared_bytes", "resident_programs", "cluster_blocks")
        ),
        "EARLY_" + recipe["early_start"].upper().replace(" ", "_"),
        variant.options.launch_cooperative_grid,
        variant.options.launch_pdl,
        apart.row,
        *references,
        "NULL",
    )
    code = ctext.blob(f"{label}_ptx", ptx) + ctext.blob(f"{label}_cubin", cubin)
    text = f"{code}{apart.definition}{definitions}static card_code {label} = {fields};\n"
    row = _row("start_on_card", label, kernel, variant)
    return Binary(text, row, max(apart.steps, len(tables["step"])), len(tables["map_recipe"]))


def _host_binary(kernel: CompiledKernel, variant: Variant, label: str, target: Target) -> Binary:
    recipe = kernel.recipe
    apart = _overlap_guard(kernel, variant, label)
    tables = {"assertion_text": [_assertion(each) for each in recipe["assertions"]]}
    definitions, references = _define(tables, label)
    tests = [_OWN_TESTS.get(name, f'__builtin_cpu_supports("{name}")') for name in target.features]
    supported = " &&\n         ".join(tests or ["true"])
    entry, scratch = recipe["entry"], recipe["scratch_bytes"]
    fields = ctext.braces(
        entry, f"{label}_is_supported", scratch, recipe["waits"], apart.row, *references, 0
    )
    text = (
        f'host_entry {entry} __asm__("{entry}");\n'
        f"static bool {label}_is_supported(void) {{\n  return {supported};\n}}\n"
        f"{apart.definition}{definitions}static host_code {label} = {fields};\n"
    )
    row = _row("start_on_host", label, kernel, variant)
    return Binary(text, row, apart.steps, object=kernel.asm["object"])


def _define(tables: Mapping[str, list[str]], label: str) -> tuple[str, list[object]]:
    """An array for each kind of row, and the pointers and counts that refer to them."""
    text = ""
    references: list[object] = []
    for kind, rows in tables.items():
        text += ctext.table(kind, f"{label}_{kind}s", rows) if rows else ""
        references += [f"{label}_{kind}s" if rows else "NULL", len(rows)]
    return text, references


def _steps(steps: Sequence[Sequence[int]]) -> list[str]:
    return [ctext.braces(*fields, symbolic.literal(number)) for *fields, number in steps]


def _overlap_guard(kernel: CompiledKernel, variant: Variant, label: str) -> Binary:
    """The tables that parts/overlap.c reads, with their `overlap_guard` as the row."""
    names = [argument.name for argument, _ in variant.statements()]
    pairs = kernel.recipe["disjoint"]
    steps, distances = kernel._native.reach() if pairs else ([], [])

    def row(first: int, second: int) -> str:
        complaint = f"a launch guard fails: '{names[first]}' and '{names[second]}' may overlap"
        sides = (
            [number, *(-1 if step is None else step for step in distances[number])]
            for number in (first, second)
        )
        return ctext.braces(*sides, ctext.string(complaint))

    tables = {"step": _steps(steps), "disjoint_pair": [row(*pair) for pair in pairs]}
    definitions, references = _define(tables, f"{label}_reach")
    return Binary(definitions, ctext.braces(*references), len(steps))


def _map(recipe: dict[str, Any]) -> str:
    return ctext.braces(
        *(recipe[name] for name in ("data_type", "promotion", "fill")),
        _SWIZZLES[recipe["swizzle_bytes"]],
        len(recipe["box"]),
        *(recipe[name] for name in ("base", "extents", "byte_strides", "box")),
    )


def _assertion(assertion: dict[str, Any]) -> str:
    place = "".join(f"{file}:{line}: " for file, line, _ in assertion["stack"][:1])
    return ctext.string(f"{place}{assertion['failure']}: {assertion['message']}")
