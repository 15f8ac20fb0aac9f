"""Blocks that run together and reach into each other's shared memory."""

import pytest
import torch

from despina._C import sim
from pipeline_kernel import wait
from ptx_launch import Launch, kernel, simulate

SYNC = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
# %r8 is the rank, %r7 the peer's shared memory, and %d0 the thread's own word of the result.
PRELUDE = """mov.u32 %r8, %cluster_ctarank; xor.b32 %r7, %r8, 1;
    mapa.shared::cluster.u32 %r7, %s, %r7; setp.eq.u32 %p0, %t, 0;
    mad.lo.u32 %r9, %ctaid.x, 64, %t; mad.wide.u32 %d0, %r9, 4, %out;"""


def run(body, blocks=4, seed=0):
    out, source = torch.zeros(blocks, 64, dtype=torch.int32), torch.arange(64, dtype=torch.int32)
    ptx = kernel(PRELUDE + body, ("out", "source"), directives=".reqnctapercluster 2, 1, 1")
    simulate(Launch(ptx, [out, source], (blocks, 1, 1), 64, 1024), seed=seed)
    return out


def test_special_registers():
    names = ["clusterid.x", "clusterid.y", "nclusterid.x", "cluster_ctaid.y", "cluster_ctarank"]
    body = "mad.lo.u32 %r0, %ctaid.y, 6, %ctaid.x; mad.wide.u32 %d0, %r0, 20, %out;"
    for index, name in enumerate(names):
        body += f"mov.u32 %r1, %{name}; st.global.b32 [%d0+{4 * index}], %r1;"
    out = torch.zeros(4, 6, 5, dtype=torch.int32)
    ptx = kernel(body, directives=".explicitcluster .reqnctapercluster 3, 2")
    simulate(Launch(ptx, [out], (6, 4, 1), 1))
    assert out.tolist() == [
        [[x // 3, y // 2, 2, y % 2, x % 3 + y % 2 * 3] for x in range(6)] for y in range(4)
    ]
    with pytest.raises(sim.Fault, match="does not divide into clusters"):
        simulate(Launch(ptx, [out], (4, 4, 1), 1))


READ_PEER = f"""mad.lo.u32 %r0, %t, 4, %s; st.shared.b32 [%r0], %r9; /*full*/ {SYNC}
    mad.lo.u32 %r1, %t, 4, %r7; ld.shared::cluster.b32 %r2, [%r1]; st.global.b32 [%d0], %r2;
    /*done*/ {SYNC}"""

ADD_TO_PEER = f"""@%p0 st.shared.b32 [%s], 0; {SYNC} red.shared::cluster.add.u32 [%r7], %r9; {SYNC}
    ld.shared.b32 %r2, [%s]; st.global.b32 [%d0], %r2;"""

WRITE_TO_PEER = f"""/*started*/ {SYNC}
    mad.lo.u32 %r1, %t, 4, %r7; st.shared::cluster.b32 [%r1], %r9;
    {SYNC} mad.lo.u32 %r0, %t, 4, %s; ld.shared.b32 %r2, [%r0]; st.global.b32 [%d0], %r2;"""

# Each block's mbarrier is at byte 512.
SET_UP = """@%p0 mbarrier.init.shared.b64 [%s+512], {}; fence.mbarrier_init.release.cluster;
    barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"""
READ_OWN = f"""{wait("full", "%s+512", 0)}
    mad.lo.u32 %r0, %t, 4, %s; ld.shared.b32 %r2, [%r0]; st.global.b32 [%d0], %r2;"""
COPY = "cp.async.bulk.shared::cluster.{}.mbarrier::complete_tx::bytes"

SIGNAL_PEER = f"""{SET_UP.format(64)} mad.lo.u32 %r1, %t, 4, %r7; st.shared::cluster.b32 [%r1], %r9;
    mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r7+512]; {READ_OWN}"""

# Each block loads half of the row for both.
MULTICAST = f"""{SET_UP.format(1)} @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+512], 256;
    mad.lo.u32 %r1, %r8, 128, %s; mad.wide.u32 %d1, %r8, 128, %source;
    @%p0 {COPY.format("global")}.multicast::cluster [%r1], [%d1], 128, [%s+512], 3;
    {READ_OWN} /*again*/"""

COPY_TO_PEER = f"""{SET_UP.format(1)} mad.lo.u32 %r0, %t, 4, %s; st.shared.b32 [%r0+256], %r9;
    fence.proxy.async; bar.sync 0;
    @%p0 mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%r7+512], 256;
    @%p0 {COPY.format("shared::cta")} [%r7], [%s+256], 256, [%r7+512]; {READ_OWN} /*done*/ {SYNC}"""

PEERS = torch.arange(256, dtype=torch.int32).view(4, 64)[[1, 0, 3, 2]]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (READ_PEER, PEERS),
        (WRITE_TO_PEER, PEERS),
        (SIGNAL_PEER, PEERS),
        (COPY_TO_PEER, PEERS),
        (ADD_TO_PEER, PEERS.sum(1, keepdim=True)),
        (MULTICAST, torch.arange(64)),
    ],
    ids=["read", "write", "signal", "copy", "add", "multicast"],
)
def test_exchange(body, expected, seed):
    assert (run(body, seed=seed) == expected).all()


RELOAD = f"@%p0 {COPY.format('global')}.multicast::cluster [%r1], [%d1], 128, [%s+512], 3;"

# The good kernel, a piece of it, what replaces that, and the report.
FAULTS = {
    "read too early": (READ_PEER, f"/*full*/ {SYNC}", "", "shared-race"),
    "relaxed barrier": (READ_PEER, "arrive.aligned", "arrive.relaxed", "no barrier orders"),
    "exit under a reader": (READ_PEER, f"/*done*/ {SYNC}", "", "before that block's end"),
    "exit under a copy": (COPY_TO_PEER, f"/*done*/ {SYNC}", "", "ends without waiting"),
    "peer not started": (WRITE_TO_PEER, f"/*started*/ {SYNC}", "", "after that block's start"),
    "local load of a peer": (READ_PEER, "ld.shared::cluster", "ld.shared", "takes shared::cluster"),
    "no such block": (READ_PEER, "/*full*/", "mapa.shared::cluster.u32 %r7, %s, 2;", "bounds"),
    "no fence after init": (SIGNAL_PEER, "fence.mbarrier_init.release.cluster;", "", "initialis"),
    "relaxed arrival": (SIGNAL_PEER, "arrive.release", "arrive.relaxed", "no barrier orders"),
    "own bytes only": (MULTICAST, "], 256;", "], 128;", "shared-race"),
    "multicast to one": (MULTICAST, "], 3;", "], 1;", "0 of 256 expected bytes"),
    "multicast past the cluster": (MULTICAST, "], 3;", "], 7;", "has no block 2"),
    "refilled under a reader": (
        MULTICAST,
        "/*again*/",
        "fence.proxy.async; bar.sync 0;" + RELOAD,
        "orders this write",
    ),
    "one block stays away": (
        READ_PEER,
        "/*done*/",
        "setp.eq.u32 %p2, %r8, 0; @%p2 barrier.cluster.wait;",
        "the cluster's barrier, which lacks 2 of 4 warps",
    ),
    "two arrivals": (READ_PEER, "/*done*/", "barrier.cluster.arrive;", "arrives at the cluster's"),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FAULTS)
def test_fault(name, seed):
    body, good, bad, report = FAULTS[name]
    assert good in body
    with pytest.raises(sim.Fault, match=report):
        run(body.replace(good, bad), seed=seed)
