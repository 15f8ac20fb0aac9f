"""Each fault planted in good Blackwell PTX must be caught by the check that is meant for it."""

import re

import pytest
import torch

from despina._C import sim
from ptx_launch import Launch, kernel, simulate
from tensor_memory_kernel import AFTER, BEFORE, DONE, EMPTY, tensor_memory_launch

WRONG = "a wrong result"
COMMIT = "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64"
ARRIVE = "mbarrier.arrive.shared.b64 _,"
ALLOCATE = "@%p3 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s+41024], {};"
PERMIT = "@%p3 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
FREE = "@%p3 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r10, 64;"
PRODUCT, MATRIX = "0x8080010", "0x4000404000010000"

# A piece of the kernel, what replaces it, and how the report starts.
FAULTS = {
    "result read before the commit": (
        f"{COMMIT} [%r2+{DONE}]",
        f"{ARRIVE} [%r2+{DONE}]",
        "tcgen05-hazard: no tcgen05.commit and mbarrier wait orders this use",
    ),
    "stage refilled before the commit": (
        f"{COMMIT} [%r2+{EMPTY}]",
        f"{ARRIVE} [%r2+{EMPTY}]",
        "tcgen05-hazard: no tcgen05.commit and mbarrier wait orders this write of shared",
    ),
    "commit dropped": (f"{COMMIT} [%r2+{DONE}];", "", "deadlock"),
    "result's parity flipped": ("done: ", "mov.b32 %r3, %r7; done: ", "tcgen05-hazard|deadlock"),
    "operands not waited for": ("full: ", "mov.b32 %r3, %r7; full: ", "shared-race|tcgen05-hazard"),
    "accumulator reused while read": ("%r4, 32, %r10", "%r4, 0, %r10", "tcgen05-hazard"),
    "load wait dropped": (
        "tcgen05.wait::ld.sync.aligned;",
        "",
        "tcgen05-hazard: no tcgen05.wait::ld",
    ),
    "fence before the arrival dropped": (BEFORE, "", "tcgen05-hazard: no tcgen05.fence::before"),
    "fence before the load dropped": (f"/*done*/ {AFTER}", "", "tcgen05-hazard: no \\S+after"),
    "fence before the product dropped": (
        f"/*drained*/ {AFTER}",
        "",
        "tcgen05-hazard: no \\S+after",
    ),
    "products of two shapes": (
        "%r11, 0;",
        "0x8040010, 0;",
        "tcgen05-hazard: no tcgen05.commit .* after a tcgen05.mma",
    ),
    "another warp's lanes": ("%r9, 0x200000", "%r9, 0", "tensor-memory: this accesses lanes 0 to"),
    "columns past the allocation": ("%r4, 32, %r10", "%r4, 48, %r10", "tensor-memory: columns"),
    "columns not freed": (FREE, "", "tensor-memory: the block ends without freeing"),
    "columns freed twice": (FREE, FREE * 2, "tensor-memory: no allocation has"),
    "too few columns freed": ("%r10, 64;", "%r10, 32;", "tensor-memory: no allocation has"),
    "columns freed in use": ("/*end*/ bar.sync 0;", "", "tcgen05-hazard|tensor-memory: columns"),
    "odd number of columns": ("], 64;", "], 96;", "tensor-memory: an allocation has a power"),
    "allocation without a permit": (
        PERMIT,
        PERMIT + ALLOCATE.format(32),
        "tensor-memory: the block has given up",
    ),
    "growing allocation": (PERMIT, ALLOCATE.format(128), "tensor-memory: an allocation cannot"),
    "no columns left": (ALLOCATE.format(64), ALLOCATE.format(512) * 2, "deadlock"),
    "first product accumulates": ("%r11, 0;", "%r11, 1;", "uninitialized"),
    "two sizes of group": ("dealloc.cta_group::1", "dealloc.cta_group::2", "invalid-ptx: all of"),
    "no such target": ("sm_100a", "sm_120a", "invalid-ptx: .* needs a target such as sm_100a"),
    "Hopper's descriptor": (MATRIX, "0x4000004000010000", "illegal-instruction: .* bits 46"),
    "no such swizzle": (MATRIX, "0x6000404000010000", "illegal-instruction: .* valid swizzle"),
    "swizzle wrong": (MATRIX, "0x8000404000010000", WRONG),
    "stride wrong": (MATRIX, "0x4000402000010000", WRONG),
    "M wrong": (PRODUCT, "0x6080010", "illegal-instruction: .* M = 96"),
    "N zero": (PRODUCT, "0x8000010", "illegal-instruction: .* N = 0"),
    "reserved bit": (PRODUCT, "0x8080050", "illegal-instruction: .* reserved bits 0x40"),
    "operand types differ": (PRODUCT, "0x8080090", "illegal-instruction: .* operand types"),
    "result type wrong": (PRODUCT, "0x8080020", "illegal-instruction: .* result type"),
    "operand type wrong": (PRODUCT, "0x8080490", WRONG),
    "operand negated": (PRODUCT, "0x8082010", WRONG),
}

