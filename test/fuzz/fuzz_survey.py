"""Checks a range of seeds, for the fuzzers whose reference is NumPy."""

import collections
import time
import warnings

from fuzz_options import own_cache
from fuzz_workers import Death, results

HARMLESS = ("passed", "refused")


def survey(check, args, backends, noun):
    """`check` takes a seed, a device and back ends, and gives a kind of outcome and its details."""
    kinds, started = collections.Counter(), time.monotonic()
    backends = args.backend or backends[args.device]
    jobs = ((seed, args.device, backends) for seed in range(args.seed, args.seed + args.count))
    with own_cache("256M"):
        warnings.simplefilter("ignore")
        for job, outcome in results(check, jobs, args.jobs):
            kind, detail = (outcome.kind, outcome.detail) if isinstance(outcome, Death) else outcome
            kinds[kind] += 1
            if kind not in HARMLESS:
                print(f"seed {job[0]}: {kind} {' '.join(detail.split())[:320]}", flush=True)
            failures = kinds.total() - sum(kinds[each] for each in HARMLESS)
            if failures >= args.failures or time.monotonic() - started > args.seconds:
                break
    totals = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    seconds = time.monotonic() - started
    print(f"{kinds.total()} {noun} from seed {args.seed} in {seconds:.0f} s: {totals}")
    return int(any(kind not in HARMLESS for kind in kinds))
