"""Arguments as people really pass them."""

import sys
import types

import numpy
import pytest
import torch

import despina
import despina.language as tl
from despina._launch import services
from despina.tools.tensor_descriptor import TensorDescriptor
from mock_driver import OnCard

ON_THE_HOST = pytest.mark.backends("reference", "native", "sim:sm_90")


@despina.jit
def add(x, stride, size, amount, BLOCK: tl.constexpr = 8):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if amount is not None:
        tl.store(x + i * stride, tl.load(x + i * stride, i < size) + amount, i < size)


class CardArray:
    """What CuPy and Numba show of an array, over a tensor's memory."""

    def __init__(self, tensor, base=None):
        self.tensor, self.base = tensor, base
        self.dtype = torch.empty(0, dtype=tensor.dtype).numpy().dtype
        self.__cuda_array_interface__ = {
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * tensor.element_size() for stride in tensor.stride()),
            "typestr": self.dtype.str,
            "data": (tensor.data_ptr(), False),
            "version": 2,
        }

    def __dlpack_device__(self):
        return 2, self.tensor.device.index if self.tensor.is_cuda else 1


@pytest.mark.parametrize(
    "amount",
    [
        True,
        False,
        numpy.bool_(True),
        numpy.int8(-3),
        numpy.uint64(1),
        numpy.int64(2**40),
        numpy.float16(0.5),
        numpy.float32(0.25),
        numpy.float64(1.5),
    ],
    ids=repr,
)
def test_a_scalar_counts_as_its_value(device, amount):
    x = torch.zeros(3, dtype=torch.float64, device=device)
    add[(numpy.int64(1),)](x, numpy.int32(1), numpy.int64(2), amount, numpy.int64(4))
    assert x.tolist() == [float(amount), float(amount), 0]


def test_none_is_known_at_compile_time(device):
    x = torch.zeros(2, device=device)
    add[(1,)](x, 1, 2, None)
    assert x.tolist() == [0, 0]


def test_a_view_starts_at_its_offset(device):
    whole = torch.zeros(4, 5, device=device)
    add[(1,)](whole[1:, 3], 5, 3, 1.0)
    assert whole.nonzero().tolist() == [[1, 3], [2, 3], [3, 3]]


def test_an_empty_tensor_may_be_passed(device):
    x = torch.zeros(2, device=device)
    for empty in (torch.empty(0, device=device), x[2:], x[:0]):
        add[(1,)](empty, 1, 0, 1.0)
    assert x.tolist() == [0, 0]


def test_an_address_and_a_type_are_enough(device):
    x = torch.zeros(3, device=device)
    add[(1,)](types.SimpleNamespace(data_ptr=x[1:].data_ptr, dtype=x.dtype), 1, 2, 1.0)
    assert x.tolist() == [0, 1, 1]


@ON_THE_HOST
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "float32", "float64"])
def test_a_numpy_array_is_changed_in_place(backend, dtype):
    whole = numpy.arange(20).astype(dtype)
    expected = whole.copy()
    for part, step in [(slice(None), 1), (slice(3, None, 4), 4), (slice(15, 2, -2), -2)]:
        add[(3,)](whole[part], step, len(whole[part]), 2)
        expected[part] += 2
    assert whole.tolist() == expected.tolist()


@ON_THE_HOST
def test_numpy_arrays_mix_with_tensors_tuples_and_descriptors(backend):
    @despina.jit
    def kernel(source, target, extras):
        target.store([0, 0], source.load([0, 0]) + tl.load(extras[0]) + tl.load(extras[1]))

    source, target = numpy.arange(16, dtype="float32").reshape(2, 8), torch.zeros(2, 8)
    two = despina.reinterpret(numpy.array(0x40000000, "int32"), tl.float32)
    descriptors = [TensorDescriptor.from_tensor(each, [2, 8]) for each in (source, target)]
    kernel[(1,)](*descriptors, (numpy.array([True]), two))
    assert target.tolist() == (source + 3).tolist()


@pytest.mark.backends("reference", "sim:sm_90")
def test_going_past_a_numpy_array_is_caught(backend):
    with pytest.raises(despina.TritonError, match=r"out.of.bounds|outside"):
        add[(1,)](numpy.zeros(4, "float32"), 1, 5, 1.0)


