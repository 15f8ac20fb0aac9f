"""Kernels whose inline PTX speaks of threads mean what they do under Triton."""

import re

import pytest
import torch

import despina
import despina.language as tl

pytestmark = [pytest.mark.run_last, pytest.mark.filterwarnings("ignore:.*holds inline PTX")]
on_threads = pytest.mark.backends("native", "sim:sm_80", "sim:sm_90", "cuda")
as_ptx = pytest.mark.backends("sim:sm_90", "cuda")

#: Every wait gives up after this many tries, so that a fault fails a test and hangs no GPU.
TRIES = tl.constexpr(20000)


@despina.jit
def special(NAME: tl.constexpr, PURE: tl.constexpr = True):
    text: tl.constexpr = "mov.u32 $0, %" + NAME + ";"
    return tl.inline_asm_elementwise(text, "=r", [], tl.int32, PURE, 1)


@despina.jit
def add_in_each_thread(pointers, amount):
    text: tl.constexpr = "atom.global.acq_rel.sys.add.u32 $0, [$1], $2;"
    return tl.inline_asm_elementwise(text, "=r,l,r", [pointers, amount], tl.int32, False, 1)


def zeros(count, device):
    return torch.zeros(count, dtype=torch.int32, device=device)


@despina.jit
def signal_peers(data, mailboxes, PEERS: tl.constexpr, FORM: tl.constexpr):
    tl.store(data + tl.arange(0, 256), tl.arange(0, 256))
    thread = (special("tid.z") * special("ntid.y") + special("tid.y")) * special("ntid.x")
    thread += special("tid.x", FORM != "impure")
    slots = tl.load(mailboxes + tl.arange(0, PEERS)).to(tl.pointer_type(tl.int32))
    if FORM == "return":
        if thread >= PEERS:
            return
        add_in_each_thread(slots, 1)
        add_in_each_thread(slots, 10)
    elif FORM == "loop":
        for peer in range(thread, PEERS, special("ntid.x")):
            slot = tl.load(mailboxes + peer).to(tl.pointer_type(tl.int32))
            add_in_each_thread(slot, 1)
            add_in_each_thread(slot, 10)
    elif thread < PEERS:
        if FORM == "inside":
            slots = tl.load(mailboxes + tl.arange(0, PEERS)).to(tl.pointer_type(tl.int32))
        add_in_each_thread(slots, 1)
        add_in_each_thread(slots, 10)


@on_threads
@pytest.mark.parametrize(
    ("peers", "form"),
    [(2, "if"), (8, "if"), (64, "if"), (4, "impure"), (4, "inside"), (4, "return"), (300, "loop")],
)
def test_thread_p_signals_peer_p(device, peers, form):
    data, flags = zeros(256, device), zeros(peers, device)
    mailboxes = (flags.data_ptr() + 4 * torch.arange(peers)).to(device)
    compiled = signal_peers[(1,)](data, mailboxes, peers, form)
    assert (data.tolist(), flags.tolist()) == ([*range(256)], [11] * peers)
    if ptx := compiled.asm.get("ptx"):
        assert not re.search(r"\bbar\.", ptx[ptx.index("atom.") : ptx.rindex("atom.")])


@despina.jit
def relay(flag, out, WAITER: tl.constexpr):
    """The waiting thread comes first in the text, so no barrier may part the two branches."""
    if special("tid.x", False) == WAITER:
        seen, tries = 0, 0
        while seen == 0 and tries < TRIES:
            seen = tl.load(flag, mask=tries >= 0, other=-1, volatile=True).to(tl.int32)
            tries += 1
        add_in_each_thread(out, seen)
    if special("tid.x", False) == 0:
        tl.store(flag, 7)


@on_threads
@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.int32, torch.int64], ids=str)
def test_one_thread_waits_for_another(device, dtype):
    out = zeros(1, device)
    relay[(1,)](torch.zeros(1, dtype=dtype, device=device), out, 37)
    assert out.item() == 7


@despina.jit
def read_what_a_thread_wrote(cell, out):
    tl.store(cell, 5)
    if special("tid.x") == 99:
        add_in_each_thread(cell, 1)
    tl.store(out + tl.arange(0, 128), tl.load(cell))


@on_threads
def test_a_branch_on_the_thread_is_ordered_with_the_code_around_it(device):
    out = zeros(128, device)
    read_what_a_thread_wrote[(1,)](zeros(1, device), out)
    assert out.tolist() == [6] * 128


@despina.jit
def reverse(x):
    i = tl.arange(0, 512)
    tl.store(x + i, tl.load(x + 511 - i) + 1)


@despina.jit
def reverse_when_told(x, orders, FORM: tl.constexpr):
    times = tl.inline_asm_elementwise(
        "ld.acquire.gpu.u32 $0, [$1];", "=r,l", [orders], tl.int32, False, 1
    )
    if FORM == "if":
        if times < 0:
            reverse(x)
        elif times > 2:
            for _ in tl.static_range(3):
                reverse(x)
    elif FORM == "for":
        for _ in range(times):
            if times > 0:
                reverse(x)
    else:
        while times > 0:
            reverse(x)
            times -= 1


