"""Control flow, scheduling, memory and reports, on kernels small enough to read."""

import signal
import struct

import pytest
import torch

from despina._C import sim
from ptx_launch import Launch, TensorMap, encode, kernel, simulate

OWN_WORD = "mad.wide.u32 %d0, %t, 4, %out; mad.lo.u32 %r9, %t, 4, %s;"


def run(body, threads=32, programs=1, seed=0, arch=90, shared_bytes=1024, **options):
    """`%d0` and `%r9` point to the thread's own word of the result and of shared memory."""
    out = torch.zeros(max(threads, programs), dtype=torch.int32)
    ptx = kernel(OWN_WORD + body, **options)
    simulate(Launch(ptx, [out], (programs, 1, 1), threads, shared_bytes), arch, seed)
    return out.tolist()


def fault_of(body, **options):
    with pytest.raises(sim.Fault) as caught:
        run(body, **options)
    return caught.value


def test_divergent_lanes_meet_again_even_when_their_block_comes_later():
    body = """mov.b32 %r0, 0; mov.b32 %r1, %t; and.b32 %r2, %t, 1; setp.eq.u32 %p0, %r2, 1;
    @%p0 bra cold;
    join: redux.sync.add.u32 %r0, %r0, -1; st.global.b32 [%d0], %r0; ret;
    cold: add.u32 %r0, %r0, 1; sub.u32 %r1, %r1, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra cold;
    bra join;"""
    assert run(body) == [sum(range(1, 32, 2))] * 32


def test_calls_tables_and_local_memory():
    preamble = """.const .align 4 .u32 table[3] = {5, 7, 11};
    .func (.param .b32 result) pick(.param .b32 index) {
      .local .align 4 .b8 frame[4]; .reg .b32 i; .reg .b64 a; .reg .pred big;
      ld.param.b32 i, [index]; st.param.b32 [result], -1; setp.gt.u32 big, i, 2; @big ret;
      mov.b64 a, table; mad.wide.u32 a, i, 4, a; ld.const.b32 i, [a];
      cvta.local.u64 a, frame; st.b32 [a], i; ld.local.b32 i, [frame];
      st.param.b32 [result], i; ret;
    }"""
    call = """{ .param .b32 x; .param .b32 y; st.param.b32 [x], %r0;
    call.uni (y), pick, (x); ld.param.b32 %r1, [y]; add.s32 %r2, %r2, %r1; }"""
    body = (
        f"mov.b32 %r2, 0; mov.b32 %r0, %t; {call} mov.b32 %r0, 1; {call} st.global.b32 [%d0], %r2;"
    )
    assert run(body, threads=5, preamble=preamble) == [12, 14, 18, 6, 6]


def test_indexed_branch():
    body = """choices: .branchtargets even, odd; and.b32 %r0, %t, 1; brx.idx %r0, choices;
    odd: st.global.b32 [%d0], 9; even:"""
    assert run(body, threads=4) == [0, 9, 0, 9]


def test_barrier_counts_votes_and_excuses_warps_that_exited():
    body = """setp.ge.u32 %p0, %t, 64; @%p0 exit; setp.lt.u32 %p0, %t, 40;
    bar.red.popc.u32 %r0, 0, %p0; st.global.b32 [%d0], %r0;"""
    assert run(body, threads=96) == [40] * 64 + [0] * 32


def test_the_seed_decides_the_order_of_warps():
    body = (
        "atom.global.add.u32 %r0, [%out], 1; setp.ne.u32 %p0, %t, 0; @%p0 st.global.b32 [%d0], %r0;"
    )
    orders = [tuple(run(body, threads=128, seed=seed)) for seed in (0, 0, 1, 2, 3)]
    assert orders[0] == orders[1]
    assert len(set(orders)) > 2


GRID_BARRIER = """setp.eq.u32 %p0, %t, 0; mov.u32 %r1, %nctaid.x;
    @%p0 red.global.add.u32 [%out], 1;
    spin: @%p0 atom.global.add.u32 %r0, [%out], 0;
    @%p0 st.shared.b32 [%s], %r0; bar.sync 0;
    ld.shared.b32 %r0, [%s]; bar.sync 0; setp.lt.u32 %p1, %r0, %r1; @%p1 bra spin;"""


def test_programs_that_wait_for_each_other_make_progress():
    assert run(GRID_BARRIER, threads=64, programs=100)[0] == 100


def test_a_grid_barrier_that_no_card_could_hold_is_a_deadlock():
    assert fault_of(GRID_BARRIER, programs=133, shared_bytes=120_000).check == "deadlock"


