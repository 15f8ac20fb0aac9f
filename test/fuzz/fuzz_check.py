"""Runs a generated kernel on the reference evaluator and on other back ends, and compares them."""

import dataclasses
import platform
import re
import time

import fuzz_coverage as coverage
import numpy as np
from fuzz_launch import Arena, run
from fuzz_workers import announce

import despina
from despina import _C

HARMLESS = ("passed", "too large", "slow code")
WRONG_RESULTS = ("mismatch", "disagreement")


@dataclasses.dataclass
class Outcome:
    kind: str = "passed"
    backend: str = ""
    detail: str = ""
    reached: set = dataclasses.field(default_factory=set)
    seconds: dict = dataclasses.field(default_factory=dict)

    @property
    def failed(self):
        return self.kind not in HARMLESS

    def signature(self):
        """What two failures with one cause are likely to share."""
        words = "" if self.kind in WRONG_RESULTS else self.summary().rpartition("error:")[2]
        return self.kind, self.backend.partition(":")[0], re.sub(r"\w*\d\w*", "", words)[:70]

    def summary(self):
        return self.detail.partition("\n")[0]


def backends_for(seed, device):
    """Most seeds go to the newest processor and to Hopper, which have the most fast paths."""
    if device == "cuda":
        return ("cuda:sm_80" if seed % 8 == 3 else "cuda",)
    older = {1: ":avx2", 3: ":baseline"} if platform.machine() == "x86_64" else {3: ":baseline"}
    chip = {1: 120, 3: 80, 5: 100, 7: 89}.get(seed % 8, 90)
    return "native" + older.get(seed % 5, ""), f"sim:sm_{chip}"


def difference(arena, actual, expected, loose_zeros):
    """Words for the first way in which two images of an arena differ, if they do."""
    if np.array_equal(actual, expected):
        return None
    actual = actual.copy()
    for buffer, name in arena.names.items():
        got, wanted = arena.view(actual, buffer), arena.view(expected, buffer)
        if len(wrong := buffer.differences(got, wanted, loose_zeros)):
            values = f"{buffer.show(got[wrong[0]])}, not {buffer.show(wanted[wrong[0]])}"
            return (
                f"{len(wrong)} of {buffer.size} elements of {name} differ; [{wrong[0]}] is {values}"
            )
        got[:] = wanted
    return None if np.array_equal(actual, expected) else "it wrote outside its tensors"


def check(program, backends, assemble=False):
    """With `assemble`, the simulator's PTX also goes to ptxas."""
    outcome, arena, source = Outcome(), Arena(program), program.source()
    for backend in ("reference", *backends):
        announce(backend)
        started = time.perf_counter()
        try:
            compiled, image = run(program, backend, arena, source)
            notes = assembler_notes(compiled) if assemble and backend.startswith("sim") else []
        except despina.OutOfResources as error:
            return dataclasses.replace(
                outcome, kind="too large", backend=backend, detail=str(error)
            )
        except Exception as error:
            return Outcome(type(error).__name__, backend, str(error))
        outcome.seconds[backend.partition(":")[0]] = time.perf_counter() - started
        outcome.reached |= coverage.reached(compiled, backend, source)
        if backend == "reference":
            expected = image
        elif problem := difference(arena, image, expected, program.loose_zeros):
            return Outcome("mismatch", backend, problem)
        elif notes:
            outcome.kind, outcome.backend, outcome.detail = "slow code", backend, notes[0]
    return outcome


def assembler_notes(compiled):
    ptx = compiled.asm["ptx"]
    _, log = _C.assemble(ptx, re.search(r"\.target (\w+)", ptx)[1])
    return re.findall(r"\(C75\d\d\).*", log)