IN_PAIRS = {
    "peer's half not counted": ("], 36864;", "], 18432;", "shared-race|tcgen05-hazard|deadlock"),
    "commit not multicast": ("], 3;", "], 1;", "deadlock"),
    "peer's epilogue not awaited": ("], 8;", "], 4;", "tcgen05-hazard|deadlock"),
    "no cluster barrier at the end": (
        "/*end*/ barrier.cluster.arrive; barrier.cluster.wait;",
        "bar.sync 0;",
        "tcgen05-hazard: no tcgen05.wait::ld .* of the cluster",
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("blocks", [1, 2])
def test_good_kernel(blocks, seed):
    launch, expected = tensor_memory_launch(blocks)
    simulate(launch, 100, seed)
    assert torch.equal(launch.arguments[-1], expected)


def test_the_same_bytes_as_signed_and_unsigned_integers():
    launch, _ = tensor_memory_launch()
    launch.ptx = launch.ptx.replace("kind::f16", "kind::i8").replace(PRODUCT, "0x80800a0")
    simulate(launch, 100)
    a, b, out = launch.arguments
    expected = a.tensor.view(torch.int8).int() @ b.tensor.view(torch.uint8).int().T
    assert torch.equal(out.view(torch.int32), expected)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", FAULTS | IN_PAIRS)
def test_fault(name, seed):
    good, bad, report = (FAULTS | IN_PAIRS)[name]
    launch, expected = tensor_memory_launch(2 if name in IN_PAIRS else 1)
    assert good in launch.ptx
    launch.ptx = launch.ptx.replace(good, bad)
    if report == WRONG:
        simulate(launch, 100, seed)
        assert not torch.equal(launch.arguments[-1], expected)
    else:
        with pytest.raises(sim.Fault) as caught:
            simulate(launch, 100, seed)
        assert re.match(report, str(caught.value)), caught.value


def round_trip(between, seed=0, address="%r0"):
    body = f"""tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], 32;
    ld.shared.b32 %r0, [%s]; tcgen05.st.sync.aligned.32x32b.x1.b32 [{address}], {{%t}}; {between}
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r1}}, [%r0]; tcgen05.wait::ld.sync.aligned;
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r0, 32;
    mad.wide.u32 %d0, %t, 4, %out; st.global.b32 [%d0], %r1;"""
    out = torch.zeros(32, dtype=torch.int32)
    simulate(Launch(kernel(body, target="sm_100f"), [out], shared_bytes=4), 103, seed)
    return out.tolist()


def test_a_store_needs_its_wait():
    assert round_trip("tcgen05.wait::st.sync.aligned;") == list(range(32))
    with pytest.raises(sim.Fault, match=r"no tcgen05\.wait::st"):
        round_trip("tcgen05.wait::ld.sync.aligned;")


def test_an_allocation_need_not_start_at_column_zero():
    with pytest.raises(sim.Fault, match="not within an allocation"):
        for seed in range(3):
            round_trip("tcgen05.wait::st.sync.aligned;", seed, address="0")
