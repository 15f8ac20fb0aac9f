"""Compiles a variant for each target, and writes the tables that parts/card.c and host.c read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._export import ctext, symbolic
from despina._export.variant import Variant
from despina.compiler._kernel import CompiledKernel
from despina.compiler.compiler import _start_compiling
from despina.runtime import _tensors

#: In the order of LaunchStep::Op.
_STEPS = (
    *("CONSTANT", "PARAMETER", "NUM_PROGRAMS", "BETWEEN", "ADD", "SUBTRACT", "MULTIPLY"),
    *("DIVIDE", "REMAINDER", "MIN", "MAX"),
)
#: The driver's numbers for the bytes of a tensor map's element, and of its swizzle.
_ELEMENT_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_GUARDS = ("non_negative", "disjoint", "tensor_maps", "resident_programs")
_RECIPE = {"entry", "threads", "shared_bytes", "guard_steps", "steps", *_GUARDS}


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


def parse_targets(targets: str | Sequence[str] | None) -> list[Target]:
    """The newest chip comes first, since a card takes the first binary that it can run."""
    if targets is None:
        device = _tensors.default_device()
        targets = "cpu" if device == _tensors.HOST else f"sm_{_C.target_for(device).chip}"
    names = [targets] if isinstance(targets, str) else list(targets)
    if not names:
        raise ValueError("an export needs at least one target")
    parsed = [_parse_target(name) for name in dict.fromkeys(names)]
    return sorted(parsed, key=lambda target: -target.native.arch)


def _parse_target(name: str) -> Target:
    if isinstance(name, str) and (match := re.fullmatch(r"sm_(\d+)a?", name)):
        return Target(name, _C.card_target(int(match[1])))
    raise ValueError(f'a target is such as "cpu" or "sm_90", got {name!r}')


def start(variant: Variant, target: Target) -> CompiledKernel:
    return _start_compiling(variant.source, target.native, variant.options, None)


def finish(kernel: CompiledKernel, variant: Variant, label: str, general: bool) -> list[Binary]:
    """The usual binary, and if it has guards and `general` is set, the one to fall back on."""
    kernel._finish()
    found = [_card_binary(kernel, variant, label)]
    if general and any(kernel.recipe[guard] for guard in _GUARDS):
        found.append(_card_binary(kernel.general, variant, f"{label}_general"))
    return found


def _card_binary(kernel: CompiledKernel, variant: Variant, label: str) -> Binary:
    recipe, compiled = kernel.recipe, kernel._binary
    if unknown := recipe.keys() - _RECIPE:
        raise NotImplementedError(f"an exported launcher cannot provide {', '.join(unknown)}")
    names = [argument.name for argument, _ in variant.statements()]
    tables = {
        "step": [_step(recipe, index) for index in range(len(recipe["steps"]))],
        "disjoint_pair": [_pair(first, second, names) for first, second in recipe["disjoint"]],
        "map_recipe": [_map(each) for each in recipe["tensor_maps"]],
    }
    text = ctext.blob(f"{label}_ptx", compiled["ptx"])
    if compiled["cubin"]:
        text += ctext.blob(f"{label}_cubin", compiled["cubin"])
    chip = compiled["target"].removeprefix("sm_")
    fields = [
        ctext.string(recipe["entry"]),
        f"{label}_cubin" if compiled["cubin"] else "NULL",
        f"{label}_ptx",
        chip.removesuffix("a"),
        chip.endswith("a"),
        *(recipe[name] for name in ("threads", "shared_bytes", "resident_programs")),
        variant.options.launch_cooperative_grid,
    ]
    for kind, rows in tables.items():
        text += ctext.table(kind, f"{label}_{kind}s", rows) if rows else ""
        fields += [f"{label}_{kind}s" if rows else "NULL", len(rows)]
    text += f"static card_code {label} = {ctext.braces(*fields, ['NULL'])};\n"
    row = ctext.braces("start_on_card", f"&{label}")
    return Binary(text, row, len(tables["step"]), len(tables["map_recipe"]))


def _step(recipe: dict[str, Any], index: int) -> str:
    op, bits, lhs, rhs, immediate = recipe["steps"][index]
    is_guard = index in recipe["non_negative"]
    return ctext.braces(f"STEP_{_STEPS[op]}", bits, lhs, rhs, symbolic.literal(immediate), is_guard)


def _pair(first: int, second: int, names: Sequence[str]) -> str:
    complaint = f"a launch guard fails: '{names[first]}' and '{names[second]}' may overlap"
    return ctext.braces(first, second, ctext.string(complaint))


def _map(recipe: dict[str, Any]) -> str:
    return ctext.braces(
        _ELEMENT_TYPES[recipe["element_bytes"]],
        _SWIZZLES[recipe["swizzle_bytes"]],
        len(recipe["box"]),
        *(recipe[name] for name in ("base", "extents", "byte_strides", "box")),
    )
