"""What the tests of the host lowering share."""

import ctypes
import mmap

import pytest
import torch


@pytest.fixture
def fenced():
    """Copies a tensor to where touching the byte just after it, or just before, is a fault."""

    def place(tensor, at_end=True):
        inner = -(-tensor.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = mmap.mmap(-1, inner + 2 * mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        for fence in (start, start + mmap.PAGESIZE + inner):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), mmap.PAGESIZE, 0) == 0
        offset = mmap.PAGESIZE + (inner - tensor.nbytes if at_end else 0)
        placed = torch.frombuffer(pages, dtype=tensor.dtype, count=tensor.numel(), offset=offset)
        return placed.view(tensor.shape).copy_(tensor)

    return place
