"""Child processes that outlive many kernels, and are replaced when one crashes or hangs."""

import multiprocessing
import multiprocessing.connection
import signal
from typing import NamedTuple

#: A job hangs if it takes this much processor time, or else ten times as long by the clock.
PATIENCE_SECONDS = 60
_announcement = None


class Death(NamedTuple):
    kind: str  # "crash" or "hang"
    stage: str  # what the job last announced
    detail: str


def announce(stage):
    """Tells the parent what to blame if this process dies."""
    if _announcement is not None:
        _announcement.value = stage.encode()


def serve(function, jobs, announcement):
    global _announcement
    _announcement = announcement
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        try:
            job = jobs.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS)
        signal.alarm(10 * PATIENCE_SECONDS)
        result = function(job)
        signal.alarm(0)
        jobs.send(result)


class Worker:
    """Runs `function(job)` in a child. The parent must not have used CUDA, since it forks."""

    def __init__(self, function):
        self.function, self.process, self.job = function, None, None
        self.context = multiprocessing.get_context("fork")
        self.stage = self.context.RawArray("c", 32)

    def send(self, job):
        if not self.process:
            self.pipe, theirs = self.context.Pipe()
            arguments = (self.function, theirs, self.stage)
            self.process = self.context.Process(target=serve, args=arguments, daemon=True)
            self.process.start()
            theirs.close()
        self.job = job
        self.pipe.send(job)

    def receive(self):
        """The job's result, or a Death."""
        self.job = None
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            status, self.process = self.process.exitcode, None
            kind = "hang" if -status in (signal.SIGPROF, signal.SIGALRM) else "crash"
            detail = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return Death(kind, self.stage.value.decode(), detail)

    def call(self, job):
        self.send(job)
        return self.receive()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = self.job = None

    def fileno(self):
        return self.pipe.fileno()


def results(function, jobs, processes):
    """Each job with what `function` gives for it, or with a Death, as they finish."""
    jobs, workers = iter(jobs), [Worker(function) for _ in range(processes)]
    try:
        while True:
            for worker in workers:
                if not worker.job and (job := next(jobs, None)):
                    worker.send(job)
            if not (busy := [worker for worker in workers if worker.job]):
                return
            for worker in multiprocessing.connection.wait(busy):
                yield worker.job, worker.receive()
    finally:
        for worker in workers:
            worker.stop()
