"""Autograd hears of a kernel's writes, and the ways in which libraries work in place still work."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.utils.checkpoint

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor

MODIFIED = "modified by an inplace operation"


@despina.jit
def scale(x, out, factor):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(x + i) * factor)


@despina.jit
def by_atomic(x, out):
    tl.atomic_add(out, tl.load(x))


@despina.jit
def by_descriptor(x, out):
    out.store([0], tl.load(x + tl.arange(0, 16)))


@despina.jit
def by_tuple(pair):
    tl.store(pair[1], tl.load(pair[0]))


@despina.jit
def by_integer(x, out):
    tl.store((out.to(tl.int64) + 4).to(tl.pointer_type(tl.float32)), tl.load(x))


@despina.jit
def by_difference(scratch, out):
    tl.store(scratch + (out.to(tl.int64) - scratch.to(tl.int64)) // 4, 5.0)


def by_handle(x, out):
    scale.warmup(x, out, 2.0, grid=(1,))[(1,)](x, out, 2.0)


WRITES = {
    "store": lambda x, out: scale[(1,)](x, out, 2.0),
    "view": lambda x, out: by_atomic[(1,)](x, out[3:]),
    "detached": lambda x, out: scale[(1,)](x, out.detach(), 2.0),
    "descriptor": lambda x, out: by_descriptor[(1,)](x, TensorDescriptor.from_tensor(out, [16])),
    "tuple": lambda x, out: by_tuple[(1,)]((x, out)),
    "wrapper": lambda x, out: by_atomic[(1,)](x, despina.reinterpret(out, tl.int32)),
    "integer": lambda x, out: by_integer[(1,)](x, out),
    "difference": lambda x, out: by_difference[(1,)](torch.zeros_like(x), out),
    "run": lambda x, out: scale.run(x, out, 2.0, grid=(1,), warmup=False),
    "handle": by_handle,
}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("how", WRITES)
@pytest.mark.backends("native", "cuda")
def test_backward_refuses_what_a_kernel_overwrote(device, how, mode):
    x = torch.ones(16, device=device, requires_grad=True)
    for _ in range(2):  # the second launch takes the shortcut
        y = x.exp()
        with mode():
            WRITES[how](x, y)
        assert x._version == 0
        with pytest.raises(RuntimeError, match=MODIFIED):
            y.sum().backward()


def test_compiling_is_no_write():
    x = torch.ones(16)
    scale.warmup(x, x, 2.0, grid=(1,))
    assert x._version == 0


def test_an_inference_tensor_has_no_version_to_raise():
    with torch.inference_mode():
        x = torch.ones(16)
    scale[(1,)](x, x, 2.0)
    assert x.tolist() == [2] * 16


class Double(torch.autograd.Function):
    """In place both ways and without `mark_dirty`, as kernel libraries are written."""

    @staticmethod
    def forward(context, x, workspace):
        context.save_for_backward(x, workspace)
        scale[(1,)](x, workspace, 1.0)
        scale[(1,)](x, x, 2.0)
        return x.view(-1)

    @staticmethod
    def backward(context, gradient):
        x, workspace = context.saved_tensors
        scale[(1,)](gradient.contiguous(), workspace, 2.0)
        scale[(1,)](workspace, x, 1.0)
        return x.clone(), None


def test_a_function_may_overwrite_what_only_it_saved():
    x = torch.ones(16, requires_grad=True)
    y = Double.apply(Double.apply(x + 1, torch.zeros(16)) + 1, torch.zeros(16)).sum()
    for retains in (True, True, False):
        y.backward(retain_graph=retains)
    assert x.grad.tolist() == [12] * 16


def test_a_function_may_overwrite_one_part_of_a_packed_tensor():
    x = torch.ones(32, requires_grad=True)
    q, k = (x + 1).chunk(2)
    before = k * k
    (before + Double.apply(q, torch.zeros(16)) + k).sum().backward()
    assert x.grad.tolist() == [2] * 16 + [5] * 16


@pytest.mark.parametrize("size", [16, 32])
def test_a_function_may_not_overwrite_what_another_node_saved(size):
    y = Double.apply(torch.ones(size, requires_grad=True).exp()[:16], torch.zeros(16))
    with pytest.raises(RuntimeError, match=MODIFIED):
        y.sum().backward()


class Write(torch.autograd.Function):
    """Its forward pass writes 16 elements from the first of `target`, and then saves that."""

    @staticmethod
    def forward(context, x, target, step=1):
        fill[(1,)](target, step)
        context.save_for_backward(target)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].flatten()[0], None, None


@despina.jit
def fill(target, step):
    tl.store(target + tl.arange(0, 16) * step, 3.0)


#: Of a packed tensor: what is saved, what is written and with which step, and whether they meet.
PARTS = {
    "all": (lambda p: p[:16], lambda p: p, 1, True),
    "the same part": (lambda p: p[:16], lambda p: p[:16], 1, True),
    "one element": (lambda p: p[15:31], lambda p: p[:16], 1, True),
    "past the view": (lambda p: p[15:31], lambda p: p[:1], 1, True),
    "a neighbour": (lambda p: p[16:], lambda p: p[:16], 1, False),
    "between": (lambda p: p[1::2], lambda p: p[::2], 2, False),
}


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("by_function", [False, True])
@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.backends("native", "cuda")
def test_a_function_is_judged_by_the_bytes_that_it_writes(
    device, parts, by_function, requires_grad
):
    saved, written, step, do_meet = PARTS[parts]
    x = torch.ones(16, device=device, requires_grad=True)
    packed = torch.ones(32, device=device, requires_grad=requires_grad) + 2
    before = Keep.apply(x, saved(packed)) if by_function else x * saved(packed)
    y = Write.apply(before, written(packed), step)
    loss = (y * written(packed).flatten()[0]).sum()  # what is saved afterwards is intact
    with pytest.raises(RuntimeError, match=MODIFIED) if do_meet else contextlib.nullcontext():
        assert torch.autograd.grad(loss, x)[0].tolist() == [27] * 16


class Keep(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.save_for_backward(factor)
        return x * factor

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0], None


def test_each_layer_may_write_and_save_its_own_row():
    y = x = torch.ones(16, requires_grad=True)
    for row in torch.zeros(3, 16):
        y = Write.apply(y, row)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [27] * 16


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_packed_tensor_may_be_written_under_checkpointing(reentrant):
    def layer(x):
        q, k = (x + 1).chunk(2)
        return k * k + Write.apply(k, q) + k

    x = torch.ones(32, requires_grad=True)
    torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=reentrant).sum().backward()
    assert x.grad.tolist() == [0] * 16 + [8] * 16


@pytest.mark.parametrize("saves_it_too", [False, True])
@pytest.mark.parametrize("size", [16, 32])
def test_a_backward_pass_may_not_overwrite_what_another_node_saved(size, saves_it_too):
    x, workspace = torch.ones(16, requires_grad=True), torch.ones(size)[:16]

    class Scribble(Keep):
        @staticmethod
        def backward(context, gradient):
            fill[(1,)](workspace, 1)
            return gradient, None

    y = x * workspace + Scribble.apply(x, workspace if saves_it_too else torch.ones(16))
    with pytest.raises(RuntimeError, match=MODIFIED):
        y.sum().backward()


class Square(torch.autograd.Function):
    """Its backward pass turns what it saved into the gradient, for a result that is tripled."""

    @staticmethod
    def forward(context, x, saves_input):
        context.save_for_backward(x if saves_input else x.repeat(2)[16:])
        return x * x

    @staticmethod
    def backward(context, _):
        for factor in (2.0, 3.0):
            scale[(1,)](*context.saved_tensors * 2, factor)
        return context.saved_tensors[0].view(-1), None


@pytest.mark.parametrize("saves_input", [False, True])
@pytest.mark.backends("native", "cuda")
def test_each_pass_through_a_retained_graph_sees_what_was_saved(device, saves_input):
    x = torch.ones(16, device=device, requires_grad=True)
    y = 3 * Square.apply(x + 1, saves_input).sum()
    passes = [torch.autograd.grad(y, x, retain_graph=retains) for retains in (True, True, False)]
    assert [gradient.tolist() for (gradient,) in passes] == [[12] * 16] * 3


def test_a_retained_pass_may_not_overwrite_what_another_node_saved():
    y = Square.apply(torch.ones(16, requires_grad=True).exp(), True)
    with pytest.raises(RuntimeError, match=MODIFIED):
        y.sum().backward(retain_graph=True)


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
def test_an_operators_implementation_answers_only_to_its_schema():
    """PyTorch's own batch norm saves the running mean that it updates, and declares no write."""

    def normalize(x, weight, bias, mean, variance, *_):
        scale[(1,)](mean, mean, 2.0)
        return x.clone(), mean.clone(), variance.clone()

    x, mean = torch.ones(2, 16, requires_grad=True), torch.ones(16)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("native_batch_norm", normalize, "CPU")
        y = torch.nn.functional.batch_norm(x, mean, torch.ones(16), training=True)
    y.sum().backward()
    assert (mean.tolist(), mean._version) == ([2] * 16, 0)


