"""Train a small, randomly initialised Llama under each compiler, starting from empty caches.

Each compiler has its own process. They take their steps in turn, so that they meet the same card.
"""

import argparse
import contextlib
import importlib.util
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

MODES = ("compile", "liger", "liger+compile")
CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "DESPINA_CACHE_DIR", "CUDA_CACHE_PATH")
STEPS_PER_TURN = 5
#: The gap between neighbouring bfloat16 numbers is at most this fraction of them.
LOSS_TOLERANCE = 2**-7


class Size(NamedTuple):
    layers: int
    hidden: int
    intermediate: int
    heads: int
    vocabulary: int
    batch: int
    length: int


SIZES = {"full": Size(2, 2048, 5632, 16, 32000, 4, 2048), "tiny": Size(1, 64, 176, 4, 250, 2, 16)}


class Step(NamedTuple):
    loss: float
    seconds: float


class Trainer:
    """Lives in a child process, which imports PyTorch only once it has chosen its compiler."""

    current: "Trainer"

    def __init__(self, mode: str, size: Size, device: str) -> None:
        import torch
        from transformers import LlamaConfig, LlamaForCausalLM

        if "liger" in mode:
            from liger_kernel.transformers import apply_liger_kernel_to_llama

            apply_liger_kernel_to_llama()
        config = LlamaConfig(
            num_hidden_layers=size.layers,
            hidden_size=size.hidden,
            intermediate_size=size.intermediate,
            num_attention_heads=size.heads,
            num_key_value_heads=size.heads // 4,
            vocab_size=size.vocabulary,
            use_cache=False,
        )
        torch.manual_seed(0)
        with torch.device(device):
            self.model = LlamaForCausalLM(config).to(torch.bfloat16).train()
            # Low tokens are the likelier, so that there is something to learn.
            draws = torch.rand(8, size.batch, size.length) ** 8
        self.batches = list((draws * (size.vocabulary - 1)).long())
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4, fused=True)
        if "compile" in mode:
            self.model = torch.compile(self.model, options={"cpu_backend": "triton"})
        self.finish = getattr(torch, device).synchronize
        self.finish()

    def step(self) -> Step:
        self.batches.append(tokens := self.batches.pop(0))
        start = time.perf_counter()
        loss = self.model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.finish()
        seconds = time.perf_counter() - start
        return Step(loss.item(), seconds)


def _prepare(compiler: str, mode: str, size: Size, device: str, folder: str) -> None:
    os.environ.update({name: tempfile.mkdtemp(dir=folder) for name in CACHES})
    if compiler == "despina":
        importlib.import_module("despina").install_as_triton()
    if hasattr(importlib.import_module("triton"), "_is_despina") != (compiler == "despina"):
        raise RuntimeError(f"`import triton` did not give {compiler}")
    Trainer.current = Trainer(mode, size, device)


def _take_steps(count: int) -> list[Step]:
    return [Trainer.current.step() for _ in range(count)]


def train(options: argparse.Namespace, mode: str) -> dict[str, list[Step]]:
    """Each compiler's steps. The first includes all compiling, and no importing."""
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="llama-"))
        children = {
            compiler: stack.enter_context(ProcessPoolExecutor(1, spawn))
            for compiler in options.compilers
        }
        setting = mode, SIZES[options.size], options.device, folder
        for ready in [child.submit(_prepare, name, *setting) for name, child in children.items()]:
            ready.result()
        steps: dict[str, list[Step]] = {compiler: [] for compiler in children}
        for done in range(0, options.steps, STEPS_PER_TURN):
            count = min(STEPS_PER_TURN, options.steps - done)
            for compiler, child in children.items():
                steps[compiler] += child.submit(_take_steps, count).result()
    return steps


def report(mode: str, steps: dict[str, list[Step]]) -> bool:
    """Prints a table, and returns whether the losses agree."""
    first = {compiler: taken[0].seconds for compiler, taken in steps.items()}
    usual = {
        compiler: statistics.median(step.seconds for step in taken[1:])
        for compiler, taken in steps.items()
    }
    print(f"{mode:<14}{'first step (s)':>16}{'step (ms)':>12}{'first loss':>12}{'last loss':>12}")
    for compiler, taken in steps.items():
        times = f"{first[compiler]:16.2f}{usual[compiler] * 1e3:12.3f}"
        print(f"  {compiler:<12}{times}{taken[0].loss:12.4f}{taken[-1].loss:12.4f}")
    if len(steps) == 1:
        return True
    first_ratio, usual_ratio = (times["triton"] / times["despina"] for times in (first, usual))
    print(f"  {'speed':<12}{first_ratio:15.2f}x{usual_ratio:11.3f}x")
    pairs = zip(steps["despina"], steps["triton"], strict=True)
    gaps = [abs(ours.loss / theirs.loss - 1) for ours, theirs in pairs]
    agree = all(gap <= LOSS_TOLERANCE for gap in gaps)
    verdict = "" if agree else f", which is more than {LOSS_TOLERANCE:.1e}: FAILED"
    print(f"  The losses differ by at most {max(gaps):.1e} of their size{verdict}", flush=True)
    return agree


def main() -> int:
    """The exit status is 1 if the compilers' losses disagree."""
    parser = argparse.ArgumentParser(description=__doc__)
    # Whichever goes first also pays for reading PyTorch's libraries from the disk.
    compilers = ["despina", "triton"]
    parser.add_argument("--compilers", nargs="+", choices=compilers, default=compilers)
    modes = MODES[:2] if importlib.util.find_spec("liger_kernel") else MODES[:1]
    parser.add_argument("--modes", nargs="+", choices=MODES, default=modes)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    if options.steps < 2:
        parser.error("--steps must be at least 2")

    results, agree = {}, True
    for mode in options.modes:
        steps = train(options, mode)
        agree &= report(mode, steps)
        results[mode] = {name: [step._asdict() for step in taken] for name, taken in steps.items()}
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
