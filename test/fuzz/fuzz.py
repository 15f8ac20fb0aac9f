"""Runs generated kernels on Despina's back ends, and compares them with the reference evaluator."""

import collections
import multiprocessing.connection
import os
import sys
import time
import warnings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core

import fuzz_coverage as coverage
import fuzz_triton as triton
from fuzz_check import WRONG_RESULTS, Outcome, backends_for, check
from fuzz_generator import generate
from fuzz_options import own_cache, parser_for
from fuzz_shrink import shrink
from fuzz_workers import Death, Worker

PROGRESS_SECONDS = 30
SHRINKING_SECONDS = 60
DETAIL_LINES = 8
#: LLVM's memory is not all given back, so a worker is replaced after this many kernels.
KERNELS_PER_WORKER = 1000


class Checker(Worker):
    """A worker that takes (program, back ends, whether to assemble), and gives an Outcome."""

    def __init__(self):
        super().__init__(self.perform)
        self.served = 0

    @staticmethod
    def perform(job):
        program, backends, assemble = job
        if backends == ("triton",):
            return triton.compare(program)
        return check(program, backends, assemble)

    def receive(self):
        outcome = super().receive()
        if isinstance(outcome, Death):
            kind = triton.FAULT if outcome.stage == "triton" else outcome.kind
            outcome = Outcome(kind, outcome.stage, outcome.detail)
        self.served += 1
        # A fault on the card spoils the process's CUDA context.
        is_spoilt = outcome.kind == "DriverError" or "CUDA" in outcome.detail
        if self.served % KERNELS_PER_WORKER == 0 or is_spoilt:
            self.stop()
        return outcome


def is_failure(outcome):
    return outcome.failed and outcome.kind not in (triton.AGREES, triton.REFUSES, triton.FAULT)


class Campaign:
    def __init__(self, args):
        self.args, self.started = args, time.monotonic()
        self.seeds = collections.deque(range(args.seed, args.seed + args.count))
        self.for_triton = collections.deque(maxlen=100)
        self.kinds, self.reached, self.seconds = (collections.Counter() for _ in range(3))
        self.kernels, self.failures = 0, []

    def elapsed(self):
        return time.monotonic() - self.started

    def run(self):
        own = [Checker() for _ in range(self.args.jobs)]
        foreign = [Checker() for _ in range(self.args.triton)]
        reported = 0
        while self.elapsed() < self.args.seconds and len(self.failures) < self.args.failures:
            for worker in own:
                if not worker.job and self.seeds:
                    worker.send(self.job(self.seeds.popleft()))
            for worker in foreign:
                if not worker.job and self.for_triton:
                    worker.send((self.for_triton.popleft(), ("triton",), False))
            if not (busy := [worker for worker in own + foreign if worker.job]):
                break
            for worker in multiprocessing.connection.wait(busy, timeout=1):
                self.record(worker.job, worker.receive())
            if self.elapsed() > reported + PROGRESS_SECONDS:
                reported = self.elapsed()
                print(self.totals(), flush=True)
        for worker in own + foreign:
            worker.stop()

    def job(self, seed):
        backends = self.args.backend or backends_for(seed, self.args.device)
        assemble = bool(self.args.assemble) and seed % self.args.assemble == 0
        return generate(seed, self.args.device), backends, assemble

    def record(self, job, outcome):
        program, backends, _ = job
        self.kinds[outcome.kind] += 1
        self.reached.update(outcome.reached)
        self.reached.update(outcome.seconds.keys())
        self.seconds.update(outcome.seconds)
        if backends != ("triton",):
            self.kernels += 1
            if program.portable and not outcome.failed:
                self.for_triton.append(program)
        if is_failure(outcome):
            self.failures.append((job, outcome))
        if outcome.detail:
            label = "seed" if is_failure(outcome) else "note on seed"
            words = f"{outcome.kind} on {outcome.backend}: {outcome.summary()[:240]}"
            print(f"{label} {program.seed}: {words}", flush=True)

    def distinct_failures(self):
        """The shortest kernel with each error, and then every one that gave a wrong result."""
        distinct = {}
        for job, outcome in sorted(self.failures, key=lambda each: len(each[0][0].lines)):
            is_wrong = outcome.kind in WRONG_RESULTS
            distinct.setdefault((job[0].seed if is_wrong else outcome.signature()), (job, outcome))
        return sorted(distinct.values(), key=lambda each: each[1].kind in WRONG_RESULTS)

    def totals(self):
        kinds = ", ".join(f"{count} {kind}" for kind, count in self.kinds.most_common())
        return (
            f"{self.kernels} kernels from seed {self.args.seed} in {self.elapsed():.0f} s: {kinds}"
        )

    def report(self):
        print(coverage.report(self.reached))
        costs = (f"{name} {1000 * s / self.reached[name]:.0f}" for name, s in self.seconds.items())
        print(f"milliseconds a kernel: {', '.join(costs)}")
        print(self.totals(), flush=True)


def explain(job, outcome):
    """Prints a small kernel that fails as the job's did."""
    program, _, assemble = job
    backends = () if outcome.backend == "reference" else (outcome.backend,)
    worker, deadline, latest = Checker(), time.monotonic() + SHRINKING_SECONDS, outcome

    def still_fails(candidate):
        nonlocal latest
        if time.monotonic() > deadline:
            return False
        result = worker.call((candidate, backends, assemble))
        if fails := result.signature() == outcome.signature():
            latest = result
        return fails

    reduced = shrink(program, still_fails)
    worker.stop()
    detail = "\n".join(latest.detail.splitlines()[:DETAIL_LINES])
    print(f"\n{reduced.describe()}{latest.kind} on {latest.backend}: {detail}", flush=True)


def parse_arguments():
    parser = parser_for(__doc__)
    add = parser.add_argument
    add("--triton", type=int, default=0, metavar="N", help="N more jobs compare Triton, on a card")
    add("--assemble", type=int, default=0, metavar="N", help="give every Nth kernel to ptxas")
    add("--shrink", type=int, default=5, metavar="N", help="reduce and print up to N failures")
    return parser.parse_args()


def main():
    args = parse_arguments()
    if args.show:
        return print(generate(args.seed, args.device).describe())
    with own_cache("64M"):
        warnings.filterwarnings("ignore", ".*holds inline PTX")
        campaign = Campaign(args)
        campaign.run()
        campaign.report()
        for failure in campaign.distinct_failures()[: args.shrink]:
            explain(*failure)
    return int(bool(campaign.failures))


if __name__ == "__main__":
    sys.exit(main())
