"""The command-line options and the environment that the fuzzers share."""

import argparse
import contextlib
import os
import tempfile


def parser_for(description, *, runs_kernels=True):
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, default=1000)
    add("--jobs", type=int, default=1)
    add("--backend", type=lambda text: tuple(text.split(",")), help="in place of the usual ones")
    add("--show", action="store_true", help="print the first seed's case, and stop")
    if runs_kernels:
        add("--seconds", type=float, default=float("inf"), help="stop after this long")
        add("--failures", type=int, default=100, metavar="N", help="stop after this many")
        add("--device", choices=["cpu", "cuda"], default="cpu")
    return parser


@contextlib.contextmanager
def own_cache(size):
    """Gives the run an empty cache, and has the compiler verify its work."""
    with tempfile.TemporaryDirectory(prefix="despina-fuzz-") as cache:
        os.environ.update(DESPINA_CACHE_DIR=cache, DESPINA_CACHE_SIZE=size)
        os.environ.update(DESPINA_CACHE_AUTOTUNING="0", TRITON_CACHE_DIR=f"{cache}/triton")
        os.environ.setdefault("DESPINA_VERIFY", "1")
        yield