def test_a_program_may_poll_several_flags_in_turn():
    body = """mov.u32 %r0, %ctaid.x; mad.wide.u32 %d1, %r0, 4, %out;
    st.volatile.global.b32 [%d1], 1;
    again: mov.b32 %r1, 0; mov.b32 %r2, 0;
    next: mad.wide.u32 %d1, %r1, 4, %out; ld.volatile.global.b32 %r3, [%d1]; add.u32 %r2, %r2, %r3;
    add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 5; @%p0 bra next;
    setp.lt.u32 %p0, %r2, 5; @%p0 bra again;"""
    assert run(body, threads=1, programs=5) == [1] * 5


def test_lanes_of_one_warp_share_a_lock():
    body = """take: atom.global.cas.b32 %r0, [%out], 0, 1; setp.ne.u32 %p0, %r0, 0;
    @%p0 bra take;
    ld.global.b32 %r0, [%out+4]; add.u32 %r0, %r0, 1; st.global.b32 [%out+4], %r0;
    atom.global.exch.b32 %r0, [%out], 0;"""
    assert run(body, threads=64, programs=3)[:2] == [0, 192]


EXCHANGE = """st.shared.b32 [%r9], %t; {}
    xor.b32 %r9, %r9, 4; ld.shared.b32 %r0, [%r9]; st.global.b32 [%d0], %r0;"""


def test_lanes_need_a_warp_barrier_to_exchange_through_shared_memory():
    assert run(EXCHANGE.format("bar.warp.sync -1;")) == [lane ^ 1 for lane in range(32)]
    assert fault_of(EXCHANGE.format("")).check == "shared-race"


def test_threads_may_race_only_to_store_the_same_value():
    read = "bar.sync 0; ld.shared.b32 %r0, [%s]; st.global.b32 [%d0], %r0;"
    assert run("st.shared.b32 [%s], 7;" + read, threads=64) == [7] * 64
    assert fault_of("st.shared.b32 [%s], %t;" + read, threads=64).check == "shared-race"


@pytest.mark.parametrize(
    ("use", "matters"),
    [
        ("and.b32 %r0, %r0, 0xffff;", False),
        ("", True),
        ("max.f32 %r0, %r0, 0f00000000;", True),
        ("min.f32 %r0, %r0, 0f00000000;", True),
    ],
)
def test_unwritten_shared_memory_is_a_fault_only_if_it_reaches_a_result(use, matters):
    body = f"st.shared.b16 [%r9], 3; ld.shared.b32 %r0, [%r9]; {use} red.global.add.u32 [%d0], %r0;"
    if matters:
        assert fault_of(body).check == "uninitialized"
    else:
        assert run(body, programs=2) == [6] * 32


