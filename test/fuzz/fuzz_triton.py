"""Compares Triton, on a card, with the reference evaluator. Only workers may call this."""

import dataclasses
import functools
import os
import time

from fuzz_check import Outcome, difference
from fuzz_launch import Arena, run
from fuzz_workers import announce

#: Outcomes that say nothing against Despina.
AGREES, REFUSES, FAULT = "Triton agrees", "Triton refuses", "Triton's fault"
PLAIN_OPTIONS = ({"num_warps": 1, "num_stages": 1}, {"num_warps": 4, "num_stages": 1})


@functools.cache
def compiler():
    import torch
    import triton
    from triton.language.extra import libdevice

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # where Triton fails, it prints all of its IR
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    return {"jit": triton.jit, "tl": triton.language, "libdevice": libdevice}


def compare(program):
    """Triton is at fault if it breaks down, or if only some launch options give another result."""
    arena = Arena(program)
    announce("reference")
    _, expected = run(program, "reference", arena)

    def problem_with(**options):
        launch = dataclasses.replace(program, options=program.options | options)
        _, image = run(launch, "cuda", arena, compiler=compiler())
        return difference(arena, image, expected, loose_zeros=True)

    announce("triton")
    started = time.perf_counter()
    try:
        problem = problem_with()
        kind = "disagreement" if problem else AGREES
        if problem and not all(problem_with(**options) for options in PLAIN_OPTIONS):
            kind, problem = FAULT, f"its result depends on num_warps or num_stages: {problem}"
    except Exception as error:
        while error.__cause__:
            error = error.__cause__
        kind = FAULT if isinstance(error, RuntimeError) else REFUSES
        problem = f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}"
    return Outcome(kind, "triton", problem or "", seconds={"triton": time.perf_counter() - started})