def on_another_thread(function, nodes=0):
    """That thread makes `nodes` nodes first, since each thread numbers its own."""

    def run():
        for _ in range(nodes):
            torch.ones(1, requires_grad=True).neg()
        return function()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


@pytest.mark.parametrize("elsewhere", ["saving", "writing", "forward", "backward"])
@pytest.mark.parametrize("parts", ["the same part", "a neighbour"])
def test_a_write_is_seen_whichever_thread_runs_what(parts, elsewhere):
    saved, written, _, do_meet = PARTS[parts]
    x, packed = torch.ones(16, requires_grad=True), torch.ones(32) + 2

    def run(step, function, nodes=0):
        return on_another_thread(function, nodes) if step == elsewhere else function()

    def forward():
        before = run("saving", lambda: x * saved(packed), nodes=50)
        y = run("writing", lambda: Write.apply(before, written(packed)))
        return (y * written(packed)).sum()

    def step():
        loss = run("forward", forward)
        return run("backward", lambda: torch.autograd.grad(loss, x)[0].tolist())

    with pytest.raises(RuntimeError, match=MODIFIED) if do_meet else contextlib.nullcontext():
        assert on_another_thread(step) == [27] * 16


class WriteWithSetup(Write):
    @staticmethod
    def forward(x, target):
        fill[(1,)](target, 1)
        return x.clone()

    @staticmethod
    def setup_context(context, inputs, output):
        context.save_for_backward(inputs[1])