def test_a_loaded_pointer_may_reach_any_mapped_memory():
    hidden, out = torch.tensor([41], dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    body = "ld.global.b64 %d0, [%table]; ld.global.b32 %r0, [%d0]; st.global.b32 [%out], %r0;"
    ptx = kernel(body, ("table", "out"))
    simulate(Launch(ptx, [torch.tensor([hidden.data_ptr()]), out], any_mapped_memory=True))
    assert out.item() == 41
    with pytest.raises(sim.Fault, match="out-of-bounds"):
        simulate(Launch(ptx, [torch.tensor([4096]), out], any_mapped_memory=True))


def test_a_report_names_the_line_its_callers_the_program_and_the_thread():
    body = """mov.u32 %r0, %ctaid.x; mad.wide.u32 %d0, %r0, 2, %d0; mad.wide.u32 %d0, %r0, 2, %d0;
    .loc 1 7 3 // inner.py:7:3 @[ outer.py:20:5 ]
    st.global.b32 [%d0], 1;"""
    files = '.file 1 "/src/inner.py"\n.file 2 "/src/outer.py"'
    fault = fault_of(body, programs=2, preamble=files)
    assert (fault.check, fault.program, fault.thread) == ("out-of-bounds", (1, 0, 0), 31)
    assert fault.stack == [("/src/inner.py", 7), ("/src/outer.py", 20)]
    assert "byte 128 of 'tensor0' is outside its storage of 128 bytes" in str(fault)


def text_variable(name, text):
    return f".global .b8 {name}[] = {{{', '.join(map(str, text.encode() + bytes(1)))}}};"


def system_call(name, *arguments):
    stores = [f".param .b64 a{i}; st.param.b64 [a{i}], {x};" for i, x in enumerate(arguments)]
    names = ", ".join(f"a{index}" for index in range(len(arguments)))
    return f"{{ {' '.join(stores)} call.uni {name}, ({names}); }}"


def test_printing():
    body = """.local .align 8 .b8 values[32]; cvta.local.u64 %d0, values;
    cvta.global.u64 %d1, format;
    st.b32 [%d0], %t; st.f64 [%d0+8], 2.5; st.b64 [%d0+16], -1; st.b64 [%d0+24], word;"""
    preamble = text_variable("format", "%2d %.2f %llx %s%%\n") + text_variable("word", "ok")
    ptx = kernel(body + system_call("vprintf", "%d1", "%d0"), preamble=preamble)
    printed = simulate(Launch(ptx, [bytes(8)], threads=2))
    assert printed == "".join(f" {thread} 2.50 {'f' * 16} ok%\n" for thread in range(2))


def test_a_failed_assertion_gives_its_message():
    body = system_call("__assertfail", "what", "where", 12, "where", 1)
    fault = fault_of(body, preamble=text_variable("what", "x > 0") + text_variable("where", "k.py"))
    assert str(fault).startswith("assertion: x > 0 (k.py:12)")


@pytest.mark.parametrize(
    ("body", "options", "check"),
    [
        ("trap;", {}, "trap"),
        ("shr.u32 %r0, %t, 5; bar.sync %r0;", {"threads": 64}, "deadlock"),
        ("setp.lt.u32 %p0, %t, 9; @%p0 bra a; bar.sync 0; ret; a: bar.sync 0;", {}, "deadlock"),
        ("setp.lt.u32 %p0, %t, 9; @%p0 bar.sync 0;", {}, "illegal-instruction"),
        ("ld.shared.v2.b32 {%r0, %r1}, [%r9];", {}, "misaligned"),
        ("ld.shared.b32 %r0, [%r9+-4];", {}, "out-of-bounds"),
        ("", {"shared_bytes": 232_449}, "out-of-resources"),
        ("", {"shared_bytes": 110_000, "arch": 89, "target": "sm_80"}, "out-of-resources"),
        ("", {"arch": 80}, "invalid-launch"),
        ("", {"directives": ".reqntid 64"}, "invalid-launch"),
        ("fence.proxy.async;", {"target": "sm_80"}, "invalid-ptx"),
    ],
)
def test_check(body, options, check):
    assert fault_of(body, **options).check == check


def test_a_copy_in_flight_may_or_may_not_see_a_store_to_its_source():
    body = """cp.async.ca.shared.global [%r9], [%d0], 4; st.global.b32 [%d0], 5;
    cp.async.wait_all; ld.shared.b32 %r0, [%r9]; st.global.b32 [%d0], %r0;"""
    assert {run(body, seed=seed)[0] for seed in range(8)} == {0, 5}


def test_a_bulk_store_is_not_visible_until_it_is_waited_for():
    body = """st.shared.v4.b32 [%s], {5, 6, 7, 8}; fence.proxy.async;
    cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16; cp.async.bulk.commit_group;
    cp.async.bulk.wait_group.read 0; ld.global.b32 %r0, [%out];
    cp.async.bulk.wait_group 0; ld.global.b32 %r1, [%out];
    st.global.v2.b32 [%out+16], {%r0, %r1};"""
    out = torch.zeros(6, dtype=torch.int32)
    simulate(Launch(kernel(body), [out], threads=1, shared_bytes=16))
    assert out.tolist() == [5, 6, 7, 8, 0, 5]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"tensor": torch.zeros(99, dtype=torch.int16)[1:]}, "not aligned to 16"),
        ({"extents": [64, 0]}, "extent of axis 1 is 0"),
        ({"byte_strides": [136]}, "136 bytes"),
        ({"box": [64, 257]}, "257, not 1 to 256"),
        ({"box": [4, 8]}, "8 bytes, not a multiple of 16"),
        ({"swizzle_bytes": 64}, "more than the swizzle's 64"),
        ({"extents": [8] * 6}, "rank is 6"),
    ],
)
def test_tensor_maps_that_the_driver_would_refuse(change, complaint):
    tensor = torch.zeros(8, 64, dtype=torch.int16)
    good = {"tensor": tensor, "extents": [64, 8], "byte_strides": [128], "box": [64, 8]}
    assert len(encode(TensorMap(**good))) == 128
    with pytest.raises(sim.Fault, match=complaint):
        encode(TensorMap(**good | change))


def test_a_signal_interrupts_an_endless_kernel():
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            simulate(Launch(kernel("again: bra again;"), [struct.pack("Q", 0)]))
    finally:
        signal.signal(signal.SIGVTALRM, previous)
