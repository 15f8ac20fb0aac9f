"""The path to a card, against a mock of the CUDA driver."""

import gc
import threading

import pytest
import torch

import despina
import despina.language as tl
from despina._launch import services
from despina.runtime.errors import DriverError
from despina.tools.tensor_descriptor import TensorDescriptor
from mock_driver import OnCard

ILLEGAL_ADDRESS = 700
PROCESSORS = 1016


@despina.jit
def copy(source, target):
    tl.store(target, tl.load(source))


@despina.jit
def matmul(a, b, c, steps):
    acc = tl.zeros((128, 128), tl.float32)
    for step in range(steps):
        acc = tl.dot(a.load([0, step * 64]), b.load([0, step * 64]).T, acc)
    i = tl.arange(0, 128)
    tl.store(c + i[:, None] * 128 + i[None, :], acc)


def pair(index=0):
    return [OnCard(torch.zeros(4), index) for _ in range(2)]


def matmul_arguments(rows=128):
    a, b = (OnCard(torch.zeros(rows, 256, dtype=torch.float16)) for _ in range(2))
    descriptors = [TensorDescriptor.from_tensor(tensor, [128, 64]) for tensor in (a, b)]
    return *descriptors, OnCard(torch.zeros(128, 128)), 4


def test_the_driver_gets_the_grid_the_stream_and_each_parameter(card, monkeypatch):
    @despina.jit
    def kernel(pointer, one, narrow, wide, real, flag, nothing, half: tl.float16, N: tl.constexpr):
        pass

    monkeypatch.setattr(services, "current_stream", lambda device: 0x1230 + device)
    tensor = OnCard(torch.zeros(4), 1)
    card.layout = "QiqfBe"
    compiled = kernel[3, 4, 5](tensor, 1, -3, 2**40, 0.5, True, None, 1.5, N=8, num_warps=2)
    parameters = [tensor.data_ptr(), -3, 2**40, 0.5, 1, 1.5]
    assert card.launches == [(1, (3, 4, 5), 64, 0, 0x1231, False, parameters)]
    assert compiled.asm["ptx"].split(".entry")[1].split(")")[0].count(".param") == len(parameters)
    assert (compiled.n_regs, compiled.n_spills) == (40, 6)
    assert (card.controls.cubin_loads, card.controls.ptx_loads) == (1, 0)


def test_a_cooperative_grid_is_launched_as_one(card):
    copy[(2,)](*pair(), launch_cooperative_grid=True)
    assert card.launches[0].cooperative


@pytest.mark.parametrize(
    ("programs", "last_nodes", "last_node_type", "is_beside"),
    [(128, 1, 0, True), (129, 1, 0, False), (1, 2, 0, False), (1, 1, 1, False)],
    ids=["brief", "large grid", "after a join", "after a copy"],
)
def test_a_brief_kernel_of_a_graph_starts_beside_the_one_before(
    card, programs, last_nodes, last_node_type, is_beside
):
    compiled = copy[(1,)](*pair())
    controls = card.controls
    controls.capturing_stream, controls.early_starts = 0x1230, 0
    controls.last_nodes, controls.last_node_type = last_nodes, last_node_type
    compiled[(programs,)](*pair(), stream=0x1230)
    assert (controls.launch_order_edges, controls.early_starts) == (is_beside, not is_beside)


def test_a_new_thread_gets_the_primary_context(card):
    copy[(1,)](*pair())
    thread = threading.Thread(target=lambda: copy[(1,)](*pair()))
    thread.start()
    thread.join()
    assert [launch.device for launch in card.launches] == [0, 0]


def test_a_launch_on_another_card_leaves_the_current_one_alone(card):
    copy[(1,)](*pair(0))
    context = card.current_context()
    copy[(1,)](*pair(1))
    assert [launch.device for launch in card.launches] == [0, 1]
    assert card.current_context() == context


def test_tensors_on_different_devices_are_refused(card):
    with pytest.raises(ValueError, match=r"'source' .* is on cpu, but 'target' is on cuda:0"):
        copy[(1,)](torch.zeros(4), OnCard(torch.zeros(4)))
    with pytest.raises(ValueError, match=r"'target' .* is on cuda:0, which cuda:1 cannot reach"):
        copy[(1,)](pair(1)[0], pair(0)[0])
    assert not card.launches


def test_large_shared_memory_is_asked_for(card):
    compiled = matmul[(1,)](*matmul_arguments(), num_stages=4)
    assert card.launches[0].shared_bytes == compiled.metadata.shared > 48 << 10


def test_a_kernel_that_does_not_fit_the_card_is_out_of_resources(card):
    card.controls.shared_bytes = 1000
    card.controls.max_threads = 128
    with pytest.raises(despina.OutOfResources, match=r"shared memory.* limit: 1000"):
        matmul[(1,)](*matmul_arguments())
    with pytest.raises(despina.OutOfResources, match=r"threads.* 256, .* 128"):
        copy[(1,)](*pair(), num_warps=8)


