"""What the reference evaluator promises beyond the other back ends: exact answers, clear faults."""

import pytest
import torch

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.backends("reference")


@despina.jit
def copy_shifted(source, target, load_shift, store_shift, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(target + i + store_shift, tl.load(source + i + load_shift))


@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        ((3, 0), r"load at element \[5\], in program \(1, 0, 0\): offset 16 from 'source', "),
        ((0, -2), r"store at element \[0\], in program \(0, 0, 0\): offset -2 from 'target', "),
    ],
)
def test_an_access_out_of_bounds_names_the_tensor_and_the_offset(device, shifts, message):
    # Tensors far apart, so that the stray access cannot land in the other.
    source, target = (
        torch.frombuffer(bytearray(256), dtype=torch.int32, count=16, offset=64) for _ in range(2)
    )
    with pytest.raises(Exception, match=message + "whose storage holds offsets 0 to 15") as caught:
        copy_shifted[(2,)](source, target, *shifts, 8)
    assert "test_evaluator.py:" in str(caught.value)


def test_a_view_may_reach_the_rest_of_its_storage(device):
    whole, target = torch.arange(32), torch.zeros(8, dtype=torch.int64)
    copy_shifted[(1,)](whole[16:20], target, -16, 0, 8)
    assert target.tolist() == list(range(8))


@despina.jit
def follow_address(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


def test_a_loaded_address_may_point_to_any_tensor_but_not_to_nothing(device):
    hidden, out = torch.tensor([2.5]), torch.zeros(1)
    follow_address[(1,)](torch.tensor([hidden.data_ptr()]), out)
    assert out.item() == 2.5
    with pytest.raises(Exception, match="address 0x40 is in no tensor"):
        follow_address[(1,)](torch.tensor([64]), out)


def test_a_misaligned_descriptor_offset_is_an_error_as_on_a_card(device):
    @despina.jit
    def read(source, out, start):
        tl.store(out + tl.arange(0, 8), source.load([start]))

    source, out = TensorDescriptor.from_tensor(torch.arange(32.0), [8]), torch.zeros(8)
    with pytest.raises(Exception, match="which is 4 elements, but is 6"):
        read[(1,)](source, out, 6)


def test_a_gather_past_its_axis_gives_zero(device):
    @despina.jit
    def pick(out):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.gather(i, 2 * i, 0))

    out = torch.ones(4, dtype=torch.int32)
    pick[(1,)](out)
    assert out.tolist() == [0, 2, 0, 0]


@despina.jit
def square(x, out, PRECISION: tl.constexpr):
    i = tl.arange(0, 1)[:, None]
    value = tl.load(x + i)
    tl.store(out + i, tl.dot(value, value, input_precision=PRECISION))


@pytest.mark.parametrize(("precision", "kept"), [("tf32", 1 + 2**-10), ("ieee", 1 + 3 * 2**-11)])
def test_tf32_truncates_its_operands(device, precision, kept):
    out = torch.zeros(1)
    square[(1,)](torch.tensor([1 + 3 * 2**-11]), out, precision)
    assert out.item() == kept * kept


def test_a_fused_multiply_add_rounds_once(device):
    @despina.jit
    def fuse(x, out):
        tl.store(out, tl.fma(tl.load(x), tl.load(x + 1), tl.load(x + 2)))

    # The product lies halfway between two floats, and the addend is too small for a double to see.
    out = torch.zeros(1)
    fuse[(1,)](torch.tensor([1 + 2**-12, 1 + 2**-12, 2**-80]), out)
    assert out.item() == 1 + 2**-11 + 2**-23


def test_a_half_precision_sum_is_pairwise(device):
    @despina.jit
    def total(x, out):
        tl.store(out, tl.sum(tl.load(x + tl.arange(0, 4096))))

    # Adding one at a time would stop at 2048.
    out = torch.zeros(1, dtype=torch.float16)
    total[(1,)](torch.ones(4096, dtype=torch.float16), out)
    assert out.item() == 4096


def test_a_false_hint_is_not_blamed_on_the_compiler(device):
    @despina.jit
    def lie(out, start):
        tl.store(out + tl.arange(0, 4), tl.multiple_of(start, 16) + tl.arange(0, 4))

    out = torch.zeros(4, dtype=torch.int32)
    lie[(1,)](out, 3)
    assert out.tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize("symbol", ["__nv_powf", "__nv_sin", "__nv_nothing"])
def test_a_library_call_must_match_a_function(device, symbol):
    @tl.core.extern
    def function(x, _semantic=None):
        forms = {(tl.float32,): (symbol, tl.float32)}
        return tl.core.extern_elementwise("", "", [x], forms, True, _semantic=_semantic)

    @despina.jit
    def call(x):
        tl.store(x, function(tl.load(x)))

    with pytest.raises(Exception, match=rf"no function {symbol}\(f32\) -> f32"):
        call[(1,)](torch.ones(1))
