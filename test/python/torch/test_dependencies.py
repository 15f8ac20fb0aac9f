"""A compiled function follows what its kernels read, and the size of their tensors."""

import threading
from types import SimpleNamespace

import pytest
import sympy
import torch
import triton
import triton.language as tl
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.codegen import wrapper
from torch._inductor.codegen.common import SizeArg, TensorArg
from torch._inductor.graph import GraphLowering
from torch._inductor.ir import Buffer, FixedLayout
from torch._inductor.virtualized import V

GAIN = tl.constexpr(2)
BITS = 1


@triton.constexpr_function
def levels():
    return 2**BITS


@triton.jit
def gained(x):
    return x * GAIN * levels()


@triton.jit
def amplify(x, out):
    tl.store(out, gained(tl.load(x)))


def launched(x):
    out = torch.empty_like(x)
    amplify[(1,)](x, out)
    return out


@torch.library.triton_op("despina_test::amplify", mutates_args=())
def as_operator(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    torch.library.wrap_triton(amplify)[(1,)](x, out)
    return out


@pytest.mark.backends("native", "cuda")
@pytest.mark.parametrize("function", [launched, as_operator], ids=["launch", "operator"])
def test_a_changed_global_is_traced_again(device, monkeypatch, function):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(lambda x: function(x), backend=counter, fullgraph=True)
    x = torch.ones(1, device=device)
    assert (compiled(x).item(), compiled(x).item(), counter.frame_count) == (4, 4, 1)
    monkeypatch.setitem(globals(), "GAIN", tl.constexpr(3))
    assert compiled(x).item() == 6
    monkeypatch.setitem(globals(), "BITS", 2)
    assert (compiled(x).item(), compiled(x).item(), counter.frame_count) == (12, 12, 3)


IS_LOUD = threading.Event()


@triton.constexpr_function
def volume():
    return 1 + IS_LOUD.is_set()


@triton.constexpr_function
def twice_the_volume():
    return 2 * volume()


@triton.jit
def play(x, out):
    tl.store(out, tl.load(x) * twice_the_volume())


@pytest.mark.backends("native", "cuda")
def test_state_that_inductor_cannot_copy_stays_out_of_the_graph(device, request):
    def played(x):
        out = torch.empty_like(x)
        play[(1,)](x, out)
        return out

    request.addfinalizer(IS_LOUD.clear)
    x = torch.ones(1, device=device)
    with pytest.raises(Exception, match=r"'IS_LOUD'.*Inductor cannot copy"):
        torch.compile(lambda x: played(x), fullgraph=True)(x)
    compiled = torch.compile(played)
    assert compiled(x).item() == 2
    IS_LOUD.set()
    assert compiled(x).item() == 4


@pytest.mark.parametrize("cpp_wrapper", [False, True])
def test_a_kept_cubin_is_told_which_tensors_are_large(cpp_wrapper):
    graph = GraphLowering(torch.fx.symbolic_trace(lambda: None), cpp_wrapper=cpp_wrapper)
    for name, size in {"small": 2**20, "large": 2**31}.items():
        layout = FixedLayout(torch.device("cpu"), torch.int8, [size])
        graph.name_to_buffer[name] = Buffer(name=name, layout=layout)
    graph.scheduler = SimpleNamespace(name_to_buf={}, get_buffer_layout=lambda name: layout)
    arguments = [TensorArg(name, name, torch.int8) for name in ("small", "large")]
    with V.set_graph_handler(graph):
        attrs = wrapper.config_of([*arguments, SizeArg("n", sympy.Integer(3))], indices=[0, 1, 2])
    signature = {"x": "*i8", "out": "*i8"}
    source = triton.compiler.ASTSource(amplify, signature, attrs=attrs)
    assert source._large_parameters() == ([1] if cpp_wrapper else [])


@triton.jit
def first_of_rows(x, out, pitch):
    tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0) * pitch))


@pytest.mark.gpu
@pytest.mark.parametrize("dynamic", [False, True])
def test_offsets_do_not_wrap_under_cpp_wrapper(dynamic):
    def firsts(x):
        out = torch.empty(3, dtype=x.dtype, device=x.device)
        first_of_rows[(3,)](x, out, x.stride(0))
        return out

    compiled = torch.compile(firsts, fullgraph=True, dynamic=dynamic, options={"cpp_wrapper": True})
    for pitch in (64, 2**30 + 64):
        x = torch.empty((3, pitch), dtype=torch.int8, device="cuda")
        x[:, 0] = torch.tensor([1, 2, 3])
        assert compiled(x).tolist() == [1, 2, 3]
