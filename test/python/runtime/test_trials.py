"""Tuning never writes the user's memory: it leaves no trace, and undoes nobody else's writes."""

import contextlib
import resource
import subprocess
import sys
import warnings

import hypothesis
import numpy
import pytest
import torch
from hypothesis import strategies as st

import despina
import despina.language as tl
from despina._launch.tuning import copies
from despina.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True)
def forgetful(monkeypatch):
    monkeypatch.setenv("DESPINA_CACHE_AUTOTUNING", "0")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*cannot be tuned")
        yield


def tuned(kernel, meanwhile=lambda: None, hook=None, **options):
    """Runs each trial twice, with something else going on between the two."""

    def bench(call, quantiles):
        call()
        meanwhile()
        call()
        return [1.0] * len(quantiles)

    configs = [despina.Config({"BLOCK": block}, pre_hook=hook) for block in (16, 32)]
    return despina.autotune(configs, [], do_bench=bench, **options)(kernel)


@despina.jit
def add_one(x, out, step, n, BLOCK: tl.constexpr):
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        tl.store(out + i * step, tl.load(x + i * step, mask=i < n) + 1, mask=i < n)


@despina.jit
def count(totals, bins, BLOCK: tl.constexpr):
    tl.atomic_add(totals + tl.load(bins + tl.arange(0, 16)), 1.0)


@pytest.mark.backends("native")
@hypothesis.settings(suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture])
@hypothesis.given(
    st.integers(0, 40), st.integers(0, 40), st.sampled_from([-2, 2, 4]), st.booleans(), st.data()
)
def test_any_two_views_end_as_after_one_launch(backend, source, target, step, is_torchs, data):
    """The kernel keeps to even elements, from views of one element, and another writer to odd."""
    options = {
        "restore_value": data.draw(st.sampled_from([[], ["x", "out"]])),
        "hook": data.draw(st.sampled_from([None, lambda named: None])),
    }
    outcomes = []
    for is_tuned in (True, False):
        memory = numpy.arange(400, dtype="float32")
        whole = torch.from_numpy(memory) if is_torchs else memory
        x, out = (whole[100 + 2 * start :][:1] for start in (source, target))
        odd = memory[1::2]
        if is_tuned:
            tuned(add_one, lambda odd=odd: numpy.add(odd, 1, odd), **options)[(1,)](x, out, step, 9)
        else:
            add_one[(1,)](x, out, step, 9, 16)
            odd += 2
        outcomes.append(memory.tolist())
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("index", [torch.int8, torch.int32, torch.int64])
def test_an_index_that_is_loaded_may_lead_past_the_view(device, index):
    totals, bins = torch.zeros(4, 16, device=device), torch.arange(0, 48, 3).to(device, index)
    kernel = tuned(count, lambda: totals[0].add_(1))
    kernel[(1,)](totals[1], bins)
    assert totals.view(-1).tolist() == [2] * 16 + [1, 0, 0] * 16
    assert len(kernel.configs_timings) == 2


def test_copies_overlap_and_are_aligned_as_the_originals(device):
    def look(named):
        seen.add((named["out"].data_ptr() - named["x"].data_ptr(), named["x"].data_ptr() % 256))

    seen, x = set(), torch.zeros(64, device=device)
    tuned(add_one, hook=look)[(1,)](x[1:], x[4:], 1, 2)
    assert seen == {(12, x[1:].data_ptr() % 256)}


def test_hooks_write_to_copies(device):
    def scribble(named, reset_only=False, exception=None):
        if not reset_only:
            named["x"].add_(100)

    x, out = torch.ones(16, device=device), torch.zeros(16, device=device)
    kernel = tuned(add_one, pre_hook=scribble, post_hook=scribble)
    kernel.configs.append(despina.Config({"BLOCK": 16}, num_warps=64))
    kernel[(1,)](x, out, 1, 16)
    assert (x.tolist(), out.tolist(), x._version) == ([1] * 16, [2] * 16, 0)