@as_ptx
@pytest.mark.parametrize("form", ["if", "for", "while"])
def test_threads_that_agree_keep_their_accesses_in_order(device, form, monkeypatch):
    for seed in "012":
        monkeypatch.setenv("DESPINA_SIM_SEED", seed)
        x = torch.arange(512, dtype=torch.int32, device=device)
        reverse_when_told[(1,)](x, zeros(1, device) + 3, form)
        assert x.tolist() == [514 - i for i in range(512)]


@despina.jit
def draw_tickets(counter, total, out, FORM: tl.constexpr):
    ticket = add_in_each_thread(counter, 1)
    if FORM == "if":
        if ticket < 5:
            add_in_each_thread(total, 1)
            if ticket < 2:
                add_in_each_thread(total, 10)
        else:
            add_in_each_thread(total, 100)
            add_in_each_thread(total, 100)
    elif FORM == "for":
        for _ in range(2 + ticket % 3):
            add_in_each_thread(total, 1)
    else:
        while add_in_each_thread(counter, 1) < 1000:
            add_in_each_thread(total, 1)
    tl.store(out + tl.arange(0, 128), tl.load(total))


@as_ptx
@pytest.mark.parametrize(("form", "total"), [("if", 24625), ("for", 383), ("while", None)])
def test_threads_that_part_on_a_result_of_inline_ptx_meet_no_barrier(device, form, total):
    out = zeros(128, device)
    draw_tickets[(1,)](zeros(1, device), zeros(1, device), out, form)
    assert out.tolist() == [total or 1000 - 128] * 128


@despina.jit
def needs_everyone(x, FORM: tl.constexpr):
    if special("tid.x") < 32:
        if FORM == "sum":
            tl.store(x, tl.sum(tl.load(x + tl.arange(0, 128))))
        else:
            tl.store(x + 1, tl.atomic_add(x, 1))


@on_threads
@pytest.mark.parametrize(("form", "line"), [("sum", "tl.sum"), ("atomic", "tl.atomic_add")])
def test_what_needs_all_threads_is_refused_where_some_are_missing(device, form, line):
    with pytest.raises(despina.CompilationError, match="depends on the thread's index") as raised:
        needs_everyone[(1,)](zeros(128, device), form)
    assert line in str(raised.value)


@despina.jit
def whereabouts(out):
    program = (tl.program_id(2) * 3 + tl.program_id(1)) * 2 + tl.program_id(0)
    names: tl.constexpr = ("ctaid.x", "ctaid.y", "ctaid.z", "nctaid.x", "nctaid.z", "ntid.x")
    for index in tl.static_range(6):
        tl.store(out + program * 6 + index, special(names[index]))


def test_the_block_is_the_program(device):
    out = zeros(24 * 6, device)
    whereabouts[(2, 3, 4)](out, num_warps=8)
    want = [[x, y, z, 2, 4, 256] for z in range(4) for y in range(3) for x in range(2)]
    assert out.view(24, 6).tolist() == want


@despina.jit
def owners(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), special("tid.x"))


@on_threads
@pytest.mark.parametrize(("count", "each"), [(16, 1), (128, 1), (256, 2), (512, 4)])
def test_a_row_is_dealt_to_the_threads_in_order(device, count, each):
    out = zeros(count, device)
    owners[(1,)](out, count)
    assert out.tolist() == [index // each for index in range(count)]


@despina.jit
def product_and_shape(a, b, out, shape, K):
    i, k = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        left = tl.load(a + i[:, None] * K + start + k[None, :])
        total = tl.dot(left, tl.load(b + (start + k[:, None]) * 128 + i[None, :]), total)
    program = tl.program_id(0)
    tl.store(out + program * 128 * 128 + i[:, None] * 128 + i[None, :], total)
    tl.store(shape + program, special("ctaid.x") * 1000 + special("ntid.x"))


@as_ptx
def test_a_matmul_shows_no_added_warps_or_loop_over_programs(device):
    a, b = (torch.randint(-2, 3, (128, 128)).half() for _ in "ab")
    out, shape = torch.zeros(5, 128, 128, device=device), zeros(5, device)
    product_and_shape[(5,)](a.to(device), b.to(device), out, shape, 128, num_warps=8)
    assert torch.equal(out.cpu(), (a.float() @ b.float()).expand(5, 128, 128))
    assert shape.tolist() == [256, 1256, 2256, 3256, 4256]


@despina.jit
def count_beside_a_product(a, out, count, K):
    i = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        tile = tl.load(a + (start + i[:, None]) * 64 + i[None, :])
        total = tl.dot(tile, tile, total)
    if tl.inline_asm_elementwise("mov.u32 $0, $1;", "=r,r", [K], tl.int32, True, 1) > 0:
        for _ in range(8):
            tl.store(count, tl.load(count) + 1)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


@as_ptx
def test_a_producers_warps_take_no_part_in_a_vote(device):
    a, out = torch.randint(-2, 3, (4, 64, 64)).half(), torch.zeros(64, 64, device=device)
    count = zeros(1, device)
    compiled = count_beside_a_product[(1,)](a.to(device), out, count, 256, num_warps=8)
    assert compiled.recipe["threads"] > 256 and "bar.red" in compiled.asm["ptx"]
    assert torch.equal(out.cpu(), (a.float() @ a.float()).sum(0)) and count.item() == 8
