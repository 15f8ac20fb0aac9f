"""Run clang-tidy on the C++ sources of a finished build, skipping those that have passed before.

A pass is remembered outside the checkout, under a digest of the source, the project headers that
it includes, its flags, the configuration and clang-tidy's version.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "despina-tidy"


@dataclass(frozen=True)
class Unit:
    """One source file, and the file whose existence says that it has passed."""

    source: Path
    record: Path


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def is_ours(path: Path) -> bool:
    return path.is_relative_to(ROOT / "csrc") or path.is_relative_to(ROOT / "test")


def project_inputs(build: Path) -> dict[str, set[Path]]:
    """Map each object file to the files of ours, generated ones too, that compiling it read."""

    @functools.cache  # the same thousands of system headers come up for every object file
    def project_file(name: str) -> Path | None:
        path = (build / name.strip()).resolve()
        return path if is_ours(path) or path.is_relative_to(build / "csrc/generated") else None

    inputs: dict[str, set[Path]] = {}
    for block in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        heading, *names = block.splitlines()
        inputs[heading.partition(":")[0]] = set(filter(None, map(project_file, names)))
    return inputs


def configuration(source: Path) -> str:
    files = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    return "".join(file.read_text() for file in files if file.exists())


def find_units(build: Path, chosen: list[Path]) -> list[Unit]:
    version = output_of(CLANG_TIDY, "--version")
    inputs = project_inputs(build)
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not is_ours(source) or not any(map(source.is_relative_to, chosen)):
            continue
        words = entry["command"].split()
        # Paths differ between checkouts, and what they lead to is digested below.
        flags = [word for word in words if "/" not in word]
        digest = hashlib.sha256(" ".join([version + configuration(source), *flags]).encode())
        for path in sorted(inputs[words[words.index("-o") + 1]] | {source}):
            digest.update(f"\0{path.name}\0".encode() + path.read_bytes())
        units.append(Unit(source, PASSES / digest.hexdigest()))
    return units


def check(build: Path, unit: Unit) -> bool:
    command = [CLANG_TIDY, "--quiet", "-p", str(build), str(unit.source)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        print(result.stdout, end="", flush=True)
        return False
    unit.record.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("only", type=Path, nargs="*", help="files or folders (default: all)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()

    build = args.build.resolve()
    chosen = [path.resolve() for path in args.only] or [ROOT]
    units = find_units(build, chosen)
    pending = [unit for unit in units if not unit.record.exists()]
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        failures = list(pool.map(functools.partial(check, build), pending)).count(False)
    print(f"clang-tidy: {len(units)} files, {len(pending)} checked anew, {failures} with findings")
    return int(failures > 0 or not units)


if __name__ == "__main__":
    sys.exit(main())
