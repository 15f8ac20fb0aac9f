"""A tensor that a kernel writes through its address is treated as if it had been an argument."""

import ctypes
import gc
import itertools
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina._device import graphs
from despina.runtime.errors import ExecutionError
from mock_driver import OnCard

MODIFIED = "modified by an inplace operation"


@despina.jit
def fill(table, n, FORM: tl.constexpr):
    i, floats = tl.arange(0, 64), tl.pointer_type(tl.float32)
    address = table.to(tl.int64) if FORM == "integer" else tl.load(table + tl.program_id(0))
    if FORM == "scalar":
        for k in range(n):
            tl.store(address.to(floats) + k, 5.0)
    elif FORM == "sum":
        tl.store((address + i * 4).to(floats), 5.0, i < n)
    elif FORM == "lanes":  # neighbours are in different tensors
        tl.store(tl.load(table + i % 2).to(floats) + i // 2, 5.0, i // 2 < n)
    elif FORM == "atomic":
        tl.atomic_xchg(address.to(floats) + i, 5.0, i < n)
    else:
        tl.store(address.to(floats) + i, 5.0, i < n)


FORMS = ["row", "scalar", "sum", "lanes", "atomic", "integer"]


def launch(tensors, n, form):
    addresses = [x.ctypes.data if isinstance(x, np.ndarray) else x.data_ptr() for x in tensors]
    if form == "integer":
        return [fill[(1,)](address, n, form) for address in addresses]
    table = torch.tensor(addresses, device=getattr(tensors[0], "device", "cpu"))
    return fill[(1 if form == "lanes" else 2,)](table, n, form)


@pytest.mark.parametrize("form", FORMS)
def test_backward_refuses_what_was_overwritten(device, form):
    x = torch.ones(16, device=device, requires_grad=True)
    for _ in range(2):  # the allocator may give new tensors the old addresses
        y, spared = x.exp(), x.exp()
        with torch.no_grad():
            launch([y[4:], torch.zeros(16, device=device)], 8, form)
        assert y[4:12].tolist() == [5] * 8
        spared.sum().backward()
        with pytest.raises(RuntimeError, match=MODIFIED):
            y.sum().backward()
        del y, spared


@pytest.mark.backends("native", "cuda")
def test_each_step_of_an_optimizer_counts(device):
    weights = [torch.nn.Parameter(torch.ones(16, device=device)) for _ in range(2)]
    table = torch.tensor([each.data_ptr() for each in weights], device=device)
    gc.collect()  # they are no longer among the young objects
    for _ in range(3):
        stale = (weights[1] * weights[1]).sum()
        fill[(2,)](table, 16, "row")
        assert torch.autograd.grad((weights[1] * weights[1]).sum(), weights[1])[0][0] == 10
        with pytest.raises(RuntimeError, match=MODIFIED):
            stale.backward()


@despina.jit
def copy_between(sources, table):
    floats = tl.pointer_type(tl.float32)
    total = tl.load(tl.load(sources).to(floats)) + tl.load(tl.load(table).to(floats))
    tl.store(tl.load(table + 1).to(floats), total)


def test_what_is_only_read_keeps_its_version(device):
    a, b, out = (torch.ones(1, device=device) for _ in range(3))
    a.requires_grad_().exp()
    sources, table = (
        torch.tensor([x.data_ptr() for x in each], device=device) for each in ([a], [b, out])
    )
    copy_between[(1,)](sources, table)
    assert (out.item(), a._version, b._version, out._version) == (2, 0, 0, 1)


def test_a_table_on_a_card_is_read_again_only_when_it_changes(card):
    x, y = torch.ones(16), torch.ones(16)
    table = torch.tensor([x.data_ptr()])

    class Table(torch.Tensor):
        device = torch.device("cuda", 0)

    x.clone().requires_grad_().exp()
    for versions in [(1, 0), (2, 0), (2, 1)]:
        if versions == (2, 1):
            table.fill_(y.data_ptr())
        fill[(1,)](table.as_subclass(Table), 16, "row")
        assert (x._version, y._version) == versions
    assert len(card.launches) == 3


@pytest.mark.parametrize("kind", ["inference", "wrapped"])
def test_a_table_without_a_version_is_read_at_each_launch(card, monkeypatch, kind):
    monkeypatch.setattr(graphs, "_looks", itertools.count(1))
    x = torch.ones(16, requires_grad=True)
    results = [x.exp(), x.exp()]
    with torch.inference_mode(kind == "inference"):
        table = torch.zeros(1, dtype=torch.int64)
        for y in results:
            fill[(1,)](OnCard(table.fill_(y.data_ptr())), 16, "row")
    assert [y._version for y in results] == [1, 1]


@pytest.mark.parametrize("graph", ["none", "alive", "run"])
def test_a_table_is_read_if_any_thread_uses_autograd(graph):
    program = f"""
import threading, torch
from despina._device import graphs
x, answers = torch.ones(16, requires_grad=True), []
def ask():
    thread = threading.Thread(target=lambda: answers.append(graphs.has_other_thread_a_graph()))
    thread.start(), thread.join()
ask()
y = x.exp() if {graph != "none"} else None
if {graph == "run"}:
    y = y.sum().backward()
ask()
assert answers == [False, {graph != "none"}], answers
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_thread_without_autograd_writes_through_a_table_on_a_card(card):
    y = torch.ones(16, requires_grad=True).exp()
    table = OnCard(torch.tensor([y.data_ptr()]))

    def launch_twice():
        graphs.has_other_thread_a_graph()  # as the first such launch of a process does
        for _ in range(2):
            fill[(1,)](table, 16, "row")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(launch_twice).result()
    assert y._version == 2


@despina.jit
def put_deep(table, DEPTH: tl.constexpr):
    for _ in tl.static_range(DEPTH):
        table = tl.load(table).to(tl.pointer_type(tl.int64))
    tl.store(tl.load(table + 1).to(tl.pointer_type(tl.float32)), 7.0)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_table_may_be_found_through_other_tables(device, depth):
    y = torch.ones(16, device=device, requires_grad=True).exp()
    tables = [torch.tensor([0, y.data_ptr()], device=device)]
    for _ in range(depth):
        tables.append(torch.tensor([tables[-1].data_ptr()], device=device))
    put_deep[(1,)](tables[-1], depth)
    assert y[0] == 7 and not any(table._version for table in tables)
    with pytest.raises(RuntimeError, match=MODIFIED):
        y.sum().backward()


def test_a_tensor_is_not_kept_alive():
    tensors = [torch.ones(16), torch.ones(16)]
    launch(tensors, 16, "row")
    storage = weakref.ref(tensors.pop().untyped_storage())
    assert storage() is None


@pytest.mark.backends("native", "native:baseline", "reference")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [torch.zeros, lambda n: np.zeros(n, np.float32)], ids=["t", "a"])
def test_a_write_raises_exactly_when_it_leaves_its_storage(backend, form, make):
    whole = make(30), make(30)
    views = [each[10:12] for each in whole]
    launch(views, 20, form)
    assert [each.tolist() for each in whole] == [[0] * 10 + [5] * 20] * 2
    with pytest.raises(ExecutionError, match=r"test_pointer_tables.py:\d+:.*out-of-bounds"):
        launch(views, 21, form)


@pytest.mark.backends("native", "reference")
def test_memory_that_is_no_tensor_may_be_written(backend):
    @despina.jit
    def put_deeper(tables):
        table = tl.load(tables).to(tl.pointer_type(tl.int64))
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 7.0)

    raw, x = (ctypes.c_float * 16)(), torch.zeros(16)
    fill[(2,)](torch.tensor([ctypes.addressof(raw), x.data_ptr()]), 16, "row")
    assert list(raw) == x.tolist() == [5] * 16
    inner = torch.tensor([x.data_ptr()])
    put_deeper[(1,)](torch.tensor([inner.data_ptr()]))
    assert x[0] == 7


@pytest.mark.backends("native", "reference", "sim:sm_90")
@pytest.mark.parametrize("address", [0, 4096, 2**46, 2**62])
def test_a_wild_load_raises_and_the_process_goes_on(backend, address):
    x, out = torch.ones(1), torch.zeros(1)
    table = torch.tensor([x.data_ptr(), out.data_ptr()])
    with pytest.raises(ExecutionError):
        copy_between[(1,)](torch.tensor([address]), table)
    copy_between[(1,)](table, table)
    assert out.item() == 2


def test_a_tensor_that_only_autograd_holds_is_found(device):
    y = torch.ones(16, device=device, requires_grad=True).exp()
    loss, table = y.sum(), torch.tensor([y.data_ptr()], device=device)
    del y
    fill[(1,)](table, 16, "row")
    with pytest.raises(RuntimeError, match=MODIFIED):
        loss.backward()


def test_a_frozen_tensor_is_found():
    model = torch.nn.Linear(16, 1)
    gc.freeze()
    try:
        fill[(1,)](torch.tensor([model.weight.data_ptr()]), 16, "row")
        before = model.weight._version
        fill[(1,)](torch.tensor([model.weight.data_ptr()]), 16, "row")
    finally:
        gc.unfreeze()
    assert model.weight._version == before + 1
