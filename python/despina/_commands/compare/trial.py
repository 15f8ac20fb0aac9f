"""One launch, repeated on copies of its inputs under Triton and under Despina."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from despina._base.scalars import SCALARS
from despina._commands.compare.copies import Copies, Region
from despina._commands.compare.differences import Difference, differences, tolerance_of
from despina._commands.compare.twins import NoTwin, Twins
from despina._compile.kernel import CompiledKernel
from despina._device.timer import Run, Timer

#: Each round times Triton, Despina, Despina and Triton, so that a drifting clock favours neither.
_MOST_ROUNDS = 25
_MILLISECONDS_TO_TIME = 200


class Launch(NamedTuple):
    """`kernel` is the outermost of Triton's objects: a `@jit` function, heuristics or autotuner."""

    kernel: Any
    grid: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    @property
    def named(self) -> dict[str, Any]:
        return {**dict(zip(self.kernel.arg_names, self.args, strict=False)), **self.kwargs}

    def mapped(self, convert: Callable[[Any], Any]) -> Launch:
        kwargs = {name: convert(value) for name, value in self.kwargs.items()}
        return Launch(convert(self.kernel), self.grid, convert(tuple(self.args)), kwargs)

    def run(self) -> Any:
        return self.kernel[self.grid](*self.args, **self.kwargs)


@dataclass
class Outcome:
    kernel: str
    inputs: str
    #: Why there is no result: it could not be compared, or Despina failed on it.
    skipped: str = ""
    failure: str = ""
    differences: list[Difference] = field(default_factory=list)
    #: The largest error between two of Triton's own runs, if Despina's result is far from them.
    triton_spread: float | None = None
    triton_us: float | None = None
    despina_us: float | None = None
    triton_config: str = ""
    despina_config: str = ""

    @property
    def verdict(self) -> str:
        if self.skipped or self.failure:
            return "skipped" if self.skipped else "failed"
        if not self.differences:
            return "nothing written"
        if not any(each.differing for each in self.differences):
            return "identical"
        return "close" if all(each.is_close for each in self.differences) else "different"

    @property
    def speedup(self) -> float | None:
        return self.triton_us / self.despina_us if self.triton_us and self.despina_us else None


class _Skipped(Exception):
    pass


class _Failed(Exception):
    pass


class Trial:
    """Make it before the program's own launch, and finish it afterwards.

    The program's launch then tunes Triton's kernel, with all the effects that it always has.
    """

    def __init__(self, launch: Launch, outcome: Outcome, twins: Twins) -> None:
        self._launch = launch
        self._outcome = outcome
        self._twins = twins
        self._copies = None
        with self._reporting():
            try:
                self._copies = Copies(launch.named)
            except TypeError as error:
                raise _Skipped(str(error)) from None
            self._theirs = launch.mapped(self._copies.of)

    def run_in_place_of_interpreter(self, error: BaseException) -> None:
        """The interpreter lacks much that Triton has. The program goes on with Despina's result."""
        if self._copies is None:
            raise error
        for region in self._copies.regions:
            region.restore_originals()
        self._launch.mapped(self._twins.of).run()
        while error.__cause__:
            error = error.__cause__
        self._outcome.skipped = (
            f"Despina ran it alone, as Triton's interpreter raised {type(error).__name__}: {error}"
        )

    def finish(self) -> None:
        if self._copies is not None and not self._outcome.skipped:
            with self._reporting():
                self._compare(self._copies)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """Whatever happens here, the program goes on."""
        try:
            with torch.no_grad():
                yield
        except torch.cuda.OutOfMemoryError:
            self._outcome.skipped = "the GPU has no room for copies of its tensors"
        except (_Skipped, NoTwin) as reason:
            self._outcome.skipped = str(reason)
        except _Failed as failure:
            self._outcome.failure = str(failure)
        except Exception as error:
            self._outcome.skipped = f"it cannot be repeated: {type(error).__name__}: {error}"

    def _compare(self, copies: Copies) -> None:
        theirs, outcome = self._theirs, self._outcome
        ours = theirs.mapped(self._twins.of)
        with _blaming_despina():
            compiled = ours.kernel.run(*ours.args, grid=ours.grid, warmup=True, **ours.kwargs)
        if compiled._native.effects[3]:
            raise _Skipped(
                "it writes through pointers that it loads, which would lead from the copies to the "
                "program's own tensors"
            )

        theirs.run()
        expected = {
            region: region.working.clone() for region in copies.regions if region.is_changed()
        }
        with _blaming_despina():
            if _autotuner_of(ours.kernel):  # its first launch may zero arguments
                copies.restore()
                ours.run()
            copies.restore()
            compiled = ours.run()
            device = next((r.device for r in copies.regions if r.device.type == "cuda"), None)
            if device:
                torch.cuda.synchronize(device)
        expected |= {r: r.initial for r in copies.regions if r not in expected and r.is_changed()}
        outcome.differences = _differences(copies, expected, compiled, ours)
        outcome.triton_config, outcome.despina_config = map(_choice, (theirs.kernel, ours.kernel))

        if outcome.verdict == "different":
            copies.restore()
            theirs.run()
            again = _differences(copies, expected, compiled, ours)
            outcome.triton_spread = max((each.error for each in again), default=0.0)
        if device and not is_interpreted(theirs.kernel):
            outcome.triton_us, outcome.despina_us = _time(theirs, ours, list(expected), device)


