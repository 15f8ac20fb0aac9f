"""Which ops and fast paths a kernel reached."""

import re

#: Every op that the frontend makes.
OPS = {
    "tile": "assert assume atomic barrier broadcast compare_exchange convert dot dot_scaled "
    "gather hint histogram inline_asm iota item join library_call load multiply_high "
    "num_programs offset permute pointer_cast print program_id read reduce reshape scan slice "
    "splat split store write",
    "arith": "addf addi andi bitcast cmpf cmpi divf divsi divui extsi extui fptosi fptoui maximumf "
    "maxnumf maxsi maxui minimumf minnumf minsi minui mulf muli ori remf remsi remui select shli "
    "shrsi shrui sitofp subf subi trunci uitofp xori",
    "math": "absf absi ceil cos erf exp exp2 floor fma log log2 rsqrt sin sqrt",
    "scf": "for if while",
}
#: For each fast path, the identifier of the remark that says it was taken.
REMARKS = {
    "wgmma": "wgmma",
    "tcgen05": "tcgen05",
    "resident-accumulators": "resident",
    "issuing-warp": "two-accumulators",
    "scaled-dots": "block-scaled",
    "pipeline": "copy",
    "prefetch": "loaded-ahead",
    "pin-loads": "load-pinned",
    "tma": "tma",
    "consumer-tma": "consumer-tma",
    "producer-copies": "producer-copy",
    "persist": "persistent",
    "longest-first": "longest-first",
    "early-start": "starts-early",
    "tma-stores": "tma-store",
    "epilogue-vectors": "vector-ahead",
    "bulk-reductions": "bulk-reduction",
    "even-rounds": "even-rounds",
    "staged-scalars": "scalar-staged",
    "hoist-wgmma": "hoisted",
    "ping-pong": "alternating",
    "stagger": "staggered",
    "zero-steps": "zeros-skipped",
    "masked-edges": "edge-left-out",
    "windows": "window",
    "late-copies": "copies-last",
    "partial-vectors": "partial-vectors",
    "scout-exits": "exit-found-first",
    "unroll": "unrolled",
    "single-trip": "loads-shared",
    "ownership": "owned",
    "repeats": "read-once",
    "predicate-loads": "predicated",
    "early-loads": "issued-early",
    "warps": "warps-changed",
    "stages": "more-stages",
    "narrow-floats": "narrowed",
    "transpose-dots": "transposed",
    "comparisons": "decided",
    "shuffles": "shuffled",
    "combined-axes": "axis-kept-together",
    "split-dots": "split",
    "fences": "one-fence",
    "line-copies": "copied-by-lines",
    "whole-lines": "converted-to-lines",
    "fusion": "fused",
    "full-vectors": "contiguous",
    "direct-operands": "read-in-place",
    "streams": "prefetched",
    "page-locks": "locked-rows",
    "trimming": "trimmed",
    "jamming": "jammed",
}
#: Every switch of DESPINA_DISABLE.
FAST_PATHS = (
    *REMARKS,
    "mma",
    "producer",
    "async-wgmma",
    "raise",
    "guards",
    "row-sums",
    "pressure",
    "huge-pages",
)
HOST_PATHS = (
    "fusion",
    "full-vectors",
    "direct-operands",
    "streams",
    "page-locks",
    "trimming",
    "jamming",
)
OP_NAMES = [f"{dialect}.{name}" for dialect, names in OPS.items() for name in names.split()]
OP = re.compile(rf"\b(?:{'|'.join(OPS)})\.\w+")


def reached(compiled, backend, source):
    if backend == "reference":
        return set(OP.findall(compiled.asm["tile"]))
    if backend.startswith("native") and "tl.inline_asm" in source:  # the evaluator ran it
        return set()
    if compiled.general_launches:
        compiled = compiled.general
    lines, recipe = source.splitlines(), compiled.recipe
    taken = {
        path: [lines[each.line - 1] for each in compiled.remarks if each.id == name]
        for path, name in REMARKS.items()
    }
    taken["guards"] = recipe.get("non_negative") or recipe["disjoint"]
    if not backend.startswith("native"):
        # TMA reads through plain pointers only once they have been raised.
        taken["raise"] = any(re.search(r"tl\.load\(p\w+ \+", line) for line in taken["tma"])
        taken["producer"] = taken["tma"] or taken["producer-copies"]
        # The frontend makes it only for a chip that can use it.
        taken["tile.dot_scaled"] = "tile.dot_scaled" in compiled.asm["tile"]
        taken["mma"] = "mma.sync" in compiled.asm["ptx"]
        taken["async-wgmma"] = re.search(r"wgmma\.wait_group\S* [1-9]", compiled.asm["ptx"])
    return {path for path, evidence in taken.items() if evidence}


def report(counts):
    def listed(names):
        return ", ".join(f"{name} {counts[name]}" for name in names)

    paths = [path for path in FAST_PATHS if counts["native"] or path not in HOST_PATHS]
    never = [name for name in (*OP_NAMES, *paths) if not counts[name]]
    return (
        f"kernels with each op: {listed(OP_NAMES)}\n"
        f"kernels on each fast path: {listed(paths)}\n"
        f"never reached: {', '.join(never) or 'none'}"
    )
