"""A generated kernel with its arguments, and how to run it and compare results."""

import dataclasses
import linecache
import os
import re
from unittest import mock

import torch

import despina
import despina.language as tl
from despina import _C

TORCH_TYPES = {
    "float8e4nv": torch.float8_e4m3fn,
    "float8e5": torch.float8_e5m2,
    **{
        name: getattr(torch, name)
        for name in ("float16", "bfloat16", "float32", "float64", "int8", "int32", "int64")
    },
}
# Instructions that show which paths a kernel took.
LANDMARKS = (
    *("wgmma.mma_async", "mma.sync", "ldmatrix", "stmatrix", "cp.async.commit_group"),
    *("cp.async.bulk.tensor", "setmaxnreg", "bar.arrive", "redux.sync", "red.relaxed", "pmevent"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class Buffer:
    """Whole numbers from `low` to `high`. Parameters that share a buffer alias."""

    dtype: str
    size: int
    low: int
    high: int
    misalignment: int = 0

    def fill(self, seed, device):
        generator = torch.Generator().manual_seed(seed)
        size = (self.misalignment + self.size,)
        values = torch.randint(self.low, self.high + 1, size, generator=generator)
        return values.to(TORCH_TYPES[self.dtype]).to(device)[self.misalignment :]


@dataclasses.dataclass(frozen=True)
class Program:
    lines: tuple
    arguments: dict  # from a name to an integer or a Buffer
    programs: int
    options: dict
    disabled: tuple
    stand_ins: dict  # from a variable to a constant of its shape and type

    def used_arguments(self):
        words = set(re.findall(r"\w+", " ".join(self.lines)))
        return {name: value for name, value in self.arguments.items() if name in words}

    def source(self):
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"@despina.jit\ndef kernel({', '.join(self.used_arguments())}):\n{body}"

    def describe(self):
        arguments = "".join(
            f"# {name} = {value}\n" for name, value in self.used_arguments().items()
        )
        launch = f"# grid ({self.programs},), {self.options}, disabled {list(self.disabled)}\n"
        return launch + arguments + self.source()

    def run(self, backend):
        """Give the compiled kernel, and what each buffer holds afterwards."""
        source = self.source()
        file = f"<fuzz {hash(source):x}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        scope = {"despina": despina, "tl": tl}
        exec(compile(source, file, "exec"), scope)

        device = "cuda" if backend == "cuda" else "cpu"
        arguments = self.used_arguments()
        tensors = {
            value: value.fill(seed, device)
            for seed, (name, value) in enumerate(self.arguments.items())
            if name in arguments and isinstance(value, Buffer)
        }
        settings = {
            "DESPINA_BACKEND": "" if backend == "cuda" else backend,
            "DESPINA_DISABLE": ",".join(self.disabled),
        }
        with mock.patch.dict(os.environ, settings):
            values = [tensors.get(value, value) for value in arguments.values()]
            compiled = scope["kernel"][(self.programs,)](*values, **self.options)
        return compiled, {
            name: tensors[value].cpu().double()
            for name, value in arguments.items()
            if value in tensors
        }


@dataclasses.dataclass
class Outcome:
    """`kind` is "passed", "too large", "slow code", or a kind of failure."""

    kind: str
    detail: str = ""
    reached: frozenset = frozenset()

    @property
    def failed(self):
        return self.kind not in ("passed", "too large", "slow code")


def check(program, backend, assemble=False):
    """Compare a back end with the reference evaluator. Every sum is exact, so they must agree."""
    try:
        _, expected = program.run("reference")
    except Exception as error:
        return Outcome("invalid kernel", str(error))
    try:
        compiled, actual = program.run(backend)
        log = _C.assemble(compiled.asm["ptx"], target_of(compiled))[1] if assemble else ""
    except despina.OutOfResources:
        return Outcome("too large")
    except Exception as error:
        return Outcome(type(error).__name__, str(error))

    for name, values in actual.items():
        wrong = (values != expected[name]).nonzero().flatten().tolist()
        if wrong:
            first = f"[{wrong[0]}] is {values[wrong[0]]}, not {expected[name][wrong[0]]}"
            return Outcome("mismatch", f"{len(wrong)} elements of {name} differ; {first}")
    reached = frozenset(name for name in LANDMARKS if name in compiled.asm["ptx"])
    notes = re.findall(r"\(C75\d\d\).*", log)
    return Outcome("slow code" if notes else "passed", notes[0] if notes else "", reached)


def target_of(compiled):
    return re.search(r"\.target (\w+)", compiled.asm["ptx"])[1]


def shrink(program, still_fails):
    """Drop blocks and statements, or make tiles constant, for as long as the failure stays."""

    def depth(line):
        return len(line) - len(line.lstrip())

    def attempts(lines, first):
        end = first + 1
        while end < len(lines) and depth(lines[end]) > depth(lines[first]):
            end += 1
        if lines[first].lstrip().startswith("turn"):  # a while loop would never end
            return
        yield lines[:first] + lines[end:]
        name = lines[first].split()[0]
        simple = f"{name} = {program.stand_ins[name]}" if name in program.stand_ins else "pass"
        if lines[first].strip() != simple:
            yield (*lines[:first], " " * depth(lines[first]) + simple, *lines[end:])

    length = None
    while length != len(program.lines):
        length = len(program.lines)
        for first in reversed(range(length)):
            candidates = (
                dataclasses.replace(program, lines=lines)
                for lines in attempts(program.lines, first)
            )
            program = next(filter(still_fails, candidates), program)
    return program
