"""Each element follows its own path through a mapped function, as Python does for one number."""

import pytest
import torch

import despina
import despina.language as tl
from despina.runtime.errors import ExecutionError
from kernels import expect, kernel_of, whole


def collatz_length(n, limit):
    steps = 0
    while n > 1 and steps < limit:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def strided_sum(n, step):
    total = 0
    for i in range(n, 3, step - 6 + (step == 6)):
        if i % 3 == 0:
            continue
        if total > 40:
            break
        total += i
    return total


def least_factor(n, fallback):
    for divisor in range(2, 6):
        if n % divisor == 0:
            return divisor, n // divisor
    return fallback, n


def nested(n, m):
    count = 0
    if n % 2 == 1:
        for i in range(n):
            j = i
            while True:
                if j * m > 60:
                    return -count
                if j <= 0:
                    break
                j -= m
                count += 1
    return count


def first_trip_returns(n, m):
    while n > 10:
        return n - m
    return 0


@pytest.mark.parametrize(
    "function", [collatz_length, strided_sum, least_factor, nested, first_trip_returns]
)
def test_loops_agree_with_python(device, function):
    x, y = whole(4, 16, dtype=torch.int32, top=30).abs(), whole(16, dtype=torch.int32).abs() + 1
    want = torch.tensor([list(map(function, row, y.tolist())) for row in x.tolist()])
    want = want.unbind(-1) if want.dim() == 3 else want
    names = {"function": despina.jit(function)}
    expect(device, "tl.map_elementwise(function, x, y)", want, names=names, x=x, y=y)


@despina.jit
def chain_length(table, at):
    length = 0
    while at >= 0:
        assert at < 4, "past the table"
        at = tl.load(table + at)
        length += 1
    return length


def test_only_the_elements_that_get_there_load_and_assert(device):
    body = """
    i = tl.arange(0, 4)
    tl.store(starts + i, tl.map_elementwise(chain_length, table, tl.load(starts + i)))
    """
    kernel = kernel_of("table, starts", body, chain_length=chain_length)
    table = torch.tensor([2, -(2**30), 1, -1], device=device)
    starts = torch.tensor([0, 3, -(2**30), 2], device=device)
    kernel[(1,)](table, starts, debug=True)
    assert starts.tolist() == [3, 1, 0, 2]
    if device == "cpu":
        with pytest.raises(ExecutionError, match="past the table"):
            kernel[(1,)](table, starts + 1, debug=True)
