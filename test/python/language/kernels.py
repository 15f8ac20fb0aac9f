"""Helpers that turn a few lines of the language into a kernel, and run or compile it."""

import itertools
import linecache
import textwrap

import torch

import despina
import despina.language as tl
from despina import _C
from despina.language.extra import libdevice

_numbers = itertools.count()


def define(source, **names):
    """Runs `source` as a module with `despina`, `tl` and `names` in scope; gives its globals."""
    file = f"<kernel {next(_numbers)}>"
    source = textwrap.dedent(source).lstrip("\n")
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"despina": despina, "tl": tl, "libdevice": libdevice, **names}
    exec(compile(source, file, "exec"), scope)
    return scope


def kernel_of(parameters, body, **names):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return define(f"@despina.jit\ndef kernel({parameters}):\n{body}\n", **names)["kernel"]


def lower(body, **types):
    """The tile IR of `body`. A string such as "*fp32" is a run-time parameter of that type."""
    arguments = [_C.RuntimeArgument(t) if isinstance(t, str) else t for t in types.values()]
    return _C.lower(kernel_of(", ".join(types), body), arguments, _C.FrontendOptions()).text()


@despina.jit
def _positions(shape: tl.constexpr, count: tl.constexpr):
    return tl.arange(0, count).reshape(shape)


def expect(device, expression, want, *, rtol=0.0, atol=0.0, names=None, num_warps=4, **inputs):
    """Checks `expression`, on tiles that hold `inputs`, against the tensor or tuple `want`.

    The shapes must match too. Floats are compared after being stored in the type of `want`.
    """
    wants = want if isinstance(want, tuple) else (want,)
    lines = [
        f"{name} = tl.load({name}_ptr + positions({tuple(value.shape)}, {value.numel()}))"
        for name, value in inputs.items()
    ]
    lines.append(f"results = {expression}" + ("" if isinstance(want, tuple) else ","))
    for index, value in enumerate(wants):
        shape = tuple(value.shape)
        lines.append(f"tl.static_assert(results[{index}].shape == {shape})")
        lines.append(
            f"tl.store(out{index} + positions({shape}, {value.numel()}), results[{index}])"
        )
    parameters = [f"{name}_ptr" for name in inputs] + [f"out{i}" for i in range(len(wants))]
    kernel = kernel_of(", ".join(parameters), "\n".join(lines), positions=_positions, **names or {})

    outputs = [torch.ones(value.shape, dtype=value.dtype, device=device) for value in wants]
    arguments = [value.contiguous().to(device) for value in inputs.values()]
    kernel[(1,)](*arguments, *outputs, num_warps=num_warps)
    for got, value in zip(outputs, wants, strict=True):
        torch.testing.assert_close(got.cpu(), value, rtol=rtol, atol=atol, equal_nan=True)


def whole(*shape, dtype=torch.float32, top=9):
    """Small whole numbers of either sign, on which arithmetic is exact in any order."""
    return torch.randint(-top, top + 1, shape).to(dtype)
