"""Makes mistakes in generated kernels. Each must be refused at its line, in the user's words.

A change that may leave the kernel valid need not be refused, but then a back end must compile it.
Nothing is run, since such a kernel may well store out of bounds or never end.
"""

import collections
import functools
import multiprocessing.connection
import os
import re
import sys
import warnings
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core

from fuzz_generator import generate
from fuzz_launch import DESPINA, PAGE, Tensor, defined, settings
from fuzz_mutations import Mutator
from fuzz_options import own_cache, parser_for
from fuzz_program import Descriptor
from fuzz_types import Buffer, size_of
from fuzz_workers import Death, Worker

import despina
from despina.tools.tensor_descriptor import TensorDescriptor

MUTANTS_PER_KERNEL = 8
BACKENDS = ("reference", "sim:sm_90", "native")
HARMLESS = ("refused", "accepted", "not Python")
#: What gives away that a message was not written for a kernel's author.
INTERNALS = re.compile(r"incompatible \w+ arguments|Unable to cast|C\+\+|pybind|despina\._C|std::")


class Verdict(NamedTuple):
    kind: str
    detail: str = ""


@functools.lru_cache(maxsize=1)
def valid_kernel(seed):
    return generate(seed)


def mutant_for(seed):
    program = valid_kernel(seed // MUTANTS_PER_KERNEL)
    return program, Mutator(program.source(), seed).mutate()


def stand_in(value):
    if isinstance(value, Descriptor):
        return TensorDescriptor(stand_in(value.buffer), *value[1:])
    if isinstance(value, Buffer):
        return Tensor(value, PAGE + value.misalignment * size_of(value.dtype), "cpu", DESPINA["tl"])
    return value


def failure_of(program, source, backend):
    """What compiling `source` with the program's arguments raises; None if nothing."""
    with settings(DESPINA_BACKEND=backend), defined(source, DESPINA) as kernel:
        arguments = map(stand_in, program.used_arguments().values())
        try:
            kernel.warmup(*arguments, grid=program.grid, **program.options)
        except despina.OutOfResources:
            return None
        except Exception as error:
            return error
    return None


def judge(program, mutant, backend):
    try:
        error = failure_of(program, mutant.source, backend)
    except SyntaxError:
        return Verdict("not Python")
    if error is None:
        is_missed = mutant.probe and failure_of(program, mutant.probe, "reference")
        return Verdict("not refused" if is_missed else "accepted")
    if not isinstance(error, despina.CompilationError):
        return Verdict(type(error).__name__, str(error))
    lines = [int(line) for line in re.findall(r"^<fuzz \S+>:(\d+):\d+: ", str(error), re.MULTILINE)]
    if not lines:
        return Verdict("no place", str(error))
    if mutant.probe and lines[-1] not in (mutant.line - 1, mutant.line):
        return Verdict("wrong place", str(error))
    is_obscure = INTERNALS.search(error.error_message)
    return Verdict("obscure" if is_obscure else "refused", error.error_message)


def check(job):
    seed, backends = job
    program, mutant = mutant_for(seed)
    return judge(program, mutant, backends[seed % len(backends)])


def verdicts(seeds, backends, jobs):
    """Each seed with its verdict. A worker takes neighbours, which share their valid kernel."""
    share = -(-len(seeds) // jobs)
    queues = {Worker(check): iter(seeds[job * share :][:share]) for job in range(jobs)}
    while True:
        for worker, queue in queues.items():
            if not worker.job and (seed := next(queue, None)) is not None:
                worker.send((seed, backends))
        if not (busy := [worker for worker in queues if worker.job]):
            break
        for worker in multiprocessing.connection.wait(busy):
            seed, result = worker.job[0], worker.receive()
            yield seed, Verdict(result.kind, result.detail) if isinstance(result, Death) else result
    for worker in queues:
        worker.stop()


def survey(args):
    kinds, messages = collections.Counter(), collections.Counter()
    for seed, verdict in verdicts(
        range(args.seed, args.seed + args.count), args.backend, args.jobs
    ):
        kinds[verdict.kind] += 1
        summary = verdict.detail.partition("\n")[0]
        if verdict.kind == "refused":
            messages[re.sub(r"'[^']*'|\w*\d\w*|\[[^]]*\]", "_", summary)[:60]] += 1
        if verdict.kind not in HARMLESS:
            mutant = mutant_for(seed)[1]
            print(f"seed {seed}: {verdict.kind}: {summary[:240]}")
            print(f"    {mutant.source.splitlines()[mutant.line - 1].strip()[:240]}", flush=True)
    if args.messages:
        print(*(f"{count:5} {text}" for text, count in sorted(messages.items())), sep="\n")
    totals = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    print(f"{args.count} mutants from seed {args.seed}: {totals}")
    return int(any(kind not in HARMLESS for kind in kinds))


def main():
    parser = parser_for(__doc__, runs_kernels=False)
    parser.set_defaults(backend=BACKENDS)
    parser.add_argument("--messages", action="store_true", help="list the kinds of message")
    args = parser.parse_args()
    with own_cache("64M"):
        warnings.simplefilter("ignore")
        if not args.show:
            return survey(args)
        mutant = mutant_for(args.seed)[1]
        print(f"{mutant.source}\n{mutant.kind} on line {mutant.line}")
        print(*check((args.seed, args.backend)), sep=": ")
        return 0


if __name__ == "__main__":
    sys.exit(main())