def test_tuning_leaves_no_trace_in_a_numpy_array(monkeypatch):
    def bench(run, quantiles):
        run()
        return quantiles

    monkeypatch.delenv("DESPINA_BACKEND", raising=False)
    configs = [despina.Config({"BLOCK": block}) for block in (8, 16)]
    x = numpy.ones(8, "int32")
    despina.autotune(configs, [], do_bench=bench, restore_value=["x"])(add)[(1,)](x[::2], 2, 4, 2)
    assert x.tolist() == [3, 1] * 4
    despina.autotune(configs, [], do_bench=bench, reset_to_zero=["x"])(add)[(1,)](x, 1, 8, 2)
    assert x.tolist() == [2] * 8


@pytest.mark.parametrize(
    ("array", "kind", "message"),
    [
        (numpy.frombuffer(bytes(8), "int32"), ValueError, r"int32 and shape \[2\] is read-only"),
        (numpy.zeros(9, "uint8")[1:].view("int32"), ValueError, "not aligned to their 4 bytes"),
        (numpy.zeros(2, ">f4"), TypeError, "cannot take a tensor of >f4"),
        (numpy.zeros(2, "complex64"), TypeError, "cannot take a tensor of complex64"),
        (numpy.array(["a", None]), TypeError, "cannot take a tensor of object"),
    ],
)
def test_an_array_that_will_not_do_is_explained(array, kind, message):
    with pytest.raises(kind, match=rf"test_arguments.py:\d+: .*{message}"):
        add[(1,)](array, 1, 2, 1)


def test_an_array_on_a_card_goes_to_that_card_and_cupys_stream(card, monkeypatch):
    stream_of = lambda device: types.SimpleNamespace(ptr=0x1230 + device)  # noqa: E731
    cupy = types.SimpleNamespace(cuda=types.SimpleNamespace(get_current_stream=stream_of))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    array = CardArray(torch.zeros(4))
    card.layout = "Qif"
    add[(1,)](array, 1, 4, 2.0)
    (launch,) = card.launches
    assert (launch.device, launch.stream) == (1, 0x1231)
    assert launch.parameters == [array.tensor.data_ptr(), 4, 2.0]
    # Each library's tensors follow its own stream, whatever the other's is.
    for tensor, torchs, expected in (array, 8, 0x1231), (OnCard(torch.zeros(4)), 0, 0):
        monkeypatch.setattr(services, "current_stream", lambda device, torchs=torchs: torchs)
        add[(1,)](tensor, 1, 4, 2.0)
        assert card.launches[-1].stream == expected
    with pytest.raises(ValueError, match=r"'amount' .* is on cpu, but 'x' is on cuda:1"):
        add[(1,)](array, 1, 4, numpy.zeros(1))


@pytest.mark.gpu
@pytest.mark.parametrize("interprets", ["0", "1"])
def test_an_array_on_the_card_is_changed_in_place(monkeypatch, interprets):
    monkeypatch.setenv("DESPINA_INTERPRET", interprets)
    whole = torch.zeros(8, device="cuda")
    despina.jit(add.fn)[(1,)](CardArray(whole[1::2], base=CardArray(whole)), 2, 4, 1.0)
    assert whole.tolist() == [0, 1] * 4


@pytest.mark.gpu
def test_a_cupy_array_is_changed_in_place_on_its_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        whole = cupy.zeros(8, "float32")
        add[(1,)](whole[1::2], 2, 4, 1.0)
        assert whole.tolist() == [0, 1] * 4


@pytest.mark.gpu
def test_pinned_memory_may_be_the_only_tensor():
    x = torch.zeros(4, pin_memory=True)
    add[(1,)](x, 1, 4, 1.0)
    torch.cuda.synchronize()
    assert x.tolist() == [1] * 4


@pytest.mark.gpu
def test_the_interpreter_keeps_views_of_a_cuda_tensor_overlapping(monkeypatch):
    monkeypatch.setenv("DESPINA_INTERPRET", "1")

    @despina.jit
    def kernel(whole, tail, empty):
        tl.store(whole + 2, 5)
        tl.store(tail + 1, tl.load(tail) + 1)

    x = torch.zeros(4, dtype=torch.bfloat16, device="cuda")
    kernel[(1,)](torch.nn.Parameter(x), tail=x[2:], empty=x[4:])
    assert x.tolist() == [0, 0, 5, 6]
