"""Two processes that share a GPU add their rows, as a symmetric-memory all-reduce does.

Thread p of each program signals peer p and waits for it, in a branch on the thread's index.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import despina
import despina.language as tl

PEERS, PROGRAMS, ROUNDS = 2, 4, 3
#: Swaps a flag from $2 to $3, and gives 1. It gives 0 after ten seconds, so no fault hangs the GPU.
SWAP = tl.constexpr("""{
  .reg .u32 seen; .reg .u64 now, end; .reg .pred waiting;
  mov.u64 end, %globaltimer;
  add.u64 end, end, 10000000000;
again:
  atom.global.acq_rel.sys.cas.b32 seen, [$1], $2, $3;
  mov.u64 now, %globaltimer;
  setp.ne.u32 waiting, seen, $2;
  selp.u32 $0, 0, 1, waiting;
  setp.lt.and.u64 waiting, now, end, waiting;
  @waiting bra again;
}""")


@despina.jit
def swap(flags, old, new):
    return tl.inline_asm_elementwise(SWAP, "=&r,l,r,r", [flags, old, new], tl.int32, False, 1)


@despina.jit
def meet(pads, failures, rank, PEERS: tl.constexpr):
    peers, mine = tl.arange(0, PEERS), tl.program_id(0) * PEERS
    theirs = tl.load(pads + peers).to(tl.pointer_type(tl.int32)) + mine + rank
    own = tl.load(pads + rank).to(tl.pointer_type(tl.int32)) + mine + peers
    tl.debug_barrier()
    if tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1) < PEERS:
        sent = swap(theirs, 0, 1)
        tl.atomic_add(failures + peers, 2 - sent - swap(own, 1, 0))
    tl.debug_barrier()


@despina.jit(do_not_specialize=["rank", "turn"])
def all_reduce(rows, pads, out, failures, rank, turn, PEERS: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(tl.load(rows + rank).to(tl.pointer_type(tl.int32)) + i, i * (rank + 1) + turn)
    meet(pads, failures, rank, PEERS)
    total = tl.zeros((256,), tl.int32)
    for peer in tl.static_range(PEERS):
        total += tl.load(tl.load(rows + peer).to(tl.pointer_type(tl.int32)) + i)
    tl.store(out + i, total)
    meet(pads, failures, rank, PEERS)


def take_part(rank, rows, pads, start):
    device = rows[0].device
    tables = [torch.tensor([each.data_ptr() for each in t], device=device) for t in (rows, pads)]
    out, failures = torch.zeros_like(rows[0]), torch.zeros(PEERS, dtype=torch.int32, device=device)
    all_reduce.warmup(*tables, out, failures, rank, 0, PEERS, grid=(PROGRAMS,))
    start.wait(60)
    time.sleep(rank / 2)  # A peer that is late is no deadlock.
    for turn in range(ROUNDS):
        all_reduce[(PROGRAMS,)](*tables, out, failures, rank, turn, PEERS)
        assert failures.tolist() == [0] * PEERS
        assert out.tolist() == [3 * i + 2 * turn for i in range(len(out))]


def buffers(device):
    return (
        [torch.zeros(PROGRAMS * count, dtype=torch.int32, device=device) for _ in range(PEERS)]
        for count in (256, PEERS)
    )


@pytest.mark.filterwarnings("ignore:.*holds inline PTX")
@pytest.mark.backends("native", "sim:sm_90")
def test_two_threads_meet_on_the_cpu(device):
    (rows, pads), start = buffers(device), threading.Barrier(PEERS)
    with ThreadPoolExecutor(PEERS) as pool:
        list(pool.map(lambda rank: take_part(rank, rows, pads, start), range(PEERS)))
    assert not any(pad.any() for pad in pads)


@pytest.mark.gpu
@pytest.mark.run_last
def test_two_processes_meet_on_one_card():
    rows, pads = buffers("cuda")
    torch.cuda.synchronize()
    start = torch.multiprocessing.get_context("spawn").Barrier(PEERS)
    torch.multiprocessing.spawn(take_part, (rows, pads, start), nprocs=PEERS)
    assert not any(pad.any() for pad in pads)
