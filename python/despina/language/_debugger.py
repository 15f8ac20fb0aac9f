"""Runs `pdb` on a kernel that has stopped, in Python frames that stand for the kernel's own."""

from __future__ import annotations

import bdb
import math
import os
import pdb
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

from despina._base.source import SourceFunction

_CALLBACK = "__despina_enter__"


class Frame(NamedTuple):
    function: SourceFunction
    line: int
    variables: dict[str, Any]


class _Stepping(threading.local):
    #: The kernel stops before a statement whose call is nested no deeper than this.
    depth: float = 0


_stepping = _Stepping()


class _KernelDebugger(pdb.Pdb):
    """The kernel runs no Python to trace, so a command only notes where to stop next."""

    def __init__(self, frames: Sequence[FrameType]) -> None:
        super().__init__(nosigint=True)
        self.frames = frames
        self.quits = False

    def get_stack(self, f: Any, t: Any) -> tuple[list[tuple[FrameType, int]], int]:
        return [(frame, frame.f_lineno) for frame in self.frames], len(self.frames) - 1

    def set_step(self) -> None:
        _stepping.depth = math.inf

    def set_next(self, frame: FrameType) -> None:
        _stepping.depth = self.frames.index(frame) + 1

    def set_until(self, frame: FrameType, lineno: int | None = None) -> None:
        self.set_next(frame)

    def set_return(self, frame: FrameType) -> None:
        _stepping.depth = self.frames.index(frame)

    def set_continue(self) -> None:
        stop_stepping()

    def set_quit(self) -> None:
        self.quits = True


def stops_at(depth: int) -> bool:
    """Whether the last command asked to stop in a call that is nested `depth` deep."""
    return depth <= _stepping.depth


def stop_stepping() -> None:
    _stepping.depth = 0


def stop(stack: Sequence[Frame]) -> None:
    """Hands the user the last frame of `stack`, until they let the kernel go on."""
    entered: list[FrameType] = []

    def enter() -> None:
        entered.append(sys._getframe(1))
        if len(entered) < len(stack):
            _run_in(stack[len(entered)], enter)
        elif sys.breakpointhook is not sys.__breakpointhook__ or os.getenv("PYTHONBREAKPOINT"):
            _run_in(stack[-1], breakpoint)
        else:
            _interact(entered)

    _run_in(stack[0], enter)


def _run_in(frame: Frame, callback: Callable[[], None]) -> None:
    """Calls `callback` from a Python frame with the file, line and variables of `frame`."""
    code = compile("\n" * (frame.line - 1) + f"{_CALLBACK}()", frame.function._file, "exec")
    names = {**frame.function.__globals__, _CALLBACK: callback}
    exec(code.replace(co_name=frame.function.__name__), names, frame.variables)


def _interact(frames: Sequence[FrameType]) -> None:
    debugger = _KernelDebugger(frames)
    debugger.reset()
    debugger.interaction(frames[-1], None)
    if debugger.quits:
        raise bdb.BdbQuit
