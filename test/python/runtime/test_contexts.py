"""Which card, context and stream a launch takes, against a mock of the CUDA driver."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import despina
import despina.language as tl
from despina._launch import services
from exporting import Launcher
from mock_driver import OnCard

STREAM = 8


@despina.jit
def copy(source, target):
    tl.store(target, tl.load(source))


@despina.jit
def wait_for(flag):
    while tl.load(flag, volatile=True) == 0:
        pass


def on_new_thread(function):
    """It has no context."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture(params=["jit", "export"])
def launch(request, card, tmp_path, monkeypatch):
    """Copies on a card, on `STREAM`."""
    monkeypatch.setattr(services, "current_stream", lambda device: STREAM)
    x, y = torch.zeros(4), torch.zeros(4)
    if request.param == "jit":
        return lambda device: copy[(1,)](OnCard(x, device), OnCard(y, device))
    variant = {"source": x, "target": y}
    exported = Launcher(despina.export(copy, tmp_path, variant, grid=1, target="sm_90"), card)
    return lambda device: exported(x, y, device=device, stream=STREAM)


def test_a_thread_with_no_context_is_left_with_none(card, launch):
    assert on_new_thread(lambda: (launch(1), card.current_context())[1]) is None
    assert card.launches[0].device == 1


def test_the_threads_own_context_on_the_card_is_kept(card, launch):
    def work():
        context = card.enter_new_context()
        for _ in range(3):
            launch(0)
            assert card.controls.launch_context == card.current_context() == context

    launch(0)
    for _ in range(2):
        on_new_thread(work)
    assert card.controls.cubin_loads == 3


@pytest.mark.parametrize("stranger", ["card", "stream"])
def test_a_context_that_cannot_serve_is_set_aside_and_restored(card, launch, stranger):
    def work():
        context = card.enter_new_context(device=stranger == "card")
        launch(0)
        assert card.current_context() == context != card.controls.launch_context

    card.controls.primary_stream = STREAM if stranger == "stream" else None
    on_new_thread(work)
    assert card.launches[0].device == 0


def test_unloading_does_not_break_a_capture_on_another_stream(card):
    tensors = [OnCard(torch.zeros(4)) for _ in range(2)]
    card.controls.capturing_stream = STREAM
    for _ in range(70):
        despina.jit(copy.fn)[(1,)](*tensors)
    gc.collect()
    despina.jit(copy.fn)[(1,)](*tensors)
    assert card.controls.unloads >= 64
    assert card.controls.broken_captures == 0


@pytest.mark.parametrize("current", [0, 1])
def test_tensors_on_two_cards_run_on_the_current_one(card, monkeypatch, current):
    monkeypatch.setattr(services, "default_device", lambda: current)
    tensors = [OnCard(torch.zeros(4), index) for index in (0, 1)]
    with pytest.raises(ValueError, match=f"which cuda:{current} cannot reach.*peer access"):
        copy[(1,)](*tensors)
    card.controls.peer_address = tensors[1 - current].data_ptr()
    copy[(1,)](*tensors)
    assert [each.device for each in card.launches] == [current]


@pytest.fixture
def pinned(card, monkeypatch):
    """Two pinned rows, in a program that is using card 1. They are NumPy's, to take its stream."""
    monkeypatch.setattr(torch.cuda, "_initialized", True)
    monkeypatch.setattr(services, "default_device", lambda: 1)
    monkeypatch.setattr(services, "current_stream", lambda device: STREAM)
    memory = torch.arange(8.0).view(2, 4)
    card.controls.pinned_begin = memory.data_ptr()
    card.controls.pinned_end = memory.data_ptr() + memory.nbytes
    return memory.numpy()


def test_pinned_tensors_run_in_stream_order_and_are_waited_for(card, pinned):
    compiled = copy[(1,)](*pinned)
    compiled[(1,)](*pinned)
    assert [(each.device, each.stream) for each in card.launches] == [(1, STREAM)] * 2
    assert card.controls.stream_waits == 2


def test_pinned_tensors_are_not_waited_for_where_that_would_never_end(card, pinned):
    wait_for[(1,)](pinned[0])
    card.controls.capturing_stream = STREAM
    copy[(1,)](*pinned)
    assert (len(card.launches), card.controls.stream_waits) == (2, 0)


def test_a_pinned_tensor_beside_a_pageable_one_runs_on_the_cpu(card, pinned):
    out = torch.zeros(4)
    compiled = copy[(1,)](pinned[1], out)
    compiled[(1,)](pinned[1], pinned[0])
    assert (out[0], pinned[0, 0], card.launches) == (4, 4, [])
