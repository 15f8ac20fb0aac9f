"""Writes an export's header and its C launcher."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from despina import _C
from despina._export import ctext
from despina._export.arguments import Kind
from despina._export.binaries import Binary
from despina._export.interface import Parameter
from despina._export.variant import Variant

_TYPES = {
    Kind.TENSOR: "despina_tensor ",
    Kind.DESCRIPTOR: "const despina_descriptor *",
    Kind.INTEGER: "int64_t ",
    Kind.BOOLEAN: "bool ",
    Kind.REAL: "double ",
}
_INCLUDES = ("math.h", "pthread.h", "stdarg.h", "stdio.h", "stdlib.h", "string.h")


class Plan(NamedTuple):
    """All that the files are written from."""

    name: str
    banner: str
    targets: list[str]
    parameters: list[Parameter]
    #: The names of the parameters whose tensors a variant may write.
    written: set[str]
    variants: list[Variant]
    #: For each variant, its binaries in the order in which they are tried.
    binaries: list[list[Binary]]


def header(plan: Plan) -> str:
    variants = "".join(
        ctext.comment(f"  {index}: {variant.summary()}", "     ", "///")
        for index, variant in enumerate(plan.variants)
    )
    # The names are in comments, where no macro or keyword of the including program can meet them.
    declared = [
        f"{_TYPES[each.kind]}/* {each.name}{', written' * (each.name in plan.written)} */"
        for each in plan.parameters
    ]
    wholes = ["const despina_tensor * /* wholes */", "size_t /* how many */"]
    place = ["int /* device */", "void * /* stream */"]
    return f"""{ctext.comment(plan.banner)}#pragma once

{ctext.part("types.h")}
#ifdef __cplusplus
extern "C" {{
#endif

/// Runs the first of these variants that fits, on {" or ".join(plan.targets)}:
///
{variants}///
/// `device` is DESPINA_CPU or a GPU's number. On a GPU the kernel is queued on `stream`, a
/// CUstream or cudaStream_t. Any number of threads may call it at once.
{_prototype(f"{plan.name}_launch", [*place, *declared])};

/// The same for views. The kernel may reach all of each of the `wholes` that a tensor starts in.
/// One whose dtype is DESPINA_NONE may itself be a part of something, or be mapped twice.
{_prototype(f"{plan.name}_launch_views", [*wholes, *place, *declared])};

/// Why this thread's latest launch was refused, or failed.
const char *{plan.name}_error(void);

#ifdef __cplusplus
}}
#endif
"""


def source(plan: Plan) -> str:
    everything = [binary for binaries in plan.binaries for binary in binaries]
    parts = ["binding.c", "dispatch.c", "overlap.c"]
    if any(binary.object is None for binary in everything):
        parts += ["driver.c", "card.c"]
    if any(binary.object is not None for binary in everything):
        parts += ["host.c"]
    sections = [
        _preamble(plan, everything),
        _C.launch_rules(),
        *map(ctext.part, parts),
        "// The variants.\n",
        *(_binder(plan, index) for index in range(len(plan.variants))),
        *(binary.definition for binary in everything),
        _entry_points(plan),
    ]
    return "\n".join(sections)


def _prototype(name: str, parameters: Sequence[str]) -> str:
    return f"despina_status {name}(\n    " + ",\n    ".join(parameters) + ")"


def _preamble(plan: Plan, binaries: Sequence[Binary]) -> str:
    includes = "".join(f"#include <{name}>\n" for name in _INCLUDES)
    # A bool is widened, so that it can be compared like any integer.
    types = _TYPES | {Kind.BOOLEAN: _TYPES[Kind.INTEGER]}
    fields = "".join(f"  {types[each.kind]}{each.field};\n" for each in plan.parameters)
    return f"""{ctext.comment(plan.banner)}
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "{plan.name}.h"

{includes}
// Few kernels need every helper below, and clang warns even of an inline one.
#pragma GCC diagnostic ignored "-Wunused-function"

#define EXPORT_NAME "{plan.name}"
#define TARGET_NAMES "{", ".join(plan.targets)}"

enum {{
  VARIANT_COUNT = {len(plan.variants)},
  MAX_PARAMETERS = {max(1, *(len(variant.statements()) for variant in plan.variants))},
  MAX_STEPS = {max(1, *(binary.steps for binary in binaries))},
  MAX_MAPS = {max(1, *(binary.maps for binary in binaries))}
}};

typedef struct {{
{fields}  char end;
}} arguments;
"""


def _binder(plan: Plan, index: int) -> str:
    variant = plan.variants[index]
    lines = ["(void)in;"]
    for condition, complaint in variant.checks({each.name: each.kind for each in plan.parameters}):
        lines += [f"if (!({condition}))", f"  return {ctext.string(complaint)};"]
    lines += [f"{statement};" for _, statement in variant.statements()]
    lines += [f"self->wanted_grid[{axis}] = {extent};" for axis, extent in enumerate(variant.grid)]
    body = "".join(f"  {line}\n" for line in (*lines, "return NULL;"))
    head = f"static const char *bind_{index}(const arguments *in, call *self)"
    return f"{ctext.comment(variant.summary())}{head} {{\n{body}}}\n"


def _entry_points(plan: Plan) -> str:
    lists = "".join(
        ctext.table("binary", f"binaries_{index}", (binary.row for binary in binaries))
        for index, binaries in enumerate(plan.binaries)
    )
    rows = (
        ctext.braces(f"bind_{index}", f"binaries_{index}", len(binaries))
        for index, binaries in enumerate(plan.binaries)
    )
    declared = [f"{_TYPES[each.kind]}{each.field}" for each in plan.parameters]
    declared = ["int device", "void *stream", *declared]
    wholes = ["const despina_tensor *wholes", "size_t whole_count"]
    passed = "".join(f", {each.field}" for each in plan.parameters)
    return f"""{lists}{ctext.table("variant", "variants", rows)}
{_prototype(f"{plan.name}_launch_views", [*wholes, *declared])} {{
  const arguments in = {ctext.braces(*(each.field for each in plan.parameters), 0)};
  return dispatch(variants, &in, device, stream, wholes, whole_count);
}}

{_prototype(f"{plan.name}_launch", declared)} {{
  return {plan.name}_launch_views(NULL, 0, device, stream{passed});
}}

const char *{plan.name}_error(void) {{ return message; }}
"""