def test_tensor_maps_follow_the_parameters_and_are_encoded_once(card):
    first, second = matmul_arguments(), matmul_arguments(rows=100)
    recipe = matmul.warmup(*first, grid=None).recipe
    maps = len(recipe["tensor_maps"])
    assert maps >= 2
    card.layout = [*"Qiiq", *"Qiiq", *"Qi", *"III" * bool(recipe["resident_programs"])]
    card.layout += ["3Q"] * maps
    for arguments, rows in ((first, 128), (first, 128), (second, 100)):
        matmul[(1,)](*arguments)
        for descriptor in arguments[:2]:
            assert (descriptor.base.data_ptr(), 256, rows) in card.launches[-1].parameters[-maps:]
    assert card.controls.encodings == 2 * maps


def test_a_persistent_kernel_gets_its_grid_as_parameters(card):
    card.layout = [*"Qiiq", *"Qiiq", *"Qi", *"III"]
    resident = matmul[5000, 3, 2](*matmul_arguments()).recipe["resident_programs"]
    matmul[5, 3](*matmul_arguments())
    assert [(launch.grid, launch.parameters[-3:]) for launch in card.launches] == [
        ((PROCESSORS * resident, 1, 1), [5000, 3, 2]),
        ((15, 1, 1), [5, 3, 1]),
    ]


def test_a_tensor_that_no_map_can_describe_takes_the_general_variant(card):
    arguments = matmul_arguments()
    arguments[0].shape = [0, 256]
    assert matmul[(1,)](*arguments).general_launches == 1
    assert card.controls.encodings == 0


def test_a_driver_error_names_the_kernel(card):
    card.controls.launch_result = ILLEGAL_ADDRESS
    with pytest.raises(DriverError, match="kernel 'copy': CUDA_ERROR_ILLEGAL_ADDRESS: an illegal"):
        copy[(1,)](*pair())


def test_a_missing_driver_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("DESPINA_LIBCUDA", str(tmp_path / "absent.so"))
    with pytest.raises(DriverError, match="Install NVIDIA's driver"):
        copy[(1,)](*pair())


def test_compiling_does_not_initialise_cuda(card):
    source = despina.compiler.ASTSource(copy, {"source": "*fp32", "target": "*fp32"})
    assert despina.compile(source, target="sm_90").asm["cubin"]
    assert card.controls.initializations == 0


def test_a_driver_that_refuses_the_cubin_gets_the_ptx(card):
    card.controls.refuses_cubins = 1
    copy[(1,)](*pair())
    assert (card.controls.ptx_loads, len(card.launches)) == (1, 1)


def test_the_driver_assembles_when_nothing_else_does(card, monkeypatch):
    monkeypatch.setenv("DESPINA_ASSEMBLER", "driver")
    copy[(1,)](*pair())
    assert (card.controls.cubin_loads, card.controls.ptx_loads, len(card.launches)) == (0, 1, 1)


@pytest.mark.parametrize(
    ("capability", "arch", "target"),
    [(90, "", "sm_90a"), (90, "sm_80", "sm_80"), (86, "", "sm_86"), (120, "", "sm_120a")],
)
def test_the_card_and_the_setting_choose_the_target(card, monkeypatch, capability, arch, target):
    card.controls.capability = capability
    monkeypatch.setenv("DESPINA_ARCH", arch)
    compiled = copy[(1,)](*pair())
    assert f".target {target}\n" in compiled.asm["ptx"]
    assert f"for 'sm_{capability}" in compiled.assembler_log


@pytest.mark.parametrize(
    ("capability", "arch", "message"),
    [(75, "", "8.0 or later, got sm_75"), (80, "sm_90", "cannot run on sm_80")],
)
def test_a_card_that_is_too_old_is_refused(card, monkeypatch, capability, arch, message):
    card.controls.capability = capability
    monkeypatch.setenv("DESPINA_ARCH", arch)
    with pytest.raises(ValueError, match=message):
        copy[(1,)](*pair())


@pytest.mark.parametrize("is_captured", [False, True])
def test_dropped_kernels_are_unloaded_unless_a_graph_holds_them(card, monkeypatch, is_captured):
    monkeypatch.setattr(services, "current_stream", lambda device: 8)
    card.controls.capturing_stream = 8 if is_captured else None
    for _ in range(70):
        despina.jit(copy.fn)[(1,)](*pair())
    gc.collect()
    card.controls.capturing_stream = None
    despina.jit(copy.fn)[(1,)](*pair())
    assert card.controls.unloads == 0 if is_captured else card.controls.unloads >= 64


def test_device_properties_come_from_the_driver(card):
    properties = despina.runtime.driver._cuda.utils.get_device_properties(0)
    assert properties["max_shared_mem"] == 227 << 10
    assert properties["multiprocessor_count"] == PROCESSORS
