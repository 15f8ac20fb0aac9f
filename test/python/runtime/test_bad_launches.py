"""A mistake in a launch names the user's line and the actual values, and runs nothing."""

import pytest
import torch

import despina
import despina.language as tl
from despina.runtime.errors import ExecutionError
from despina.tools.tensor_descriptor import TensorDescriptor


@despina.jit
def fill(out, value, count: tl.int32 = 4, BLOCK: tl.constexpr = 4):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, value, mask=i < count)


def circular():
    items = []
    items.append(items)
    return items


MISTAKES = [
    (lambda x: fill[(1,)](x), TypeError, "'value' of kernel 'fill' is missing"),
    (lambda x: fill[(1,)](x, 2, 3, 4, 5), TypeError, "takes 4 arguments, got 5"),
    (lambda x: fill[(1,)](x, 2, value=3), TypeError, "two values for 'value': 2 and 3"),
    (
        lambda x: fill[(1,)](x, 2, block=4),
        KeyError,
        "no parameter .* 'block'. Did you mean 'BLOCK'",
    ),
    (lambda x: fill[(1,)](x, 2, numwarps=4), TypeError, "Did you mean 'num_warps'"),
    (lambda x: fill[(1,)](x, 2, num_warps=3), ValueError, "num_warps .* power of 2, got 3"),
    (lambda x: fill[(1,)](x, 2, num_stages="2"), ValueError, "num_stages .* integer .* got '2'"),
    (lambda x: fill[(1,)](x, {"a": 1}), TypeError, "'value' .* must be a tensor.* Got {'a': 1}"),
    (lambda x: fill[(1,)](bytearray(4), 2), TypeError, "'out' .* must be a tensor.*bytearray"),
    (lambda x: fill[(1,)](x, 2**64), OverflowError, "'value' .* 64 bits: 18446744073709551616"),
    (lambda x: fill[(1,)](x, 2, 2**32), OverflowError, "'count' .* its type, i32: 4294967296"),
    (lambda x: fill[(1,)](x, 2, 1.5), TypeError, "'count' .* annotated as i32, got 1.5"),
    (lambda x: fill[(1,)](x, 2, x), TypeError, r"i32, got a tensor of torch.float32 and shape \[4"),
    (lambda x: fill[(1,)](x.view(torch.complex64), 2), TypeError, "tensor of torch.complex64"),
    (lambda x: fill[(1,)](x.to("meta"), 2), ValueError, "'out' .* has no memory"),
    (lambda x: fill[1](x, 2), TypeError, "grid .* tuple of one to three integers, got 1"),
    (lambda x: fill[()](x, 2), ValueError, r"one to three integers, got \(\)"),
    (lambda x: fill[1, 1, 1, 1](x, 2), ValueError, r"one to three integers, got \(1, 1, 1, 1\)"),
    (lambda x: fill[(2.0,)](x, 2), TypeError, r"must hold integers, got \(2.0,\)"),
    (lambda x: fill[(-1,)](x, 2), ValueError, r"from 0 to 2147483647 along axis 0, got \(-1,\)"),
    (lambda x: fill[(2**70,)](x, 2), ValueError, "from 0 to 2147483647 along axis 0"),
    (lambda x: fill[1, 65536](x, 2), ValueError, r"65535 along axis 1, got \(1, 65536\)"),
    (lambda x: fill[lambda meta: None](x, 2), TypeError, "grid .* got None"),
    (lambda x: fill(x, 2), RuntimeError, r"write fill\[grid\]"),
]


@pytest.mark.parametrize(("launch", "kind", "message"), MISTAKES)
def test_a_bad_launch_is_explained(launch, kind, message):
    out = torch.zeros(4)
    with pytest.raises(kind, match=message) as caught:
        launch(out)
    assert str(caught.value).startswith(f"{__file__}:{launch.__code__.co_firstlineno}: ")
    assert not out.any()
    fill[(1,)](out, 2)
    assert out.tolist() == [2] * 4


def test_a_list_that_holds_itself_is_an_error():
    with pytest.raises(RecursionError):
        fill[(1,)](torch.zeros(4), circular())
    with pytest.raises(RecursionError):
        fill[(1,)](torch.zeros(4), 2, BLOCK=circular())


def test_too_many_warps_is_a_lack_of_resources():
    with pytest.raises(despina.OutOfResources, match=r"threads.* 2048, .* 1024"):
        fill[(1,)](torch.zeros(4), 2, num_warps=64)


@pytest.mark.backends("reference", "sim:sm_90")
def test_going_out_of_bounds_on_the_cpu_names_the_line(device):
    with pytest.raises(ExecutionError, match=r"(?s)test_bad_launches.py:\d+.*tl.store\(out"):
        fill[(1,)](torch.zeros(4), 2, 8, BLOCK=8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: TensorDescriptor.from_tensor(x, [8]), "one rank"),
        (lambda x: TensorDescriptor.from_tensor(x.T, [8, 8]), r"stride of 1.* strides=\[1, 8\]"),
        (lambda x: TensorDescriptor.from_tensor(x[:, 1:], [8, 8]), "base aligned"),
        (lambda x: TensorDescriptor(x, [4, 6], [6, 1], [4, 4]), "multiples of 16 bytes"),
        (lambda x: TensorDescriptor.from_tensor(x.int(), [8, 8], "nan"), "floats to pad"),
    ],
)
def test_a_bad_descriptor_is_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make(torch.zeros(8, 8))


def test_a_descriptor_spoilt_after_it_was_made_is_explained():
    descriptor = TensorDescriptor.from_tensor(torch.zeros(8, 8), [8, 8])
    descriptor.block_shape = [8]
    with pytest.raises(ValueError, match=r"not a valid tensor descriptor.*block_shape=\[8\]"):
        fill[(1,)](descriptor, 2)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("DESPINA_BACKEND", "sim", "one of native, reference, sim:sm_80"),
        ("DESPINA_ARCH", "80", "one of sm_80"),
        ("DESPINA_VERIFY", "2", "0 or 1"),
        ("DESPINA_CACHE_SIZE", "1TB", "a size such as"),
        ("TRITON_F32_DEFAULT", "fast", "one of ieee"),
    ],
)
def test_a_bad_setting_is_explained(monkeypatch, name, value, expected):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} must be {expected}.*got '{value}'"):
        fill[(1,)](torch.zeros(4), 2)
