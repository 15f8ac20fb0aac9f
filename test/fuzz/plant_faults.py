"""Plants faults in a scratch copy of the compiler, and reports which ones the fuzzers find.

All of them go into one copy, where the variable PLANTED_FAULT names the one that acts. If all are
in Python, the copy takes the extension that is already built.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ("CMakeLists.txt", "csrc", "python", "third_party")
PRELUDE = """\
#include <cstdlib>
#include <string_view>
static bool planted(std::string_view name) {
  const char *chosen = std::getenv("PLANTED_FAULT");
  return chosen && name == chosen;
}
"""


class Fault(NamedTuple):
    """In `file`, `right` becomes `wrong`, in which PLANTED is true when the fault acts."""

    file: str
    right: str
    wrong: str
    fuzzer: str = "fuzz.py"


FAULTS = {
    "load-merged-across-store": Fault(
        "csrc/tile/passes/Simplify.cpp", "++memoryVersion;", "memoryVersion += !PLANTED;"
    ),
    "induction-adds-for-subtract": Fault(
        "csrc/tile/passes/ScalarizeInduction.cpp",
        "if (isa<arith::SubIOp>(op))",
        "if (isa<arith::SubIOp>(op) && !PLANTED)",
    ),
    "fusion-drops-accumulator": Fault(
        "csrc/tile/passes/FuseAccumulators.cpp",
        "!isAllZeroBits(dot.getAcc())",
        "(!isAllZeroBits(dot.getAcc()) && !PLANTED)",
    ),
    "box-has-no-lower-bound": Fault(
        "csrc/tile/passes/ExpandBoxes.cpp",
        "compare(arith::CmpIPredicate::sge, zero)",
        "compare(arith::CmpIPredicate::sge, PLANTED ? offset : zero)",
    ),
    "signed-division-rounds-down": Fault(
        "csrc/tile/analysis/FactRules.cpp",
        "bool roundsDown = !isSigned ||",
        "bool roundsDown = PLANTED || !isSigned ||",
    ),
    "pipeline-forgets-other": Fault(
        "csrc/gpu/analysis/Staging.cpp",
        "if (!load || !load.getMask() || !load.getOther())",
        "if (!load || !load.getMask() || !load.getOther() || PLANTED)",
    ),
    "prefetch-passes-the-end": Fault(
        "csrc/gpu/rewrite/Lookahead.cpp",
        "{ restrictLoad(load, iteration.exists); }",
        "{ if (!PLANTED) restrictLoad(load, iteration.exists); }",
    ),
    "barriers-forget-else": Fault(
        "csrc/gpu/finish/InsertBarriers.cpp",
        "pending.merge(otherwise);",
        "if (!PLANTED) pending.merge(otherwise);",
    ),
    "shared-freed-inside-loop": Fault(
        "csrc/gpu/analysis/SharedAreas.cpp",
        "positions.at(first->getBlock()->findAncestorOpInBlock(*last))",
        "positions.at(PLANTED ? last : first->getBlock()->findAncestorOpInBlock(*last))",
    ),
    "persistence-swaps-grid-axes": Fault(
        "csrc/gpu/plan/PersistPrograms.cpp",
        "arith::DivUIOp::create(arm, loc, program, grid[0])",
        "arith::DivUIOp::create(arm, loc, program, grid[PLANTED ? 1 : 0])",
    ),
    "views-are-taken-to-be-apart": Fault(
        "csrc/runtime/launch/Footprints.cpp",
        "return mayShareStorage(launch, pair.first, pair.second) &&",
        "return mayShareStorage(launch, pair.first, pair.second) &&"
        " !(PLANTED && launch.parameters[pair.first] != launch.parameters[pair.second]) &&",
        "fuzz_calls.py",
    ),
    "stores-are-not-checked": Fault(
        "csrc/cpu/lower/Bounds.cpp",
        "if (isa<tile::LoadOp>(op))",
        "if (isa<tile::LoadOp>(op) || PLANTED)",
        "fuzz_calls.py",
    ),
    "large-tensors-are-not-widened": Fault(
        "csrc/python/Specializer.cpp",
        "return bytes / bytesOf(type) >= LargeElements;",
        "return bytes / bytesOf(type) >= LargeElements && !PLANTED;",
        "fuzz_calls.py",
    ),
    "changed-contents-go-unnoticed": Fault(
        "csrc/python/Reads.cpp",
        "return allMembers(holder.ptr(), isNext) && rest.empty();",
        "return PLANTED || (allMembers(holder.ptr(), isNext) && rest.empty());",
        "fuzz_calls.py",
    ),
    "helpers-globals-go-unnoticed": Fault(
        "python/despina/_compile/dependencies.py",
        "self._visit_code(function.__code__, function.__globals__)",
        "self._visit_code(function.__code__, {} if PLANTED else function.__globals__)",
        "fuzz_calls.py",
    ),
    "hidden-state-goes-unnoticed": Fault(
        "python/despina/_compile/replays.py",
        "if not dependencies.has_hidden_state:",
        "if PLANTED or not dependencies.has_hidden_state:",
        "fuzz_calls.py",
    ),
    "trials-run-on-the-arguments": Fault(
        "python/despina/_launch/tuning/trials.py",
        "args, keywords = copies.of(candidate.args),",
        "args, keywords = candidate.args if PLANTED else copies.of(candidate.args),",
        "fuzz_calls.py",
    ),
    "an-array-ends-with-its-view": Fault(
        "python/despina/_device/tensors.py",
        'if getattr(holder.array, "base", None) is not None:',
        'if getattr(holder.array, "base", None) is not None and not PLANTED:',
        "fuzz_calls.py",
    ),
}


def plant(scratch, faults):
    for name in SOURCES:
        if (ROOT / name).is_dir():
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, scratch / name, ignore=ignored, dirs_exist_ok=True)
        else:
            shutil.copy2(ROOT / name, scratch)
    for name in faults:
        fault = FAULTS[name]
        path = scratch / fault.file
        if path.suffix == ".py":
            prelude, test = "", f'(__import__("os").getenv("PLANTED_FAULT") == "{name}")'
        else:
            prelude, test = PRELUDE, f'planted("{name}")'
        wrong = fault.wrong.replace("PLANTED", test)
        path.write_text(prelude + path.read_text().replace(fault.right, wrong))


def build(scratch, jobs):
    options = ["-DDESPINA_TOOLS=OFF", f"-DPython_EXECUTABLE={sys.executable}"]
    configure = ["cmake", "-G", "Ninja", "--log-level=WARNING", "-B", "build", *options]
    subprocess.run(configure, cwd=scratch, check=True)
    subprocess.run(["ninja", "-C", "build", f"-j{jobs}", "_C"], cwd=scratch, check=True)


def first_failure(scratch, fuzzer, fault, arguments):
    """The fuzzer's line on the first case that fails, if one does."""
    environment = {**os.environ, "PYTHONPATH": str(scratch / "python"), "PLANTED_FAULT": fault}
    command = [sys.executable, ROOT / "test/fuzz" / fuzzer, "--failures=1"]
    command += ["--shrink=0"] * (fuzzer == "fuzz.py")
    output = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)
    return next((line for line in output.stdout.splitlines() if line.startswith("seed ")), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the fuzzer.")
    parser.add_argument("--scratch", type=Path, default=ROOT / "build-planted")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--built", action="store_true", help="use the scratch copy as it is")
    parser.add_argument("--fault", action="append", choices=FAULTS, help="try only this one")
    args, fuzzing = parser.parse_known_args()
    scratch = args.scratch.resolve()
    faults, found = args.fault or list(FAULTS), 0
    if not args.built:
        scratch.mkdir(exist_ok=True)
        plant(scratch, faults)
        if not all(FAULTS[fault].file.endswith(".py") for fault in faults):
            build(scratch, args.jobs)

    for fault in faults:
        fuzzer = FAULTS[fault].fuzzer
        failure = first_failure(scratch, fuzzer, fault, [f"--jobs={args.jobs}", *fuzzing])
        if failure:  # it counts only if the same kernel passes without the fault
            alone = [*fuzzing, f"--seed={failure.split()[1].rstrip(':')}", "--count=1"]
            failure = None if first_failure(scratch, fuzzer, "", alone) else failure
        print(f"{fault}: {failure or 'NOT FOUND'}", flush=True)
        found += bool(failure)
    print(f"found {found} of {len(faults)}")
    return int(found < len(faults))


if __name__ == "__main__":
    sys.exit(main())
