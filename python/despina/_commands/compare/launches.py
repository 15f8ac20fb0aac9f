"""Watches the launches of a program that runs on the real Triton, and makes trials of them."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from despina._commands.compare.copies import tensors_by_name
from despina._commands.compare.trial import Launch, Outcome, Trial, is_interpreted
from despina._commands.compare.twins import Twins
from despina._commands.watching import Selection, replaced, wrapped

_LAYERS = {
    "jit": ["JITFunction"],
    "interpreter": ["InterpretedFunction"],
    "autotuner": ["Autotuner", "Heuristics"],
}
_SHAPES_SHOWN = 2


class Watcher:
    def __init__(self, selection: Selection) -> None:
        self.outcomes: list[Outcome] = []
        self._selection = selection
        self._twins = Twins()
        self._thread = threading.local()
        #: For each kernel that `warmup` has returned, the call that made it.
        self._origins: dict[Any, tuple[Any, dict[str, Any]]] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for home, names in _LAYERS.items():
                with contextlib.suppress(ImportError):  # the interpreter needs NumPy
                    module = importlib.import_module(f"triton.runtime.{home}")
                    for name in names:
                        stack.enter_context(wrapped(getattr(module, name), "run", self._run))
            compiled = importlib.import_module("triton.compiler").CompiledKernel
            stack.enter_context(wrapped(compiled, "__getitem__", self._subscript))
            yield

    def _run(self, run: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        if kwargs.get("warmup") or self._is_busy():
            compiled = run(kernel, *args, **kwargs)
        else:
            launch = Launch(kernel, kwargs["grid"], args, given)
            compiled = self._try(launch, lambda: run(kernel, *args, **kwargs))
        if compiled is not None and hasattr(kernel, "params"):
            options = {name: given[name] for name in given.keys() - set(kernel.arg_names)}
            self._origins[compiled] = kernel, options
        return compiled

    def _subscript(self, subscript: Callable[..., Any], compiled: Any, grid: Any) -> Any:
        """`compiled[grid](...)` takes every argument by position."""
        start = subscript(compiled, grid)
        if compiled not in self._origins:
            return start
        kernel, options = self._origins[compiled]

        def launch(*args: Any, **kwargs: Any) -> Any:
            if self._is_busy():
                return start(*args, **kwargs)
            return self._try(Launch(kernel, grid, args, options), lambda: start(*args, **kwargs))

        return launch

    def _is_busy(self) -> bool:
        """Inner layers, an autotuner's trials and our own repeats are no new launches."""
        cuda: Any = torch.cuda
        is_capturing = cuda.is_initialized() and cuda.is_current_stream_capturing()
        return getattr(self._thread, "is_busy", False) or is_capturing

    def _try(self, launch: Launch, start: Callable[[], Any]) -> Any:
        """`start` is the program's own launch."""
        function = launch.kernel
        while not inspect.isfunction(function):
            function = function.fn
        shapes = _shapes(launch)
        variant = repr((shapes, _constants(launch, function)))
        is_wanted = self._selection.admits(function.__name__, function.__code__, variant)
        if not is_wanted and not is_interpreted(launch.kernel):
            with replaced(self._thread, "is_busy", True):
                return start()

        outcome = Outcome(function.__name__, _summary(shapes))
        with replaced(self._thread, "is_busy", True):
            trial = Trial(launch, outcome, self._twins)
            try:
                result = start()
            except importlib.import_module("triton.runtime.errors").InterpreterError as error:
                trial.run_in_place_of_interpreter(error)
                result = None
            if is_wanted:
                trial.finish()
                self.outcomes.append(outcome)
        return result


def _shapes(launch: Launch) -> list[tuple[str, list[int], tuple[int, ...]]]:
    found = []
    with contextlib.suppress(TypeError):  # the trial reports it
        for _, tensor in tensors_by_name(launch.named):
            dtype = str(tensor.dtype).removeprefix("torch.")
            found.append((dtype, list(tensor.shape), tensor.stride()))
    return found


def _constants(launch: Launch, function: Any) -> dict[str, Any]:
    """The constexprs and the options. Other scalars, such as seeds, make no new variant."""
    return {
        name: value
        for name, value in launch.named.items()
        if name not in launch.kernel.arg_names
        or "constexpr" in str(function.__annotations__.get(name))
    }


def _summary(shapes: list[tuple[str, list[int], tuple[int, ...]]]) -> str:
    distinct = list(dict.fromkeys(f"{dtype}{shape}".replace(" ", "") for dtype, shape, _ in shapes))
    return " ".join(distinct[:_SHAPES_SHOWN] + ["..."] * (len(distinct) > _SHAPES_SHOWN))
