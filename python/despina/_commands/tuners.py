"""Tells a tuner's trials from the program's own launches, for Despina's tuner and Inductor's."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from despina._commands.watching import replaced, wrapped
from despina._launch.tuning import session
from despina._torch.imports import after_import

#: The methods within which Inductor times a kernel's configs, and its templates.
_INDUCTORS = (
    ("runtime.triton_heuristics", "CachingAutotuner", "autotune_to_one_config"),
    ("runtime.triton_heuristics", "CachingAutotuner", "coordinate_descent_tuning"),
    ("autotune_process", "BenchmarkRequest", "benchmark"),
)

_thread = threading.local()


def is_trial() -> bool:
    """Whether this thread is in a tuner. It is known only within `marking_trials`."""
    return getattr(_thread, "is_tuning", False)


@contextlib.contextmanager
def marking_trials() -> Iterator[None]:
    with wrapped(session, "tune", _tune), contextlib.ExitStack() as stack:

        def mark(owner: str, method: str, module: Any) -> None:
            stack.enter_context(wrapped(getattr(module, owner), method, _tune))

        for home, owner, method in _INDUCTORS:
            after_import(f"torch._inductor.{home}", functools.partial(mark, owner, method))
        yield


def _tune(tune: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with replaced(_thread, "is_tuning", True):
        return tune(*args, **kwargs)


def keep_choices_from_later_runs() -> None:
    """For a run whose times say nothing about the kernels' usual speed."""
    os.environ["DESPINA_CACHE_AUTOTUNING"] = "0"

    # Inductor's choices are in its cached graphs too. The folder stays, as reports name its files.
    def move_cache(folders: Any) -> None:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(folders.cache_dir(), "despina-check")

    after_import("torch._inductor.runtime.cache_dir_utils", move_cache)
