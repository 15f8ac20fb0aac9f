"""Small kernels that show how tensor cores and copy engines lay data out.

Their inputs are small integers, so every sum is exact until its last step and a card must give
the same bits.
"""

import itertools

import torch

from pipeline_kernel import pipeline_launch, wait
from ptx_launch import Launch, TensorMap, kernel, registers
from sweeps import FLOATS, width

DTYPES = {**FLOATS, "tf32": torch.float32, "s8": torch.int8, "u8": torch.uint8, "s32": torch.int32}


def small_integers(kind, size_in_bytes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    values = torch.randint(-3, 4, (size_in_bytes * 8 // width(kind),), generator=generator)
    if kind == "tf32":  # with low bits that a tensor core must drop
        return values.float() * (1 + 2**-11 + 2**-12)
    return values.to(DTYPES[kind])


def copy_loop(label, size, threads, to_shared, pointer):
    """Copy `size` bytes between the start of shared memory and a global pointer."""
    places = ["global.b32 %r2, [%d8]", "shared.b32 [%r1], %r2"]
    if not to_shared:
        places = ["shared.b32 %r2, [%r1]", "global.b32 [%d8], %r2"]
    return f"""mul.lo.u32 %r0, %t, 4;
    {label}: add.u32 %r1, %r0, %s; mad.wide.u32 %d8, %r0, 1, {pointer};
    setp.lt.u32 %p0, %r0, {size}; @%p0 ld.{places[0]}; @%p0 st.{places[1]};
    add.u32 %r0, %r0, {4 * threads}; @%p0 bra {label};"""


def per_thread(access, pointer, first, count, kind="b32"):
    """Load or store `count` consecutive registers, from a block that each thread has to itself."""
    size, prefix = (8, "%d") if kind == "b64" else (4, "%r")
    lines = [f"mad.wide.u32 %d15, %t, {size * count}, {pointer};"]
    for index in range(count):
        operands = [f"{prefix}{first + index}", f"[%d15+{size * index}]"]
        lines.append(
            f"{access}.global.{kind} {', '.join(operands[:: 1 if access == 'ld' else -1])};"
        )
    return "\n".join(lines)


def mma(shape, a, b, accumulator):
    m, k = shape
    kind, prefix = ("b64", "%d") if a == "f64" else ("b32", "%r")
    unit = 32 * width(kind)
    counts = [
        m * k * width(a) // unit,
        8 * k * width(b) // unit,
        m * 8 * width(accumulator) // unit,
    ]
    firsts = [0, 8, 10]
    left, right, sums = (registers(*pair, prefix) for pair in zip(firsts, counts, strict=True))
    loads = map(per_thread, ["ld"] * 3, ["%a", "%b", "%c"], firsts, counts, [kind] * 3)
    body = f"""{" ".join(loads)}
    mma.sync.aligned.m{m}n8k{k}.row.col.{accumulator}.{a}.{b}.{accumulator}
        {sums}, {left}, {right}, {sums};
    {per_thread("st", "%c", firsts[2], counts[2], kind)}"""
    inputs = [small_integers(t, 2048, seed) for seed, t in enumerate([a, b, accumulator])]
    return Launch(kernel(body, ("a", "b", "c")), inputs)


def wgmma(a, b, accumulator, columns, swizzle, mn_major, a_in_registers):
    """The strides are arbitrary, and the operands start inside a swizzle pattern as in a K loop."""
    count = columns * width(accumulator) // 64
    mode = {0: 0, 128: 1, 64: 2, 32: 3}[swizzle]
    descriptor = mode << 62 | (1024 >> 4) << 32 | (3072 >> 4) << 16
    inner = 32 if swizzle > 32 and not mn_major else 0
    tail = "" if accumulator == "s32" else ", 1, -1"
    if width(a) == 16:
        tail += f", {int(mn_major)}" * (1 if a_in_registers else 2)
    body = f"""{copy_loop("fill", 49152, 128, True, "%b")}
    {per_thread("ld", "%a", 10, 4)} {per_thread("ld", "%c", 20, count)}
    fence.proxy.async; bar.sync 0;
    shr.u32 %r3, %s, 4; cvt.u64.u32 %d0, %r3; add.u64 %d0, %d0, {descriptor + (inner >> 4)};
    add.u64 %d1, %d0, 128;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n{columns}k{256 // width(a)}.{accumulator}.{a}.{b}
        {registers(20, count)}, {registers(10, 4) if a_in_registers else "%d0"}, %d1, 1{tail};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    {per_thread("st", "%c", 20, count)}"""
    inputs = [
        small_integers(a, 2048),
        small_integers(b, 49152, 1),
        small_integers(accumulator, 512 * count, 2),
    ]
    return Launch(kernel(body, ("a", "b", "c")), inputs, threads=128, shared_bytes=49152)


def matrix_move(stores, count, transposed):
    form = f"matrix.sync.aligned.m8n8.x{count}{'.trans' * transposed}.shared.b16"
    fragment = registers(10, count)
    move = f"st{form} [%r3], {fragment};" if stores else f"ld{form} {fragment}, [%r3];"
    body = f"""{copy_loop("fill", 2048, 32, True, "%data")} {per_thread("ld", "%out", 10, count)}
    bar.warp.sync -1; xor.b32 %r3, %t, 5; mad.lo.u32 %r3, %r3, 48, %s; {move} bar.warp.sync -1;
    {copy_loop("drain", 2048, 32, False, "%data")} {per_thread("st", "%out", 10, count)}"""
    inputs = [torch.arange(1024, dtype=torch.int16), -torch.arange(256, dtype=torch.int16)]
    return Launch(kernel(body, ("data", "out")), inputs, shared_bytes=2048)


def tensor_copy(stores, extents, box, corner, swizzle=0, offset=0, dtype=torch.int16):
    """Rows are padded, so that a store past a row's end shows. `offset` moves the box in shared."""
    size = dtype.itemsize * torch.Size(box).numel()
    strides = [(extents[0] * dtype.itemsize + 31) // 16 * 16]
    for extent in extents[1:]:
        strides.append(strides[-1] * extent)
    tensor = torch.arange(1, strides[-1] // dtype.itemsize + 1).to(dtype)
    place = f"[%map, {{{', '.join(map(str, corner))}}}]"
    copy = f"cp.async.bulk.tensor.{len(box)}d"
    end = offset + size + 1024
    if stores:
        work = f"""@%p2 {copy}.global.shared::cta.bulk_group {place}, [%s+{offset}];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    else:
        work = f"""@%p2 mbarrier.arrive.expect_tx.shared.b64 _, [%s+{end}], {size};
        @%p2 {copy}.shared::cluster.global.mbarrier::complete_tx::bytes
            [%s+{offset}], {place}, [%s+{end}];
        {wait("landed", f"%s+{end}", 0)} {copy_loop("drain", end, 32, False, "%data")}"""
    body = f"""{copy_loop("fill", end, 32, True, "%data")}
    setp.eq.u32 %p2, %t, 0; @%p2 mbarrier.init.shared.b64 [%s+{end}], 1;
    fence.proxy.async; bar.sync 0; {work}"""
    arguments = [
        TensorMap(tensor, extents, strides[:-1], box, swizzle),
        -torch.arange(end // dtype.itemsize).to(dtype),
    ]
    return Launch(kernel(body, ("map", "data")), arguments, shared_bytes=end + 8)


def async_copy(size, through_mbarrier):
    """Thread t copies t % (size + 1) bytes, and zeros after them."""
    finish = "cp.async.commit_group; cp.async.wait_group 0; bar.sync 0;"
    if through_mbarrier:
        finish = (
            f"cp.async.mbarrier.arrive.noinc.shared.b64 [%s+1024]; {wait('landed', '%s+1024', 0)}"
        )
    body = f"""setp.eq.u32 %p2, %t, 0; @%p2 mbarrier.init.shared.b64 [%s+1024], 64; bar.sync 0;
    mad.lo.u32 %r3, %t, {size}, %s; mad.wide.u32 %d0, %t, {size}, %in; rem.u32 %r4, %t, {size + 1};
    cp.async.ca.shared.global [%r3], [%d0], {size}, %r4;
    {finish} {copy_loop("drain", 64 * size, 64, False, "%out")}"""
    inputs = [torch.arange(64 * size).remainder(255).add(1).byte(), torch.zeros(64 * size).byte()]
    return Launch(kernel(body, ("in", "out")), inputs, threads=64, shared_bytes=1032)


def vector_atomic(kind, count):
    values = registers(10, count)
    modifier = "" if kind == "f32" else ".noftz"
    body = f"""{per_thread("ld", "%in", 10, count)} and.b32 %r0, %t, 3;
    mad.wide.u32 %d0, %r0, 16, %out; red.global.add{modifier}.v{count}.{kind} [%d0], {values};"""
    inputs = [small_integers(kind.removesuffix("x2"), size) for size in (1024, 64)]
    return Launch(kernel(body, ("in", "out")), inputs, threads=64)


def hardware_launches():
    """Yield a name and a launch for each experiment."""
    halves = [("f16", "f16", "f32"), ("f16", "f16", "f16"), ("bf16", "bf16", "f32")]
    floats = [("e4m3", "e4m3", "f32"), ("e5m2", "e4m3", "f32")]
    integers = [("s8", "s8", "s32"), ("u8", "s8", "s32")]
    tf32, f64 = [("tf32", "tf32", "f32")], [("f64", "f64", "f64")]
    product, both = itertools.product, [False, True]
    experiments = {
        mma: [
            (shape, *types)
            for shapes, choices in [
                ([(16, 8), (16, 16)], halves),
                ([(16, 4), (16, 8)], tf32),
                ([(16, 32)], floats),
                ([(8, 16), (16, 16), (16, 32)], integers),
                ([(8, 4), (16, 8), (16, 16)], f64),
            ]
            for shape, types in product(shapes, choices)
        ],
        wgmma: [
            *((*halves[0], 80, *rest) for rest in product([0, 32, 64, 128], both, both)),
            *((*halves[2], n, 128, mn_major, False) for n, mn_major in product([8, 256], both)),
            *(
                (*types, 48, swizzle, False, in_registers)
                for types in [halves[1], *tf32, *floats, *integers]
                for swizzle, in_registers in [(128, False), (64, True)]
            ),
        ],
        matrix_move: list(product(both, [1, 2, 4], both)),
        async_copy: list(product([4, 8, 16], both)),
        vector_atomic: list(product(["f32", "f16x2", "bf16x2"], [2, 4])),
        tensor_copy: [
            (False, [40, 9], [32, 8], [-8, -3]),
            (False, [21, 9], [24, 8], [8, 4]),
            (True, [21, 9], [24, 8], [8, 4]),
            *((stores, [100], [64], [56]) for stores in both),
            *((stores, [16, 3, 4, 2, 3], [8, 2, 3, 2, 2], [8, 2, 1, 0, 2]) for stores in both),
            *((stores, [40, 5, 3], [32, 4, 2], [12, 2, 1], 128, 0, torch.int32) for stores in both),
            *(
                (stores, [80, 20], [swizzle // 2, 16], [24, 7], swizzle, offset)
                for stores, swizzle, offset in product(both, [32, 64, 128], [0, 384])
            ),
        ],
    }
    for make, argument_lists in experiments.items():
        for arguments in argument_lists:
            yield f"{make.__name__}{arguments}", make(*arguments)
    yield "pipeline", pipeline_launch()[0]
