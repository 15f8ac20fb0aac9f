"""Runs the kernels that its arguments name, on the device in the first."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def number(out, BLOCK: tl.constexpr):
    offsets = (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * BLOCK
    tl.store(out + offsets + tl.arange(0, BLOCK), 1.0)  # store


@triton.jit
def look_up(table, indices, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    index = tl.load(indices + offsets, mask=offsets < n)
    value = tl.load(table + index, mask=offsets < n)  # gather
    tl.store(out + offsets, value, mask=offsets < n)


@triton.jit
def append(cache, stride, position, WIDTH: tl.constexpr):
    row = cache + tl.program_id(0) * stride + position * WIDTH
    tl.store(row + tl.arange(0, WIDTH), 1.0)  # view


@triton.jit
def copy_block(x, out, rows, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    source = tl.make_block_ptr(x, (rows, BLOCK), (BLOCK, 1), (start, 0), (BLOCK, BLOCK), (1, 0))
    target = tl.make_block_ptr(out, (rows, BLOCK), (BLOCK, 1), (start, 0), (BLOCK, BLOCK), (1, 0))
    block = tl.load(source)  # block
    tl.store(target, block, boundary_check=(0,))


@triton.jit
def count_under_lock(locks, counts):
    pid = tl.program_id(0)
    while tl.atomic_cas(locks + pid, 0, 1) == 1:  # lock
        pass
    tl.atomic_add(counts, 1)


@triton.jit
def add_up(x, total, BLOCK: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
    tl.store(total, tl.load(total) + part)  # race


@triton.jit
def wrap_around(x, out, shift, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + (offsets + shift) % n))  # wrap


def wrap(shift=48, n=1024):
    out = torch.ones(512)
    wrap_around[(1,)](torch.arange(512.0), out, shift, n, BLOCK=512)
    print("last:", int(out[-1]))


def wrap_below():
    wrap(shift=-16, n=16)


def store():
    out = torch.zeros(1000)
    number[(2, 2)](out, BLOCK=256)
    assert out.sum() == 1000


def gather(last=-3):
    table, indices, out = torch.arange(50.0), torch.arange(300) % 50, torch.ones(300)
    indices[200] = last
    look_up[(3,)](table, indices, out, 300, BLOCK=128)
    assert out[199:202].tolist() == [49, max(last, 0), 1]


def view(position=4):
    cache = torch.zeros(3, 8, 16)
    append[(2,)](cache[:, :4], cache.stride(0), position, WIDTH=16)
    print("written:", int(cache.sum()))


def block():
    copy_block[(2,)](torch.ones(20, 16), torch.zeros(20, 16), 20, BLOCK=16)


def lock():
    counts = torch.zeros(1, dtype=torch.int32)
    count_under_lock[(5,)](torch.zeros(4, dtype=torch.int32), counts)
    assert counts.item() == 5


def race():
    for _ in range(2):
        add_up[(4,)](torch.ones(512), torch.zeros(1), BLOCK=128)


def clean():
    gather(last=7)
    view(position=3)


torch.set_default_device(sys.argv[1])
for name in sys.argv[2:]:
    globals()[name]()
print("finished")