@despina.jit
def add_block(block, BLOCK: tl.constexpr):
    block.store([0], block.load([0]) + tl.full([BLOCK], 1, tl.float32))


def test_a_hook_that_sets_a_block_shape_writes_once(device):
    def prepare(named):
        named["block"].block_shape = [named["BLOCK"]]
        named["block"].base.add_(10)

    x = torch.zeros(16, device=device)
    kernel, block = tuned(add_block, hook=prepare), TensorDescriptor.from_tensor(x, [4])
    assert len(kernel.warmup(block, grid=(1,))) == 2
    kernel.run(block, grid=(1,), warmup=True)
    kernel[(1,)](block)
    assert x.tolist() == [11] * 16


def test_a_tensor_that_a_heuristic_supplies(device):
    x = torch.zeros(16, device=device)
    tuned(despina.heuristics({"x": lambda _: x, "out": lambda _: x})(add_one))[(1,)](step=1, n=16)
    assert x.tolist() == [1] * 16


class Doubling(despina.KernelInterface):
    def __init__(self, fn):
        self.fn, self.arg_names = fn, fn.arg_names

    def run(self, x, out, step, n, **kwargs):
        return self.fn.run(x, out, step, 2 * n, **kwargs)


def test_a_wrapper_that_changes_the_arguments(device):
    x = torch.zeros(32, device=device)
    tuned(Doubling(add_one))[(1,)](x[:16], x[:16], 1, 16)
    assert x.tolist() == [1] * 32


@despina.jit
def through_a_table(table, BLOCK: tl.constexpr):
    tl.atomic_add(tl.load(table).to(tl.pointer_type(tl.float32)), 1.0)


@despina.jit
def through_an_integer(address, BLOCK: tl.constexpr):
    tl.atomic_add(address.to(tl.pointer_type(tl.float32)), 1.0)


@despina.jit
def through_an_annotation(address: tl.pointer_type(tl.float32), model, BLOCK: tl.constexpr):
    tl.atomic_add(address, 1.0)


