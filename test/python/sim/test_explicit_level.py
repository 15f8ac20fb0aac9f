"""The explicit level stands on its own: its text is all that `despina-opt` needs to emit PTX."""

import re
import struct
import subprocess
from pathlib import Path

import pytest
import torch

import despina
import despina.language as tl
from ptx_launch import Launch, TensorMap, simulate

TWO_CONSUMERS = Path(__file__).parents[2] / "filecheck/gpu/two-consumers.mlir"
CARRIED_BUFFERS = TWO_CONSUMERS.with_name("carried-buffers.mlir")


@pytest.fixture
def emit(request):
    tool = request.config.getoption("--build-dir") / "despina-opt"
    if not tool.exists():
        pytest.skip("despina-opt is not built")

    def run(text, *passes):
        printed = subprocess.check_output([tool, *passes, "--emit-ptx"], input=text, text=True)
        sizes = re.search(r"// threads: (\d+), shared bytes: (\d+)\n", printed)
        return printed[sizes.end() :], int(sizes[1]), int(sizes[2])

    return run


def run_two_consumers(emit, text, depth, seed=0):
    ptx, threads, shared = emit(text, "--allocate-shared", "--insert-barriers")
    a, b = torch.randint(-3, 4, (128, depth)).half(), torch.randint(-3, 4, (depth, 64)).half()
    out, totals = torch.zeros(128, 64), torch.zeros(2, 64)
    maps = [
        TensorMap(a, [depth, 128], [2 * depth], [64, 64], 128),
        TensorMap(b, [64, depth], [128], [64, 64], 128),
    ]
    arguments = [a, b, out, totals, struct.pack("i", depth), *maps]
    simulate(Launch(ptx, arguments, threads=threads, shared_bytes=shared), seed=seed)
    return out, totals, a.float() @ b.float()


@pytest.mark.parametrize("depth", [64, 128, 328])
@pytest.mark.parametrize("seed", range(3))
def test_a_producer_and_two_consumers_written_by_hand(emit, depth, seed):
    out, totals, expected = run_two_consumers(emit, TWO_CONSUMERS.read_text(), depth, seed)
    assert torch.equal(out, expected)
    assert torch.equal(totals, expected.view(2, 64, 64).sum(1))


def test_a_stage_that_one_consumer_frees_for_both_is_caught(emit):
    text = TWO_CONSUMERS.read_text().replace("%empty arrivals 8", "%empty arrivals 4")
    with pytest.raises(despina._C.sim.Fault):
        run_two_consumers(emit, text, 328)


def run_carried_buffers(emit, iterations, *passes):
    ptx, threads, shared = emit(CARRIED_BUFFERS.read_text(), *passes)
    x, out = torch.randint(99, (64,), dtype=torch.int32), torch.zeros(64, dtype=torch.int32)
    arguments = [x, out, struct.pack("i", iterations)]
    simulate(Launch(ptx, arguments, threads=threads, shared_bytes=shared))
    return out - x


@pytest.mark.parametrize("iterations", [0, 1, 2, 5])
def test_buffers_that_a_loop_carries(emit, iterations):
    added = run_carried_buffers(emit, iterations, "--allocate-shared", "--insert-barriers")
    assert added.tolist() == [2 * iterations] * 64


def test_carried_buffers_race_without_their_barriers(emit):
    with pytest.raises(despina._C.sim.Fault, match="race"):
        run_carried_buffers(emit, 2, "--allocate-shared")


@despina.jit
def cooperate(x, out, count):
    """Each line needs all of the program's threads, or exactly one of them."""
    i = tl.arange(0, 1024)
    row = tl.load(x + i)
    tl.store(out + i, tl.cumsum(row) + tl.max(row))
    tl.store(out + 1024 + i, tl.gather(row, row, 0) + tl.atomic_add(count, 1))
    tl.store(out + 2048 + i, row.reshape(32, 32).T.ravel())
    tl.store(out + 3072 + i, tl.histogram(row, 1024))


@pytest.mark.backends("sim:sm_90")
@pytest.mark.parametrize("warps, before", [(1, [1]), (2, [1, 1]), (4, [4]), (4, [4, 2, 2, 4])])
def test_any_code_runs_in_a_partition(emit, device, warps, before):
    """A compiled kernel's body moves to the last partition, behind warps that do nothing."""
    x = torch.randint(1024, (1024,), dtype=torch.int32)
    out, count = torch.zeros(4, 1024, dtype=torch.int32), torch.tensor([7], dtype=torch.int32)
    kernel = cooperate.warmup(x, out, count, grid=(1,), num_warps=warps)
    assert kernel.metadata.num_warps == warps
    head, body = re.fullmatch(
        r"(.*?func\.func[^\n]*)(.*)  return\n}\s*", kernel.asm["gpu"], re.S
    ).groups()
    idle = "{ gpu.proxy_fence }, " * (len(before) - 1)
    head = re.sub(r"warps = \d+", f"warps = {before[0]}", head)
    text = f"{head} gpu.partitions warps {[*before[1:], warps]} {idle} {{ {body} }} return }}"
    ptx, threads, shared = emit(text)
    simulate(Launch(ptx, [x, out, count], threads=threads, shared_bytes=shared))
    want = [x.cumsum(0) + x.max(), x[x] + 7, x.view(32, 32).T.ravel(), x.bincount(minlength=1024)]
    assert torch.equal(out, torch.stack(want).int())
    assert count.item() == 8


@despina.jit
def attend(q, k, v, out, n, BLOCK: tl.constexpr):
    rows, columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, 64)
    query = tl.load(q + rows[:, None] * 64 + columns)
    total = tl.zeros((BLOCK, 64), tl.float32)
    for start in range(0, n, 64):
        at = (start + columns)[:, None] * 64 + columns
        scores = tl.dot(query, tl.load(k + at).T)
        weights = tl.exp2(scores - tl.max(scores, 1)[:, None])
        total = tl.dot(weights.to(tl.float16), tl.load(v + at), total)
    tl.store(out + rows[:, None] * 64 + columns, total)


def instructions(ptx):
    """The listing has no source positions, so its PTX lacks the lines and labels that tell them."""
    code = ptx[ptx.index(".version") :].partition(".file")[0].partition(".section")[0]
    lines = (line.partition("//")[0].strip() for line in code.splitlines())
    return [line for line in lines if line and not re.match(r"\.loc|\$L__(tmp|func)", line)]


@pytest.mark.backends("sim:sm_80", "sim:sm_90")
@pytest.mark.parametrize("block, warps", [(32, 2), (64, 4), (128, 8)])
def test_the_printed_listing_gives_the_same_ptx(emit, device, block, warps):
    q, out = torch.zeros(128, 64, dtype=torch.float16), torch.zeros(128, 64)
    kernel = attend.warmup(q, q, q, out, 128, block, grid=(1,), num_warps=warps)
    ptx, threads, shared = emit(kernel.asm["gpu"])
    assert instructions(ptx) == instructions(kernel.asm["ptx"])
    assert (threads, shared) == (kernel.recipe["threads"], kernel.metadata.shared)
