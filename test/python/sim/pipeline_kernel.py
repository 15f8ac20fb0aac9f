"""A warp-specialised matmul written in PTX: one producer feeds a ring, one warpgroup drains it."""

import torch

from ptx_launch import Launch, TensorMap, kernel, registers

STEPS = 6
ACC = registers(100, 32)
# Shared memory: two stages of A and B (8 KiB each), then the full and the empty mbarriers.
FULL, EMPTY = 32768, 32784


def wait(label, address, parity):
    return f"""{label}: mbarrier.try_wait.parity.shared.b64 %p1, [{address}], {parity};
    @!%p1 bra {label};"""


# For step %r0: %r1 is the stage's address, %r2 + FULL its full mbarrier, %r3 its parity.
STAGE = """and.b32 %r4, %r0, 1; mad.lo.u32 %r1, %r4, 16384, %s; mad.lo.u32 %r2, %r4, 8, %s;
    bfe.u32 %r3, %r0, 1, 1;"""
LOAD = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
MULTIPLY = "\n".join(
    f"""wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {ACC}, %d0, %d1, 1, 1, 1, 0, 0;
    add.u64 %d0, %d0, 2; add.u64 %d1, %d1, 2;"""
    for _ in range(4)
)
ZERO = " ".join(f"mov.b32 %r{100 + index}, 0;" for index in range(32))
STORE = "\n".join(
    f"st.global.f32 [%d2+{4 * (i // 2 % 2 * 8 * 64 + i % 2 + i // 4 * 8)}], %r{100 + i};"
    for i in range(32)
)

PTX = kernel(
    f"""
    setp.eq.u32 %p0, %t, 0;
    @%p0 mbarrier.init.shared.b64 [%s+{FULL}], 1; @%p0 mbarrier.init.shared.b64 [%s+{FULL + 8}], 1;
    @%p0 mbarrier.init.shared.b64 [%s+{EMPTY}], 1;
    @%p0 mbarrier.init.shared.b64 [%s+{EMPTY + 8}], 1;
    fence.proxy.async;
    bar.sync 0;
    mov.b32 %r0, 0;
    setp.lt.u32 %p2, %t, 128; @%p2 bra consumer;

    setmaxnreg.dec.sync.aligned.u32 40;
    setp.ne.u32 %p2, %t, 128; @%p2 exit;
    prefetch.tensormap [%mapA];
produce:
    {STAGE} xor.b32 %r3, %r3, 1;
    {wait("empty", f"%r2+{EMPTY}", "%r3")}
    mbarrier.arrive.expect_tx.shared.b64 _, [%r2+{FULL}], 16384;
    mul.lo.u32 %r5, %r0, 64;
    {LOAD} [%r1], [%mapA, {{%r5, 0}}], [%r2+{FULL}];
    {LOAD} [%r1+8192], [%mapB, {{%r5, 0}}], [%r2+{FULL}];
    add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, {STEPS}; @%p2 bra produce;
    exit;

consumer:
    setmaxnreg.inc.sync.aligned.u32 216;
    {ZERO}
consume:
    {STAGE}
    {wait("full", f"%r2+{FULL}", "%r3")}
    shr.u32 %r5, %r1, 4; cvt.u64.u32 %d0, %r5; or.b64 %d0, %d0, 0x4000004000010000;
    add.u64 %d1, %d0, 512;
    wgmma.fence.sync.aligned;
    {MULTIPLY}
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 1;
    setp.gt.and.u32 %p2, %r0, 0, %p0; xor.b32 %r2, %r2, 8;
    @%p2 mbarrier.arrive.shared.b64 _, [%r2+{EMPTY}];
    add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, {STEPS}; @%p2 bra consume;
    wgmma.wait_group.sync.aligned 0;

    shr.u32 %r4, %t, 5; bfe.u32 %r5, %t, 2, 3; mad.lo.u32 %r4, %r4, 16, %r5; and.b32 %r5, %t, 3;
    mad.lo.u32 %r4, %r4, 32, %r5; mad.wide.u32 %d2, %r4, 8, %out;
    {STORE}
    """,
    parameters=("mapA", "mapB", "out"),
    directives=".reqntid 256 .maxnreg 128",
)


def pipeline_launch():
    """Return the launch, whose last argument is its result, and what that should be."""
    depth = 64 * STEPS - 24
    generator = torch.Generator().manual_seed(0)
    a, b = torch.randint(-8, 9, (2, 64, depth), generator=generator).half()
    maps = [TensorMap(x, [depth, 64], [2 * depth], [64, 64], 128) for x in (a, b)]
    launch = Launch(PTX, [*maps, torch.zeros(64, 64)], threads=256, shared_bytes=EMPTY + 16)
    return launch, a.float() @ b.float().T
