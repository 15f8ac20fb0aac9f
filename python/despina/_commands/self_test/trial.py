"""One self-test, as a process of its own. Its last line of output is the verdict."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Iterable

from despina._commands.self_test.cases import SIDE, TESTS, Case
from despina._commands.self_test.machines import Buffer, Card, Simulator
from despina._compile.kernel import CompiledKernel
from despina._compile.verdicts import ABSENT, FAILED, PASSED, PATHS, UNKNOWN, UNUSED

#: A case takes a GPU microseconds. This leaves time for other programs that share it.
_PATIENCE_SECONDS = 10


def main(path: str, machine_name: str, without: str) -> None:
    """The arguments are those of `verdicts.run_trial`."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    machine: Card | Simulator
    if machine_name.startswith("cuda:"):
        device, chip = map(int, machine_name.split(":")[1:])
        try:
            machine = Card(chip, device)
        except LookupError as error:
            return _say(ABSENT, str(error))
    else:
        os.environ["DESPINA_BACKEND"] = machine_name
        machine = Simulator()
    later = list(PATHS)[list(PATHS).index(path) + 1 :]
    _say(*_judge(path, machine, [*without.split(","), *later]))


def _say(outcome: str, detail: str) -> None:
    print(json.dumps([outcome, detail]), flush=True)


def _judge(path: str, machine: Card | Simulator, disabled: list[str]) -> tuple[str, str]:
    instruction, cases = TESTS[path]
    agreed = 0
    for case in cases:
        outcome = UNKNOWN
        try:
            _say(outcome, f"{case.name} could not be prepared")
            run = _Run(case, machine)
            outcome = FAILED
            if instruction not in run.compile(disabled).asm["ptx"]:
                continue
            _say(outcome := UNKNOWN, f"{case.name} hung or crashed even with mma.sync")
            expected = run.result(PATHS)
            if not any(expected):
                return outcome, f"{case.name} gave no result even with mma.sync"
            _say(outcome := FAILED, f"{case.name} hung or crashed")
            if run.result(disabled) != expected:
                return outcome, f"{case.name} gave another result than with mma.sync"
        except Exception as error:  # whatever it is, the parent is to be told
            return outcome, f"{case.name} raised {type(error).__name__}: {error}"
        agreed += 1
    if not agreed:
        return UNUSED, "this chip has no such instructions"
    return PASSED, f"{agreed} kernels agree with mma.sync"


class _Run:
    def __init__(self, case: Case, machine: Card | Simulator) -> None:
        self._case, self._machine = case, machine
        self._operands = [
            machine.upload(operand.contents(seed), operand.dtype)
            for seed, operand in enumerate(case.operands)
        ]
        self._unused = self._blank()

    def _blank(self) -> Buffer:
        return self._machine.upload(bytes(4 * SIDE.value * self._machine.programs), "i32")

    def compile(self, disabled: Iterable[str]) -> CompiledKernel:
        os.environ["DESPINA_DISABLE"] = ",".join(filter(None, disabled))
        kernel: CompiledKernel = self._case.kernel.run(
            self._unused, *self._operands, SIDE.value, grid=(1,), warmup=True, **self._case.keywords
        )
        return kernel

    def result(self, disabled: Iterable[str]) -> bytes:
        self.compile(disabled)
        out, grid = self._blank(), (self._machine.programs,)
        kernel = self._case.kernel[grid](out, *self._operands, SIDE.value, **self._case.keywords)
        if kernel.general_launches:
            raise AssertionError("it ran its general variant")
        # The driver waits where no exception can reach, so the alarm ends the process.
        signal.alarm(_PATIENCE_SECONDS)
        contents = self._machine.download(out)
        signal.alarm(0)
        return contents
