"""A graph gives what a plain call gives, however a kernel's arguments share memory."""

import re

import aliasing_programs as programs
import pytest
import torch
import triton
import triton.language as tl
from torch._dynamo.testing import CompileCounter
from torch._inductor.utils import run_and_get_code
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.backends("native", "cuda")


@pytest.mark.parametrize("program", programs.ON_VIEWS)
def test_writes_through_views(device, program):
    programs.check(program, torch.compile(program, fullgraph=True), device)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_views_at_offsets_that_vary(device, mode):
    def program(x):
        y = x * 2
        programs.bump[(2,)](y[len(y) // 2], y[-2], y.stride(0), 16)
        return y

    compiled = torch.compile(program, fullgraph=True, dynamic=True)
    with mode():
        for rows in (8, 12):
            programs.check(program, compiled, device, rows)


def test_views_are_updated_in_place(device):
    x = torch.zeros(4, 16, device=device)
    _, (code,) = run_and_get_code(torch.compile(programs.two_halves, fullgraph=True), x)
    assert len(re.findall(r"= empty_strided_\w+\(", code)) == 1 and code.count(".run(") == 2


def test_slices_that_are_read_are_not_copied(device):
    def program(x):
        out = x.new_empty(2)
        programs.sum_rows[(2,)](*(x * 2).chunk(2), out, 16)
        return out

    x = torch.ones(4, 16, device=device)
    out, (code,) = run_and_get_code(torch.compile(program, fullgraph=True), x)
    assert out.tolist() == [96, 96]
    assert len(re.findall(r"= empty_strided_\w+\(", code)) == 2 and code.count(".run(") == 2


def test_a_graph_may_not_overwrite_what_autograd_saved(device):
    compiled = torch.compile(programs.overwrites_what_autograd_saved, fullgraph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compiled(torch.zeros(16, device=device, requires_grad=True)).backward()


def test_views_inside_an_operator_and_under_autograd(device):
    @torch.library.triton_op("despina_test::halves", mutates_args=())
    def halves(x: torch.Tensor) -> torch.Tensor:
        y = x * 2
        torch.library.wrap_triton(programs.bump)[(2,)](y[:2], y[2:], 16, 16)
        return y

    halves.register_autograd(lambda context, gradient: 2 * gradient)
    x = torch.ones(4, 16, device=device, requires_grad=True)
    y = torch.compile(lambda x: halves(x).square(), fullgraph=True)(x)
    y.sum().backward()
    assert (y[:, 0].tolist(), x.grad[:, 0].tolist()) == ([9, 9, 144, 144], [12, 12, 48, 48])


@triton.jit
def double_block(block):
    block.store([0, 0], 2 * block.load([0, 0]))


def test_a_descriptor_of_a_view(device, monkeypatch):
    monkeypatch.setattr("torch.utils._triton.has_triton_tensor_descriptor_host_tma", lambda: True)

    def program(x):
        y = x + 1
        double_block[(1,)](TensorDescriptor.from_tensor(y[1:, 4:8], [4, 8]))
        return y

    programs.check(program, torch.compile(program, fullgraph=True), device)


@pytest.mark.parametrize("program", programs.THROUGH_POINTERS)
def test_a_kernel_that_may_touch_anything_runs_between_graphs(device, program):
    programs.check(program, torch.compile(program), device)
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="a graph cannot know which tensors it touches"):
        programs.check(program, torch.compile(program, fullgraph=True), device)


def test_an_operator_that_may_touch_anything_is_refused(device):
    @torch.library.triton_op("despina_test::step", mutates_args=("x",))
    def step(table: torch.Tensor, x: torch.Tensor) -> None:
        torch.library.wrap_triton(programs.step_through)[(1,)](table, x)

    x = torch.zeros(16, device=device)
    with pytest.raises(RuntimeError, match="a graph cannot know which tensors it touches"):
        torch.compile(lambda *pair: step(*pair))(torch.tensor([x.data_ptr()], device=device), x)
    assert not x.any()


@triton.autotune([triton.Config({"BLOCK": size}) for size in (1024, 4)], [])
@triton.jit
def partial_sums(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + at)))


def test_inductors_trials_leave_nothing_in_an_output(device):
    def total(x):
        partial = torch.zeros_like(x)
        partial_sums[lambda meta: (len(x) // meta["BLOCK"],)](x, partial)
        return partial.sum()

    assert torch.compile(total, fullgraph=True)(torch.ones(1 << 16, device=device)) == 1 << 16


@triton.jit
def scalars(out, plain, wide: tl.float64, count: tl.int64, half: tl.float16):
    tl.store(out, plain)
    tl.store(out + 1, wide)
    tl.store(out + 2, count * 2**30)
    tl.store(out + 3, half)


def test_scalars_have_the_types_of_a_plain_launch(device):
    def program(x):
        out = x.new_zeros(4, dtype=torch.float64)
        scalars[(1,)](out, 0.1, 0.1, 8, 0.1)
        return out

    programs.check(program, torch.compile(program, fullgraph=True), device)


@triton.jit
def copy(x, out):
    tl.store(out, tl.load(x))


def test_a_lazy_sign_is_refused(device):
    def first(x):
        out = torch.empty(1, device=device)
        copy[(1,)](x, out)
        return out

    z = torch.tensor([1 + 2j], device=device)
    for program, given in ((first, z.conj().imag), (lambda z: first(z.conj().imag), z)):
        torch.compiler.reset()
        with pytest.raises(ValueError, match="lazily negated"):
            torch.compile(program)(given)


def test_an_integer_may_not_lead_to_another_tensor(device):
    x, other = torch.zeros(4, device=device), torch.zeros(4, device=device)
    compiled = torch.compile(programs.written_by_distance)
    with pytest.raises(RuntimeError, match="which a graph cannot follow"):
        compiled(x, (other.data_ptr() - x.data_ptr()) // 4)
    assert not other.any()


def test_an_input_that_inductor_would_copy_wrongly_is_refused(device):
    program = programs.old_value_of_the_input
    with pytest.raises(RuntimeError, match="Pass the whole tensor"):
        programs.check(program, torch.compile(program, fullgraph=True), device)


@pytest.mark.parametrize("program", programs.ON_PARTS)
def test_an_input_that_is_part_of_a_tensor(device, program):
    programs.check(program, torch.compile(program), device)


def test_a_whole_input_of_any_size_stays_in_one_graph(device):
    counter = CompileCounter()
    compiled = torch.compile(programs.views_of_an_input, backend=counter, dynamic=True)
    for rows in (4, 6):
        programs.check(programs.views_of_an_input, compiled, device, rows)
    assert counter.frame_count == 1


def test_a_read_past_an_input_is_right_or_refused(device):
    programs.check_reads_past_an_input(device)


def test_a_loaded_index_past_an_input_is_right_or_refused(device):
    programs.check_loaded_index_past_an_input(device)


def test_each_new_integer_is_checked(device):
    programs.check_a_later_distance(device)
