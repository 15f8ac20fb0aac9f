"""Spares a short program Inductor's five-minute wait, at exit, for its compile workers.

Their parent tells its pool to stop, and exits without waiting. The pool may then still need to
start the thread that sends its messages, which Python 3.12.0 to 3.12.2 refuse once the main thread
has ended. The workers are never told, and their parent waits for them for ever.
"""

from __future__ import annotations

import functools
from typing import Any


def stop_before_exit(subproc_pool: Any) -> None:
    """`subproc_pool` is Inductor's module of that name."""
    parent = subproc_pool.SubprocMain
    if hasattr(parent, "_shutdown_pool"):  # later releases kill the workers
        return
    shut_down = parent._shutdown

    @functools.wraps(shut_down)
    def shut_down_and_wait(self: Any) -> None:
        pool, self.pool = self.pool, None
        shut_down(self)
        if pool is not None:
            pool.shutdown(wait=True, cancel_futures=True)

    parent._shutdown = shut_down_and_wait
