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
}
#: Every switch of DESPINA_DISABLE.
FAST_PATHS = (*REMARKS, "async-wgmma", "raise", "guards")
OP_NAMES = [f"{dialect}.{name}" for dialect, names in OPS.items() for name in names.split()]
OP = re.compile(rf"\b(?:{'|'.join(OPS)})\.\w+")


def reached(compiled, backend, source):
    if backend == "reference":
        return set(OP.findall(compiled.asm["tile"]))
    if backend.startswith("native"):
        return set()
    if compiled.general_launches:
        compiled = compiled.general
    lines, recipe = source.splitlines(), compiled.recipe
    taken = {
        path: [lines[each.line - 1] for each in compiled.remarks if each.message.startswith(words)]
        for path, words in REMARKS.items()
    }
    # TMA reads through plain pointers only once they have been raised.
    taken["raise"] = any(re.search(r"tl\.load\(p\d+ \+", line) for line in taken["tma"])
    taken["async-wgmma"] = re.search(r"wgmma\.wait_group\S* [1-9]", compiled.asm["ptx"])
    taken["guards"] = recipe["non_negative"] or recipe["disjoint"]
    return {path for path, evidence in taken.items() if evidence}


def never_reached(counts):
    return [name for name in (*OP_NAMES, *FAST_PATHS) if not counts[name]]


def report(counts):
    def listed(names):
        return ", ".join(f"{name} {counts[name]}" for name in names)

    return (
        f"kernels with each op: {listed(OP_NAMES)}\n"
        f"kernels on each fast path: {listed(FAST_PATHS)}\n"
        f"never reached: {', '.join(never_reached(counts)) or 'none'}"
    )
