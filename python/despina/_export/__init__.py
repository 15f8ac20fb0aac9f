"""Ahead-of-time export: a kernel as a C launcher and a PyTorch operator that need no Despina.

`variant` works out what each specialisation assumes, and `binaries` compiles it. `launcher` and
`torch_operator` write the sources, around copies of the files in parts/.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from despina._base.messages import at_caller, quote
from despina._base.version import __version__
from despina._export import binaries, ctext, interface, launcher, torch_operator
from despina._export.folder import FORMAT, Export, write
from despina._export.variant import Rule, Variant
from despina._launch.function import KernelInterface, innermost
from despina._torch.effects import Effects

__all__ = ["Export", "export"]

_GRID_PARAMETERS = ("grid_x", "grid_y", "grid_z")


def export(
    kernel: KernelInterface[Any],
    folder: str | os.PathLike[str],
    variants: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    grid: Rule = None,
    target: str | Sequence[str] | None = None,
    name: str | None = None,
    namespace: str = "exported",
    extra: Sequence[str] = (),
    general: bool = True,
) -> Export:
    """Writes `kernel` to `folder` as the C function `NAME_launch` and `torch.ops.NAMESPACE.NAME`.

    Each of `variants` holds what a launch would pass by keyword. A parameter that is no constexpr
    takes an example, which is specialised as at a launch, or a type such as "*fp16:16" or "i32".
    The key "when" may add a condition on the integers. A call runs the first variant that fits.

    `grid` is as at a launch, or text such as "cdiv(n, BLOCK)". Without it, the caller passes three
    extents. `target` is such as "sm_90", "cpu" or "x86-64-v3", or a list. `extra` names further
    integers for the caller to pass: new ones for the grid and conditions, or constexprs that select
    a variant. `general` includes code to fall back on when a launch guard fails.
    """
    if not isinstance(kernel, KernelInterface):
        raise TypeError(at_caller(f"export() takes one of Despina's kernels, got {quote(kernel)}"))
    name = name or innermost(kernel).__name__
    extra = [extra] if isinstance(extra, str) else list(extra)
    if grid is None:
        grid, extra = ", ".join(_GRID_PARAMETERS), [*extra, *_GRID_PARAMETERS]
    try:
        for word in (name, namespace, *extra):
            if not re.fullmatch(r"(?!_$)[A-Za-z_]\w*", word, re.ASCII):
                advice = ". Pass another as `name`" if word == name else ""
                raise ValueError(f"a name must be an identifier of C, got {word!r}{advice}")
        targets = binaries.parse_targets(target)
        resolved = _resolve(kernel, variants, grid, extra)
        parameters = interface.parameters_of(resolved, extra)
        interface.require_reachable(resolved, parameters)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(at_caller(f"cannot export '{name}': {error}")) from error

    plan = _compile(name, resolved, parameters, targets, general)
    facts = {
        "namespace": namespace,
        "schema": torch_operator.schema(plan),
        "targets": plan.targets,
        "variants": [variant.summary() for variant in resolved],
    }
    return write(Path(folder), name, _files(plan, namespace), facts)


def _resolve(kernel: Any, variants: Any, grid: Rule, extra: Sequence[str]) -> list[Variant]:
    given = [variants] if isinstance(variants, Mapping) else list(variants)
    if not given or not all(isinstance(each, Mapping) for each in given):
        raise TypeError(f"`variants` must be one or more dictionaries, got {quote(variants)}")
    resolved = []
    for index, each in enumerate(given):
        try:
            resolved.append(Variant(kernel, each, grid, extra))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"variant {index}: {str(error).removeprefix(at_caller(''))}") from error
    return resolved


def _compile(
    name: str,
    variants: list[Variant],
    parameters: list[interface.Parameter],
    targets: list[binaries.Target],
    general: bool,
) -> launcher.Plan:
    started = {
        (index, number): binaries.start(variant, target, f"{name}_{index}_{number}", general)
        for index, variant in enumerate(variants)
        for number, target in enumerate(targets)
    }
    finished: list[list[binaries.Binary]] = [[] for _ in variants]
    written = set()
    for (index, number), kernels in started.items():
        label = f"code_{index}_{number}"
        finished[index] += binaries.finish(
            kernels, variants[index], targets[number], label, general
        )
        written |= Effects.of(kernels[0]._leaves, kernels[0]._native.effects).written
    return launcher.Plan(
        name=name,
        banner=f"Kernel '{name}', exported by Despina {__version__} in format {FORMAT}.",
        targets=[target.name for target in targets],
        parameters=parameters,
        written={each.name for each in parameters if each.path in written},
        variants=variants,
        binaries=finished,
    )


def _files(plan: launcher.Plan, namespace: str) -> dict[str, bytes]:
    texts = {
        ".h": launcher.header(plan),
        ".c": launcher.source(plan),
        "_operator.cpp": torch_operator.source(plan, namespace),
        "_operator.py": ctext.part("loader.py"),
    }
    files = {plan.name + ending: text.encode() for ending, text in texts.items()}
    objects = [each.object for found in plan.binaries for each in found if each.object]
    return files | {f"{plan.name}.{index}.o": code for index, code in enumerate(objects)}
