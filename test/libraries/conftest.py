"""Published libraries, unmodified, against PyTorch: `make test-libraries`.

With a card they run on it. Without one they are told of an H100, as under `despina explain`: each
kernel is compiled for sm_90, and runs on the CPU.
"""

import contextlib
import importlib

import pytest
import torch

_stack = contextlib.ExitStack()


@pytest.hookimpl(trylast=True)  # after the shared configuration has made Despina importable
def pytest_configure():
    importlib.import_module("despina").install_as_triton()


def pytest_sessionstart():
    from despina._commands.explain.command import standing_in
    from despina._commands.explain.launches import Watcher
    from despina._commands.watching import Selection

    if not torch.cuda.is_available():
        watcher = Watcher(Selection("", 0), 90, lacks_card=True)
        _stack.enter_context(watcher.watching())
        _stack.enter_context(standing_in(watcher, 90, 1))


def pytest_sessionfinish():
    _stack.close()


@pytest.fixture(autouse=True)
def launches_a_kernel():
    """Many libraries fall back on PyTorch when they distrust the compiler."""
    from triton import knobs

    torch.manual_seed(0)
    launches = []
    knobs.runtime.launch_enter_hook.add(launches.append)
    yield
    knobs.runtime.launch_enter_hook.remove(launches.append)
    assert launches, "no kernel was launched"