@despina.jit
def through_a_difference(a, b, BLOCK: tl.constexpr):
    tl.atomic_add(a + (b.to(tl.int64) - a.to(tl.int64)) // 4, 1.0)


UNTRACEABLE = {
    through_a_table: lambda x: [torch.tensor([x.data_ptr()], device=x.device)],
    through_an_integer: lambda x: [x.data_ptr()],
    through_an_annotation: lambda x: [x.data_ptr(), x],
    through_a_difference: lambda x: [torch.zeros_like(x), x],
}


@pytest.mark.backends("native", "cuda")
@pytest.mark.parametrize("kernel", UNTRACEABLE, ids=lambda kernel: kernel.__name__)
def test_a_write_that_cannot_be_redirected_gets_no_trial(device, kernel):
    if kernel is through_an_integer and (device == "cpu") == torch.cuda.is_available():
        pytest.skip("a kernel with no tensor runs on the default device")
    x = torch.zeros(1, device=device)
    with pytest.warns(RuntimeWarning, match=r"test_trials.py:\d+: .* because it writes"):
        tuned(kernel)[(1,)](*UNTRACEABLE[kernel](x))
    assert x.item() == 1


@pytest.mark.backends("native")
def test_no_trial_strays_far_from_a_copy(backend):
    @despina.jit
    def afar(a, distance, BLOCK: tl.constexpr):
        tl.store(a + distance, 1.0)

    with pytest.warns(RuntimeWarning, match="far outside"), pytest.raises(despina.TritonError):
        tuned(afar)[(1,)](torch.zeros(1), 2**40)


@pytest.mark.backends("native")
def test_there_is_no_trial_without_room_for_it(backend, monkeypatch):
    monkeypatch.setattr(copies, "host_room", lambda: 0)
    x = torch.zeros(1 << 22)
    with pytest.warns(RuntimeWarning, match="no room for a copy"):
        tuned(add_one)[(1,)](x, x, 1, len(x))
    assert x.eq(1).all()


@pytest.mark.backends("native")
@pytest.mark.parametrize("way", ["row", "indexed row", "indexed file", "indexed row of no file"])
def test_one_row_of_a_huge_file_is_tuned_alone(backend, tmp_path, way):
    table = numpy.memmap(tmp_path / "a table", "float32", "w+", 100, (1 << 16, 1 << 12))
    if way.endswith("no file"):
        (tmp_path / "a table").unlink()
    kernel, arguments = tuned(count), (table[9], numpy.arange(16))
    if way == "row":
        kernel, arguments = tuned(add_one), (table[9], table[9], 1, 16)
    elif way == "indexed file":
        arguments = torch.from_numpy(table), numpy.arange(16) + (9 << 12)
    kernel.warmup(*arguments, grid=(1,))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    kernel[(1,)](*arguments)
    assert (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) << 10 < table.nbytes // 8
    assert table[9, :17].tolist() == [1] * 16 + [0] and len(kernel.configs_timings) == 2


@pytest.mark.backends("native")
def test_each_trial_reads_what_a_file_holds(backend, tmp_path):
    table, seen = numpy.memmap(tmp_path / "table", "float32", "w+", 100, (1 << 22,)), []
    table[-16:] = 5
    kernel = tuned(count, post_hook=lambda named, exception: seen.append(named["totals"][-1]))
    kernel[(1,)](table[-16:], numpy.arange(16))
    assert (seen, table[-1]) == ([6] * 4, 6)


@pytest.mark.backends("native")
def test_another_process_writes_the_same_file(backend, tmp_path):
    def write_elsewhere():
        program = "import sys; f = open(sys.argv[1], 'r+b'); f.seek(64); f.write(b'\\7' * 64)"
        subprocess.run([sys.executable, "-S", "-c", program, table.filename], check=True)

    table = numpy.memmap(tmp_path / "table", "int8", "w+", shape=(2, 64))
    tuned(add_one, write_elsewhere, reset_to_zero=["out"])[(1,)](table[0], table[0], 1, 64)
    assert table.tolist() == [[1] * 64, [7] * 64]


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"reset_to_zero": ["out"]}, {"hook": lambda named: None}])
@pytest.mark.parametrize("is_all_pinned", [False, True])
def test_a_pending_copy_to_pinned_memory_is_kept(options, is_all_pinned):
    x, host = torch.ones(16, device="cuda"), torch.zeros(64).pin_memory()
    x = x.cpu().pin_memory() if is_all_pinned else x
    sevens, kernel = torch.full((64,), 7.0, device="cuda"), tuned(add_one, **options)
    kernel.warmup(x, host, 1, 16, grid=(1,))
    torch.cuda._sleep(10**8)
    host.copy_(sevens, non_blocking=True)
    kernel[(1,)](x, host[:32], 1, 16)
    torch.cuda.synchronize()
    assert host.tolist() == [2] * 16 + [0 if "reset_to_zero" in options else 7] * 16 + [7] * 32


@pytest.mark.gpu
@pytest.mark.parametrize("has_stream", [False, True])
def test_cupys_arrays_are_copied_too(has_stream):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) if has_stream else contextlib.nullcontext():
        x, kinds = cupy.zeros((2, 16), "float32"), set()
        kernel = tuned(add_one, hook=lambda named: kinds.add(type(named["x"])), reset_to_zero=["x"])
        kernel.do_bench = None
        kernel[(1,)](x[0], x[0], 1, 32)
        assert (x.tolist(), kinds) == ([[1] * 16] * 2, {cupy.ndarray})


def test_a_hook_sees_the_attributes_of_a_tensor(device):
    out = torch.zeros(32, device=device)
    out.start = 4.0
    kernel = tuned(add_one, hook=lambda args: args["out"].fill_(args["out"].start))
    kernel[(1,)](out, out, 1, 32)
    assert out.tolist() == [5] * 32
