"""Interpreter mode's view of a running kernel: Python's `print`, and `breakpoint()`.

Such a kernel is compiled like any other, so it cannot disagree with the compiler. Where Python
wants to see values, the kernel prints their bits under a marker. `deliver` takes that output, turns
it into NumPy values, and gives them to the observer that the marker names.
"""

from __future__ import annotations

import contextlib
import contextvars
import importlib
import itertools
import re
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from despina.language import _semantics, _types
from despina.language._constexpr import Unavailable
from despina.language._functions import primitive
from despina.language._program import device_print
from despina.language._tensor import tensor

_MARKER = re.compile(rb"[^\n\x1e]*\x1e(\d+)\x1e")


class _Slot(NamedTuple):
    """Where a tensor was, in what an observer is given."""

    dtype: str
    shape: tuple[int, ...]
    size: int


class _Observer:
    """Has `action(values)` called whenever a program gets here and `is_wanted()` holds."""

    def __init__(
        self, values: Any, action: Callable[[Any], None], is_wanted: Callable[[], bool]
    ) -> None:
        self.action = action
        self.is_wanted = is_wanted
        self.slots: list[_Slot] = []
        printed: list[tensor] = []

        def take(leaf: Any) -> Any:
            if not isinstance(leaf, tensor):
                return leaf
            printed.append(_viewable(leaf))
            name = "bool" if printed[-1].dtype.is_bool() else printed[-1].dtype.codegen_name()
            self.slots.append(_Slot(name, leaf.shape, leaf.numel))
            return self

        self.template = _semantics.map_leaves(values, take)
        number = next(_numbers)
        _observers[number] = self
        _semantics.device_print(f"\x1e{number}\x1e ", printed, True)

    def receive(self, lines: list[bytes]) -> None:
        numpy = importlib.import_module("numpy")
        words = (int(line.rpartition(b" ")[2], 16) for line in lines)
        arrays = []
        for dtype, shape, size in self.slots:
            bits = numpy.fromiter(words, f"u{numpy.dtype(dtype).itemsize}", size)
            arrays.append(bits.view(dtype).reshape(shape)[()])
        arrays.reverse()
        self.action(
            _semantics.map_leaves(
                self.template, lambda leaf: arrays.pop() if leaf is self else leaf
            )
        )


def _viewable(value: tensor) -> tensor:
    """`value`, exactly, in a type that NumPy has."""
    if value.dtype.is_ptr():
        return value.to(_types.uint64)
    return value.to(_types.float32) if value.dtype.is_bf16() or value.dtype.is_fp8() else value


class Recording:
    """The observers of one compilation. They work for as long as this lives."""

    def __init__(self, observes_statements: bool) -> None:
        self.observes_statements = observes_statements
        self.has_breakpoint = False
        self.observers: list[_Observer] = []


_numbers = itertools.count()
_observers = weakref.WeakValueDictionary[int, _Observer]()
_recording = contextvars.ContextVar[Recording | None]("recording", default=None)


@contextlib.contextmanager
def record(observes_statements: bool) -> Iterator[Recording]:
    """Has the kernels that are lowered meanwhile report to Python."""
    recording = Recording(observes_statements)
    token = _recording.set(recording)
    try:
        yield recording
    finally:
        _recording.reset(token)


def deliver(output: bytes) -> bool:
    """Acts on what one print of a kernel wrote, if that is meant for an observer."""
    marker = _MARKER.match(output)
    observer = _observers.get(int(marker[1])) if marker else None
    if observer and observer.is_wanted():
        observer.receive(output.split(b"\n"))
    return observer is not None


def is_interpreting() -> bool:
    return _recording.get() is not None


def observes_statements() -> bool:
    recording = _recording.get()
    return recording is not None and recording.observes_statements


@primitive
def builtin_print(*args: Any, **options: Any) -> None:
    """What `print` means in a kernel: `tl.device_print`, or when interpreting Python's own."""
    recording = _recording.get()
    if recording is None:
        return device_print(*args or ("",), hex=options.get("hex", False))
    options.pop("hex", None)
    observer = _Observer(args, lambda values: print(*values, **options), lambda: True)
    return recording.observers.append(observer)


@primitive
def builtin_breakpoint() -> None:
    """What `breakpoint` means in a kernel."""
    recording = _recording.get()
    if recording is None:
        raise ValueError("a breakpoint needs interpreter mode\nhelp: set DESPINA_INTERPRET=1")
    recording.has_breakpoint = True
    _observe_stack(recording, is_breakpoint=True)


@primitive
def observe_statement() -> None:
    """Lets a debugger that is stepping stop before the statement that is about to be walked."""
    if recording := _recording.get():
        _observe_stack(recording, is_breakpoint=False)


def _observe_stack(recording: Recording, is_breakpoint: bool) -> None:
    from despina.language import _debugger as debugger  # pdb is slow to import

    stack = _semantics.stack()[::-1]
    places = [(function, node.lineno) for function, node, _ in stack]
    variables = tuple(
        tuple(pair for pair in known.items() if not isinstance(pair[1], Unavailable))
        for _, _, known in stack
    )

    def stop(values: Any) -> None:
        frames = zip(places, map(dict, values), strict=True)
        debugger.stop([debugger.Frame(*place, known) for place, known in frames])

    observer = _Observer(variables, stop, lambda: is_breakpoint or debugger.stops_at(len(places)))
    recording.observers.append(observer)
