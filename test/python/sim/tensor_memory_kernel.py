"""A Blackwell matmul written in PTX: warp 4 loads, warp 5 multiplies into two accumulators in
turn, and warps 0 to 3 store them. With `cta_group::2`, a pair of blocks shares each product."""

import torch

from pipeline_kernel import LOAD, wait
from ptx_launch import Launch, TensorMap, kernel, registers

TILES, COLUMNS = 4, 32
# Shared memory: two stages of A (16 KiB) and B (4 KiB), four pairs of mbarriers, then the address.
STAGE, FULL, EMPTY, DONE, DRAINED, ADDRESS = 20480, 40960, 40976, 40992, 41008, 41024
BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
# For tile %r0: %r1 is the stage, %r2 the base of its mbarriers, %r3 their parity, %r6 its columns.
SLOT = f"""and.b32 %r4, %r0, 1; mad.lo.u32 %r1, %r4, {STAGE}, %s; mad.lo.u32 %r2, %r4, 8, %s;
    bfe.u32 %r3, %r0, 1, 1; xor.b32 %r7, %r3, 1; mad.lo.u32 %r6, %r4, {COLUMNS}, %r10;
    and.b32 %r12, %r2, 0xffffff;"""
NEXT = f"add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, {TILES}; @%p2 bra"
STORE = "\n".join(f"st.global.b32 [%d2+{4 * i}], %r{100 + i};" for i in range(COLUMNS))


def instruction_descriptor(blocks):
    """Halves into floats, with A and B both along K."""
    return 1 << 4 | COLUMNS // 8 << 17 | 128 * blocks // 16 << 24


def source(blocks):
    group = f"cta_group::{blocks}"
    sync = "barrier.cluster.arrive; barrier.cluster.wait;" if blocks == 2 else "bar.sync 0;"
    commit = f"tcgen05.commit.{group}.mbarrier::arrive::one.shared::cluster"
    commit += ".multicast::cluster.b64 {}, 3;" if blocks == 2 else ".b64 {};"
    counts = {FULL: 1, EMPTY: 1, DONE: 1, DRAINED: 4 * blocks}
    initialize = " ".join(
        f"@%p0 mbarrier.init.shared.b64 [%s+{at + slot}], {count};"
        for at, count in counts.items()
        for slot in (0, 8)
    )
    multiply = "\n".join(
        f"""tcgen05.mma.{group}.kind::f16 [%r6], %d0, %d1, %r11, {int(step > 0)};
        add.u64 %d0, %d0, 2; add.u64 %d1, %d1, 2;"""
        for step in range(4)
    )
    body = f"""
    mov.u32 %r8, %cluster_ctarank; shr.u32 %r9, %t, 5; setp.eq.u32 %p0, %t, 0;
    setp.eq.u32 %p3, %r9, 0; setp.eq.u32 %p4, %r8, 0; setp.eq.u32 %p5, %laneid, 0;
    {initialize}
    @%p3 tcgen05.alloc.{group}.sync.aligned.shared::cta.b32 [%s+{ADDRESS}], 64;
    @%p3 tcgen05.relinquish_alloc_permit.{group}.sync.aligned;
    {sync}
    ld.shared.b32 %r10, [%s+{ADDRESS}]; mov.b32 %r0, 0;
    setp.lt.u32 %p2, %t, 128; @%p2 bra drain;
    setp.eq.u32 %p2, %t, 128; @%p2 bra load;
    setp.eq.and.u32 %p2, %t, 160, %p4; @%p2 bra multiply;
    bra end;

load:
    {SLOT}
    {wait("empty", f"%r2+{EMPTY}", "%r7")}
    @%p4 mbarrier.arrive.expect_tx.shared.b64 _, [%r2+{FULL}], {16384 * blocks + 4096};
    mad.lo.u32 %r5, %r0, {blocks}, %r8; mul.lo.u32 %r5, %r5, 128;
    {LOAD}.{group} [%r1], [%mapA, {{0, %r5}}], [%r12+{FULL}];
    mul.lo.u32 %r5, %r8, {COLUMNS // blocks};
    {LOAD}.{group} [%r1+16384], [%mapB, {{0, %r5}}], [%r12+{FULL}];
    {NEXT} load;
    bra end;

multiply:
    {SLOT}
    {wait("full", f"%r2+{FULL}", "%r3")}
    {wait("drained", f"%r2+{DRAINED}", "%r7")}
    /*drained*/ {AFTER}
    shr.u32 %r5, %r1, 4; cvt.u64.u32 %d0, %r5; or.b64 %d0, %d0, 0x4000404000010000;
    add.u64 %d1, %d0, 1024; mov.b32 %r11, {instruction_descriptor(blocks):#x};
    {multiply}
    {commit.format(f"[%r2+{EMPTY}]")}
    {commit.format(f"[%r2+{DONE}]")}
    {NEXT} multiply;
    bra end;

drain:
    {SLOT}
    {wait("done", f"%r2+{DONE}", "%r3")}
    /*done*/ {AFTER}
    mad.lo.u32 %r6, %r9, 0x200000, %r6;
    tcgen05.ld.sync.aligned.32x32b.x32.b32 {registers(100, COLUMNS)}, [%r6];
    tcgen05.wait::ld.sync.aligned; {BEFORE}
    @%p5 mbarrier.arrive.shared::cluster.b64 _, [%r12+{DRAINED}];
    mad.lo.u32 %r5, %r0, {blocks}, %r8; mad.lo.u32 %r5, %r5, 128, %t;
    mad.wide.u32 %d2, %r5, {4 * COLUMNS}, %out;
    {STORE}
    {NEXT} drain;

end:
    /*end*/ {sync}
    @%p3 tcgen05.dealloc.{group}.sync.aligned.b32 %r10, 64;
    """
    shape = f".reqntid 192 .reqnctapercluster {blocks}"
    return kernel(body, ("mapA", "mapB", "out"), target="sm_100a", directives=shape)


def tensor_memory_launch(blocks=1):
    """Return the launch, whose last argument is its result, and what that should be."""
    generator = torch.Generator().manual_seed(0)
    a = torch.randint(-8, 9, (TILES * 128 * blocks, 64), generator=generator).half()
    b = torch.randint(-8, 9, (COLUMNS, 64), generator=generator).half()
    maps = [
        TensorMap(a, [64, len(a)], [128], [64, 128], 128),
        TensorMap(b, [64, len(b)], [128], [64, COLUMNS // blocks], 128),
    ]
    out = torch.zeros(len(a), COLUMNS)
    launch = Launch(source(blocks), [*maps, out], (blocks, 1, 1), 192, ADDRESS + 4)
    return launch, a.float() @ b.float().T
