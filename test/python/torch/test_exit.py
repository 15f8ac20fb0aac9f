"""A program that ends while Inductor's compile workers are starting does not wait for them."""

import os
import signal
import subprocess
import sys

# What the workers' parent does when a job and the order to stop are both waiting for it.
PARENT = """
import functools, os, pickle, tempfile
from torch._inductor.compile_worker import subproc_pool as pool
import triton

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # as on a busy machine
orders, replies = tempfile.TemporaryFile(), tempfile.TemporaryFile()
pool._send_msg(orders, pool.MsgHeader.JOB, 0, pickle.dumps(functools.partial(abs, 1)))
pool._send_msg(orders, pool.MsgHeader.SHUTDOWN)
orders.seek(0)
pool.SubprocMain(pool.SubprocPickler(), pool.SubprocKind.FORK, 2, orders, replies).main()
"""


def test_the_workers_parent_ends():
    with subprocess.Popen([sys.executable, "-c", PARENT], start_new_session=True) as parent:
        try:
            assert parent.wait(120) == 0
        except subprocess.TimeoutExpired:
            os.killpg(parent.pid, signal.SIGKILL)
            raise