@contextlib.contextmanager
def _blaming_despina() -> Iterator[None]:
    try:
        yield
    except (torch.cuda.OutOfMemoryError, NoTwin):
        raise
    except Exception as error:
        raise _Failed(f"{type(error).__name__}: {error}") from error


def _layers(kernel: Any) -> Iterator[Any]:
    while hasattr(kernel, "arg_names"):
        yield kernel
        kernel = kernel.fn


def _autotuner_of(kernel: Any) -> Any:
    return next(
        (layer for layer in _layers(kernel) if len(getattr(layer, "configs", ())) > 1), None
    )


def _choice(kernel: Any) -> str:
    config = getattr(_autotuner_of(kernel), "best_config", None)
    settings = config.all_kwargs() if config else {}
    return ", ".join(f"{name}={value}" for name, value in settings.items() if name != "num_ctas")


def is_interpreted(kernel: Any) -> bool:
    return any(type(layer).__name__ == "InterpretedFunction" for layer in _layers(kernel))


def _differences(
    copies: Copies, expected: dict[Region, torch.Tensor], compiled: CompiledKernel, ours: Launch
) -> list[Difference]:
    written = {(tensor.data_ptr(), tensor.dtype) for tensor in compiled._touched(ours.named)[1]}
    found: list[Difference] = []
    for region, theirs in expected.items():
        inside = [(name, each) for name, each in copies.originals.items() if region.holds(each)]
        outputs = [
            (name, each)
            for name, each in inside
            if (region.view_like(each).data_ptr(), each.dtype) in written
        ]
        found += differences(region, outputs or inside, theirs, _slack(compiled))
    return found


def _slack(compiled: CompiledKernel) -> float:
    """A result is no more precise than what the kernel rounds to on the way."""
    bits = compiled._native.fewest_fraction_bits()
    for spelling, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
        if 0 < bits <= SCALARS[spelling].fraction_bits:
            return tolerance_of(dtype)
    return 0.0


def _time(
    theirs: Launch, ours: Launch, written: list[Region], device: torch.device
) -> tuple[float, float]:
    """The median microseconds of each, from the same inputs and a cold L2."""

    def restore() -> None:
        for region in written:
            region.restore()

    timer = Timer(device.index)
    round_of_four = [Run(launch.run, restore) for launch in (theirs, ours, ours, theirs)]
    first = sum(timer.time(round_of_four))
    rounds = max(2, min(_MOST_ROUNDS, int(_MILLISECONDS_TO_TIME / first)))
    times = [1e3 * taken for taken in timer.time(round_of_four * rounds)]
    return (
        statistics.median(times[0::4] + times[3::4]),
        statistics.median(times[1::4] + times[2::4]),
    )
