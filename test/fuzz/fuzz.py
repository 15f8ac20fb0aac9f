"""Run generated kernels on a GPU back end, and compare them with the reference evaluator."""

import argparse
import collections
import multiprocessing
import multiprocessing.connection
import os
import sys
import tempfile

from fuzz_generator import generate
from fuzz_program import Outcome, check, shrink

PATIENCE_SECONDS = 90


def backend_for(seed, device):
    """Most seeds go to Hopper, which has the most fast paths."""
    if device == "cuda":
        return "cuda"
    return {3: "sim:sm_80", 7: "sim:sm_89"}.get(seed % 8, "sim:sm_90")


def work(seeds, args, results):
    for seed in seeds:
        assemble = bool(args.assemble) and seed % args.assemble == 0
        outcome = check(generate(seed), backend_for(seed, args.device), assemble)
        results.send(outcome)
        if outcome.failed and args.device == "cuda":
            return  # a fault spoils the process's CUDA context


class Worker:
    """Checks seeds in a child process, and starts another after a crash or a hang."""

    def __init__(self, context, seeds, args):
        self.context, self.seeds, self.args = context, collections.deque(seeds), args
        self.start()

    def start(self):
        self.results, sender = self.context.Pipe(duplex=False)
        self.process = self.context.Process(
            target=work, args=(self.seeds, self.args, sender), daemon=True
        )
        self.process.start()

    def take(self):
        try:
            outcome = self.results.recv() if self.results.poll() else Outcome("hang")
        except EOFError:
            outcome = Outcome("crash")
        seed = self.seeds.popleft()
        if outcome.kind in ("hang", "crash") or (outcome.failed and self.args.device == "cuda"):
            self.process.kill()
            if self.seeds:
                self.start()
        return seed, outcome


def outcomes(args):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    seeds = range(args.seed, args.seed + args.count)
    workers = [Worker(context, seeds[job :: args.jobs], args) for job in range(args.jobs)]
    while workers := [worker for worker in workers if worker.seeds]:
        pipes = [worker.results for worker in workers]
        ready = multiprocessing.connection.wait(pipes, PATIENCE_SECONDS) or pipes
        yield from (worker.take() for worker in workers if worker.results in ready)


def survey(args):
    kinds, reached, failures = collections.Counter(), collections.Counter(), 0
    for seed, outcome in outcomes(args):
        kinds[outcome.kind] += 1
        reached.update(outcome.reached)
        failures += outcome.failed
        if outcome.failed or outcome.detail:
            summary = outcome.detail.partition("\n")[0]
            print(f"seed {seed}: {outcome.kind}: {summary}", flush=True)
    print("kernels that use:", ", ".join(f"{op} {n}" for op, n in sorted(reached.items())))
    print(", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    return int(failures > 0)


def explain(args):
    program, backend = generate(args.seed), backend_for(args.seed, args.device)

    def outcome_of(candidate):
        return check(candidate, backend, bool(args.assemble))

    kind = outcome_of(program).kind
    if kind != "passed":
        program = shrink(program, lambda candidate: outcome_of(candidate).kind == kind)
    outcome = outcome_of(program)
    print(f"{program.describe()}\n{backend}: {outcome.kind}\n{outcome.detail}")
    return int(outcome.failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--assemble", type=int, default=0, metavar="N", help="give every Nth kernel to ptxas"
    )
    parser.add_argument("--shrink", action="store_true", help="reduce and print one seed's kernel")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="despina-fuzz-") as cache:
        os.environ.update(DESPINA_CACHE_DIR=cache, DESPINA_VERIFY="1", OMP_NUM_THREADS="1")
        return explain(args) if args.shrink else survey(args)


if __name__ == "__main__":
    sys.exit(main())
