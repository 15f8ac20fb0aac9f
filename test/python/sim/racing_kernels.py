"""Kernels with planted races, and correct ones that synchronise.

A comment `# first` or `# second` marks the lines that a report must name.
"""

import despina
import despina.language as tl


@despina.jit
def sum_without_atomic(x, out):
    partial = tl.sum(tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128)))
    total = tl.load(out)  # second
    tl.store(out, total + partial)  # first


@despina.jit
def count_repeated_indices(x, out):
    bins = tl.load(x + tl.arange(0, 128)) % 7
    tl.store(out + bins, tl.load(out + bins) + 1, mask=tl.program_id(0) == 0)  # second


@despina.jit
def scatter_to_repeated_indices(x, out):
    offsets = tl.arange(0, 128)
    tl.store(out + tl.program_id(0) * 128 + tl.load(x + offsets) % 7, offsets)  # second


@despina.jit
def forget_program_id(x, out):
    offsets = tl.arange(0, 128)
    tl.store(out + offsets, tl.load(x + tl.program_id(0) * 128 + offsets))  # first, second


@despina.jit
def overlap_rows(x, out):
    offsets = tl.program_id(0) * 100 + tl.arange(0, 128)
    tl.store(out + offsets, tl.program_id(0) + 1)  # first, second


@despina.jit
def shift_in_place(x, out):
    offsets = tl.program_id(0) * 128 + tl.arange(0, 128)
    following = tl.load(x + offsets + 1)  # first
    tl.store(x + offsets, following)  # second


@despina.jit
def read_neighbours_result(x, out):
    pid = tl.program_id(0)
    before = tl.load(out + pid - 1, mask=pid > 0)  # second
    tl.store(out + pid, before + 1)  # first


@despina.jit
def clear_inside_kernel(x, out):
    if tl.program_id(0) == 0:
        tl.store(out, 0)  # first
    tl.atomic_add(out, 1)  # second


@despina.jit
def read_running_total(x, out):
    tl.atomic_add(out, 1)  # first
    tl.store(x + tl.program_id(0), tl.load(out))  # second


@despina.jit
def count_within_cta(x, out):
    tl.atomic_add(out, 1, scope="cta")  # first, second


@despina.jit
def overlap_in_one_byte(x, out):
    if tl.program_id(0) == 0:
        tl.store(out + 3, -1)  # first
    if tl.program_id(0) == 1:
        tl.store(out.to(tl.pointer_type(tl.int8)) + 14, 5)  # second


@despina.jit
def overlap_descriptor_tiles(x, out):
    matrix = tl.make_tensor_descriptor(out, [32, 32], [32, 1], [16, 32])
    tile = tl.full([16, 32], 1, tl.int32) + tl.program_id(0)
    matrix.store([8 * tl.program_id(0), 0], tile)  # first, second


@despina.jit
def add_under_lock(
    x, out, TAKE: tl.constexpr = "acquire", GIVE: tl.constexpr = "release", OWN: tl.constexpr = 0
):
    offsets, lock = tl.arange(0, 128), out + 512 + OWN * tl.program_id(0)
    while tl.atomic_cas(lock, 0, 1, sem=TAKE) == 1:
        pass
    total = tl.load(out + offsets)  # second
    tl.store(out + offsets, total + tl.load(x + offsets))  # first
    tl.atomic_xchg(lock, 0, sem=GIVE)


@despina.jit
def unlock_early(x, out):
    while tl.atomic_cas(out + 512, 0, 1) == 1:
        pass
    total = tl.load(out)  # second
    tl.atomic_xchg(out + 512, 0)
    tl.store(out, total + 1)  # first


@despina.jit
def pass_along(x, out, FLAG: tl.constexpr = "atomic", POLL: tl.constexpr = "atomic"):
    """As in stream-K, each program waits for the partial result of the next."""
    pid, offsets = tl.program_id(0), tl.arange(0, 128)
    total = tl.load(x + pid * 128 + offsets)
    if pid + 1 < tl.num_programs(0):
        if POLL == "volatile":
            while tl.load(x + 1024 + pid + 1, volatile=True) != -1:
                pass
        else:
            while tl.atomic_add(x + 1024 + pid + 1, 0, sem="acquire") != -1:
                pass
        total += tl.load(out + (pid + 1) * 128 + offsets)  # second
    tl.store(out + pid * 128 + offsets, total)  # first
    if FLAG == "store":
        tl.store(x + 1024 + pid, -1)
    else:
        tl.atomic_xchg(x + 1024 + pid, -1, sem="release")


@despina.jit
def last_program_sums(x, out, SEM: tl.constexpr = "acq_rel", WAITS: tl.constexpr = True):
    """As in split-K."""
    pid = tl.program_id(0)
    tl.store(out + pid, tl.sum(tl.load(x + pid * 128 + tl.arange(0, 128))))  # first
    arrived = tl.atomic_add(out + 512, 1, sem=SEM)
    if (arrived if WAITS else pid) == 3:
        tl.store(out + 4, tl.sum(tl.load(out + tl.arange(0, 4))))  # second


@despina.jit
def meet_at_barrier(x, out):
    pid = tl.program_id(0)
    tl.store(out + pid, pid + 1)
    tl.atomic_add(out + 512, 1)
    while tl.atomic_add(out + 512, 0) < 4:
        pass
    tl.store(out + 4 + pid, tl.sum(tl.load(out + tl.arange(0, 4))))


@despina.jit
def publish_with_fences(x, out):
    pid = tl.program_id(0)
    tl.store(out + pid, pid + 1)
    tl.inline_asm_elementwise("fence.acq_rel.gpu; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
    if tl.atomic_add(out + 512, 1, sem="relaxed") == 3:
        tl.inline_asm_elementwise("fence.acq_rel.gpu; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
        tl.store(out + 4, tl.sum(tl.load(out + tl.arange(0, 4))))


@despina.jit
def store_equal_values(x, out):
    offsets = tl.arange(0, 128)
    tl.store(out + offsets // 2, offsets // 2 + 1)
    tl.store(x + tl.program_id(0), tl.load(out + 9))


@despina.jit
def count_atomically(x, out):
    bins = tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128)) % 8
    tl.atomic_add(out + bins, 1, sem="relaxed")


@despina.jit
def retry_from_a_guess(x, out):
    guess = tl.load(out)
    found = tl.atomic_cas(out, guess, guess + 2, sem="relaxed")
    while found != guess:
        guess = found
        found = tl.atomic_cas(out, guess, guess + 2, sem="relaxed")


@despina.jit
def share_one_word(x, out):
    pid = tl.program_id(0)
    if pid % 2 == 0:
        tl.store(out.to(tl.pointer_type(tl.int8)) + pid, 1)
    else:
        tl.atomic_store(out.to(tl.pointer_type(tl.int8)) + pid, 1, sem="relaxed")
