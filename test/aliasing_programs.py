"""Functions whose kernels go through views and pointers, to compare with and without a graph."""

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def bump(a, b, pitch, N: tl.constexpr):
    at = tl.program_id(0) * pitch + tl.arange(0, N)
    tl.store(a + at, tl.load(a + at) + 1)
    tl.store(b + at, tl.load(b + at) + 10)


@despina.jit
def echo(out, same, seen, echo, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, echo)
    tl.debug_barrier()
    tl.store(seen + i, tl.load(same + i))


tuned_bump = despina.autotune([despina.Config({"N": 4}, num_warps=n) for n in (1, 2)], [])(bump)


def past_the_first_row(x):
    y = x * 2
    bump[(len(y),)](y[0], y[0], y.stride(0), 16)
    return y


def two_halves(x):
    y = x * 2
    bump[(2,)](y[:2], y[2:], y.stride(0), 16)
    return y


def overlapping_columns(x):
    y = x + 1
    bump[(len(y),)](y[:, 2:], y[:, 4:], y.stride(0), 4)
    return y


def a_view_alone_is_returned(x):
    left = (x + 1)[:, :8]
    bump[(len(x),)](left, torch.zeros_like(x), left.stride(0), 8)
    return left


def the_old_value_is_used_later(x):
    y = x + 1
    old = y.clone()
    bump[(len(y),)](y[:, 8:], torch.zeros_like(x), y.stride(0), 8)
    return y + old


def views_of_an_input(x):
    before = x * 3
    bump[(len(x),)](x[:, :4], x[:, 8:], x.stride(0), 4)
    return before + x


def detached_and_transposed(x):
    y = x * 2
    bump[(2,)](y.detach()[1], y.T[4:], y.stride(0), 4)
    return y


def another_type(x):
    y = (x * 2).int()
    bump[(1,)](y[1], y.view(torch.int8)[2], 0, 16)
    return y


def tuned(x):
    y = x * 2
    tuned_bump[(len(y),)](y[0], y[:, 8:], y.stride(0))
    return y


def read_through_an_alias(x):
    seen = torch.empty(16, device=x.device)
    echo[(1,)](x[1], x.view(-1)[x.stride(0) :], seen, 7.0, 16)
    return seen


def one_tensor_twice(x):
    y = x + 1
    old, seen = y.flip(0), torch.empty(16, device=x.device)
    echo[(1,)](y, y, seen, 7.0, 16)
    return old + y + seen


@despina.jit
def sum_rows(a, b, out, pitch):
    at = tl.program_id(0) * pitch + tl.arange(0, 16)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(a + at) + 2 * tl.load(b + at)))


def read_past_views_of_two_tensors(x):
    out, updated = x.new_empty(4), x.clone()
    updated[1:] += 100
    sum_rows[(4,)]((x * 2)[0], updated[:, 0], out, 16)
    return out


def read_past_views_and_write_one(x):
    both, out = torch.cat([x, x + 1]), x * 0
    sum_rows[(4,)](both[1], both.view(torch.int32)[4].view(torch.float32), out[1], 16)
    return out


def read_past_an_updated_input(x):
    out = x.new_empty(4)
    x += 1
    sum_rows[(4,)](x[0], x, out, 16)
    return out


def overwrites_what_autograd_saved(x):
    y = x.exp()
    total = y.sum()
    bump[(1,)](y, torch.zeros_like(y), 16, 16)
    return total


ON_VIEWS = [
    read_past_views_of_two_tensors,
    read_past_views_and_write_one,
    read_past_an_updated_input,
    past_the_first_row,
    two_halves,
    overlapping_columns,
    a_view_alone_is_returned,
    the_old_value_is_used_later,
    views_of_an_input,
    detached_and_transposed,
    another_type,
    tuned,
    read_through_an_alias,
    one_tensor_twice,
]


@despina.jit
def step_through(table, x):
    at = tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, 16)
    tl.store(at, tl.load(at) - 1)


