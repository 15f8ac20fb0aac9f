"""Which ops and fast paths a kernel reached."""

import re

#: Every op that the frontend makes.
OPS = {
    "tile": "assert assume atomic barrier broadcast compare_exchange convert dot gather hint "
    "histogram inline_asm iota item join library_call load multiply_high num_programs offset "
    "permute pointer_cast print program_id read reduce reshape scan slice splat split store write",
    "arith": "addf addi andi bitcast cmpf cmpi divf divsi divui extsi extui fptosi fptoui maximumf "
    "maxnumf maxsi maxui minimumf minnumf minsi minui mulf muli ori remf remsi remui select shli "
    "shrsi shrui sitofp subf subi trunci uitofp xori",
    "math": "absf absi ceil cos erf exp exp2 floor fma log log2 rsqrt sin sqrt",
    "scf": "for if while",
}
#: How a remark begins when its fast path was taken.
REMARKS = {
    "wgmma": "uses wgmma",
    "mma": "uses mma.sync",
    "pipeline": "copied by cp.async",
    "prefetch": "loaded one iteration ahead",
    "pin-loads": "issued before",
    "tma": "loaded by a producer",
    "producer-copies": "copied by a producer",
    "persist": "made persistent",
    "hoist-wgmma": "started together",
    "ping-pong": "two warpgroups",
    "partial-vectors": "uses whole vectors",
    "scout-exits": "the exit is found first",
    "unroll": "unrolled",
    "single-trip": "when one trip covers",
    "ownership": "needs no barrier",
    "repeats": "reads each address once",
    "predicate-loads": "its condition has become a mask",
    "early-loads": "issued before",
    "warps": "runs on",
    "stages": "has",
    "fusion": "fused",
    "full-vectors": "contiguous vectors",
    "direct-operands": "the dot reads full tiles",
    "streams": "the next tile is prefetched",
    "page-locks": "updates whole rows",
}
#: Every switch of DESPINA_DISABLE.
FAST_PATHS = (
    *REMARKS,
    "async-wgmma",
    "raise",
    "guards",
    "narrow-floats",
    "transpose-dots",
    "comparisons",
    "shuffles",
    "combined-axes",
    "split-dots",
)
HOST_PATHS = ("fusion", "full-vectors", "direct-operands", "streams", "page-locks")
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
        path: [lines[each.line - 1] for each in compiled.remarks if each.message.startswith(words)]
        for path, words in REMARKS.items()
    }
    taken["guards"] = recipe.get("non_negative") or recipe["disjoint"]
    if not backend.startswith("native"):
        # TMA reads through plain pointers only once they have been raised.
        taken["raise"] = any(re.search(r"tl\.load\(p\w+ \+", line) for line in taken["tma"])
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
