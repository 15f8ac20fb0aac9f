"""Lets a program start many compilations before it waits for any."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from despina._base.errors import TritonError
from despina._compile.kernel import CompiledKernel, _is_deferring, compiling_in_background

active_mode: ContextVar[AsyncCompileMode | None] = ContextVar("despina_async_mode", default=None)


def current_mode() -> AsyncCompileMode | None:
    """None inside an autotuner's compilations, which it awaits and judges itself."""
    return None if _is_deferring.get() else active_mode.get()


class FutureKernel:
    """A kernel that may still be compiling. Using it as a CompiledKernel waits for it."""

    def __init__(self, start: Callable[[], CompiledKernel]) -> None:
        self._was_awaited = False
        self._outcome: CompiledKernel | TritonError
        try:
            with compiling_in_background():
                self._outcome = start()
        except TritonError as error:
            self._outcome = error

    def result(self, ignore_errors: bool = False) -> CompiledKernel | None:
        """Raises what the compilation raised, or with `ignore_errors` gives None."""
        self._was_awaited = True
        try:
            if isinstance(self._outcome, TritonError):
                raise self._outcome
            if self._outcome is not None:  # a hook may decline the compilation
                self._outcome._finish()
        except TritonError:
            if not ignore_errors:
                raise
            return None
        return self._outcome

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self.__getattr__("__getitem__")(grid)


class AsyncCompileMode:
    """Inside it, `warmup` gives a FutureKernel at once. Leaving it waits for them all.

    `executor` is not used, since Despina compiles on threads of its own, one for each core.
    """

    def __init__(self, executor: object, *, ignore_errors: bool = False) -> None:
        self.executor = executor
        self.ignore_errors = ignore_errors
        self._futures: list[FutureKernel] = []

    def __enter__(self) -> AsyncCompileMode:
        if active_mode.get() is not None:
            raise RuntimeError("another AsyncCompileMode is already active")
        active_mode.set(self)
        return self

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        active_mode.set(None)
        futures, self._futures = self._futures, []
        for future in futures:
            if error is None and not future._was_awaited:
                future.result(self.ignore_errors)

    def _submit(self, start: Callable[[], CompiledKernel]) -> Any:
        self._futures.append(FutureKernel(start))
        return self._futures[-1]