@despina.jit
def fetch_through(table, out):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(tl.load(table).to(tl.pointer_type(tl.float32)) + i))


@despina.jit
def store_by_difference(a, b):
    tl.store(a + (b.to(tl.int64) - a.to(tl.int64)) // 4 + tl.arange(0, 16), 5.0)


def written_through_a_table(x, table):
    before = x * 2
    step_through[(1,)](table, None)
    return before + x


def read_through_a_table(x, table):
    out = torch.empty(16, device=x.device)
    x += 1
    fetch_through[(1,)](table, out)
    x += 1
    return out


def written_through_a_difference(x, table):
    y = x * 2
    store_by_difference[(1,)](torch.zeros_like(x), y)
    return y + 1


THROUGH_POINTERS = [written_through_a_table, read_through_a_table, written_through_a_difference]


def beside_the_input(row, following):
    before = following * 2
    bump[(2,)](row, torch.zeros(32, device=row.device), 16, 8)
    return before + following


def old_value_of_the_input(part, _):
    old = part.flip(0)
    bump[(len(part),)](part, torch.zeros(64, device=part.device), part.stride(0), 8)
    return old + part


def both_inputs(left, right):
    bump[(len(left),)](left, right, left.stride(0), 8)
    return left + right


#: Each is given these parts of a tensor.
ON_PARTS = {
    beside_the_input: lambda x: (x[1], x[2]),
    old_value_of_the_input: lambda x: (x[1:, 4:12], None),
    both_inputs: lambda x: (x[1:, :8], x[1:, 8:]),
}


@despina.jit
def store_afar(a, distance):
    tl.store(a + distance, 5.0)


def written_by_distance(x, distance):
    store_afar[(1,)](x, distance)


def check_reads_past_an_input(device):
    """The graph computes the updated row afresh, without the rows that follow it."""

    def read(row, updates):
        if updates:
            row += 1
        out = row.new_empty(4)
        sum_rows[(4,)](row, row, out, 16)
        return out

    x, compiled = torch.arange(64.0, device=device).view(4, 16), torch.compile(read, fullgraph=True)
    assert torch.equal(compiled(x[0], False), read(x[0], False))
    with pytest.raises(RuntimeError, match=r"reads past a view that is an input|out-of-bounds"):
        compiled(x[0], True)


@despina.jit
def take(x, index, out):
    tl.store(out, tl.load(x + tl.load(index)))


def check_loaded_index_past_an_input(device):
    def read(row, index, updates):
        if updates:
            row += 1
        out = row.new_empty(1)
        take[(1,)](row, index, out)
        return out

    x, compiled = torch.arange(64.0, device=device).view(4, 16), torch.compile(read, fullgraph=True)
    index = torch.tensor([20], device=device)
    assert compiled(x[0], index, False).item() == 20
    with pytest.raises(RuntimeError, match=r"may read past a view that is an input|out-of-bounds"):
        compiled(x[0], index, True)


@despina.jit
def load_afar(a, distance, out):
    tl.store(out, tl.load(a + distance))


def check_a_later_distance(device):
    def read(x, distance):
        out = x.new_empty(1)
        load_afar[(1,)](x, distance.shape[1] + 2, out)
        return out

    x, compiled = torch.arange(64.0, device=device), torch.compile(read, dynamic=True)
    for distance in (3, 5, 3):
        assert compiled(x, torch.empty(0, distance)).item() == distance + 2
    with pytest.raises(RuntimeError, match=r"a graph cannot follow|out-of-bounds"):
        compiled(x, torch.empty(0, 99))


def check(program, compiled, device, rows=4):
    """Compares the results, and what is left in the input."""
    outcomes = []
    for function in (program, compiled):
        x = torch.arange(rows * 16.0, device=device).view(rows, 16).clone()
        table = [torch.tensor([x.data_ptr()], device=device)] * (program in THROUGH_POINTERS)
        outcomes.append((function(*ON_PARTS.get(program, lambda x: [x])(x), *table), x))
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)