class WriteInside(Write):
    @staticmethod
    def forward(context, x, target):
        context.save_for_backward(target)
        return Write.apply(Keep.apply(x, torch.ones(16)), target)


@pytest.mark.parametrize("writer", [Write, WriteWithSetup, WriteInside])
def test_only_the_writer_may_have_saved_what_it_wrote(writer):
    x, part = torch.ones(16, requires_grad=True), torch.ones(32)[:16]
    before = Keep.apply(x, part)
    after = writer.apply(x, part)
    assert torch.autograd.grad(after.sum(), x)[0].tolist() == [3] * 16
    with pytest.raises(RuntimeError, match=MODIFIED):
        before.sum().backward()


@pytest.mark.parametrize("copies", [False, True])
def test_a_retained_pass_gets_nothing_overwritten_from_hooks(copies):
    x, held = torch.ones(16, requires_grad=True), []

    def pack(tensor):
        held.append(tensor)
        return len(held) - 1

    def unpack(number):
        return held[number].clone() if copies else held[number]

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        y = SquareOnce.apply(x + 1, True)
    y = y.sum()
    assert torch.autograd.grad(y, x, retain_graph=True)[0].tolist() == [4] * 16
    with contextlib.nullcontext() if copies else pytest.raises(RuntimeError, match=MODIFIED):
        assert torch.autograd.grad(y, x)[0].tolist() == [4] * 16


class SquareOnce(Square):
    @staticmethod
    def backward(context, _):
        (x,) = context.saved_tensors
        scale[(1,)](x, x, 2.0)
        return x.clone(), None
