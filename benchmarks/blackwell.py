"""Compile every case for Blackwell under both compilers, and compare tcgen05 use and spills.

Nothing runs, so it needs no GPU. Both compilers' PTX goes through the same ptxas.
"""

import argparse
import importlib
import os
import re
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from despina import _C
from harness import loader
from harness.catalog import discover
from harness.check import describe
from verify import keep_one_config

COMPILERS = ("triton", "despina")
ROW = "{:<26}{:>10}{:>10}{:>10}{:>10}  {}"


class Code(NamedTuple):
    """Of all a case's kernels together."""

    uses_tcgen05: bool
    spilled_bytes: int

    @classmethod
    def of(cls, texts: set[str], arch: int) -> "Code":
        logs = "".join(_C.assemble(ptx, f"sm_{arch}a")[1] for ptx in texts)
        spills = map(int, re.findall(r"(\d+) bytes spill stores", logs))
        return cls(any("tcgen05.mma" in ptx for ptx in texts), sum(spills))


def compile_instead_of_launching(arch: int, texts: set[str]) -> None:
    """Makes each launch, under either compiler, add its PTX to `texts` and do no more."""
    os.environ["DESPINA_BACKEND"] = f"sim:sm_{arch}"
    triton: Any = importlib.import_module("triton")
    target = triton.backends.compiler.GPUTarget("cuda", arch, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: target,
            get_benchmarker=lambda: lambda call, quantiles: quantiles,
        )
    )
    backend: Any = importlib.import_module("triton.backends.nvidia.compiler").CUDABackend
    backend.make_cubin = lambda self, ptx, *_: b""

    def compiling(run: Any) -> Any:
        def instead(self: Any, *args: Any, **keywords: Any) -> Any:
            kernel = run(self, *args, **keywords | {"warmup": True})
            texts.add(kernel.asm["ptx"])
            return kernel

        return instead

    for name in COMPILERS:
        function: Any = importlib.import_module(name).JITFunction
        function.run = compiling(function.run)


def main() -> int:
    """The exit status is 1 if Despina lacks a tcgen05.mma that Triton has, or then spills more."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=int, choices=[100, 103, 120], default=100)
    parser.add_argument("--only", default="*", metavar="GLOB")
    parser.add_argument("--config", type=int, default=0, metavar="N")
    args = parser.parse_args()

    texts: set[str] = set()
    behind = 0
    with tempfile.TemporaryDirectory(prefix="bench-") as root:
        os.environ["TRITON_CACHE_DIR"] = f"{root}/cache"  # its entries have no cubins
        compile_instead_of_launching(args.arch, texts)
        for compiler in COMPILERS:
            keep_one_config(compiler, args.config)
            loader.stage(Path(root), compiler)
        print(f"{'':<26}{'tcgen05.mma':>20}{'bytes spilled':>20}")
        print(ROW.format("case", *map(str.title, COMPILERS * 2), "").rstrip())
        for entry in discover(Path(root), list(COMPILERS), args.only.split(",")):
            codes = []
            try:
                for compiler in COMPILERS:
                    texts.clear()
                    case = entry.cases[compiler]
                    case.run(*case.inputs("cpu", "tiny"))
                    codes.append(Code.of(texts, args.arch))
            except Exception as failure:
                behind += compiler == "despina"
                print(f"{entry.name:<26}{compiler} fails: {describe(failure)}")
                continue
            theirs, ours = codes
            is_behind = theirs.uses_tcgen05 and (
                not ours.uses_tcgen05 or ours.spilled_bytes > theirs.spilled_bytes
            )
            behind += is_behind
            uses = ["yes" if code.uses_tcgen05 else "no" for code in codes]
            spills = [code.spilled_bytes for code in codes]
            print(ROW.format(entry.name, *uses, *spills, "BEHIND" * is_behind).rstrip(), flush=True)
    print(f"Despina is behind in {behind}")
    return int(behind > 0)


if __name__ == "__main__":
    sys.exit(main())
