"""Show how compiling grows with a kernel's size, along each axis that has a limit.

Each kernel is compiled at one size and at about ten times that, in a new process, without a cache
or an assembler. The times are the processor's. It fails if a cost grows much faster than the size,
or if a kernel past a limit takes over a second to refuse.
"""

import argparse
import fnmatch
import json
import linecache
import math
import os
import resource
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from typing import NamedTuple

import despina
import despina.language as tl
from despina.backends.compiler import GPUTarget
from despina.compiler import ASTSource

#: Cost may grow as size to this power: 20 times for 10. Quadratic growth has 2.
MOST_EXPONENT = 1.3
#: Less than this is noise.
LEAST_SECONDS, LEAST_MIB = 0.02, 4.0

MODULE = """\
@despina.jit
def step(x, k):
    return x * x + k

@despina.jit
def tree(x, N: tl.constexpr):
    if N == 1:
        return x * x + 1
    else:
        return tree(tree(x, N // 2), N - N // 2)

@despina.jit
def chain(x, N: tl.constexpr):
    if N == 0:
        return x
    else:
        return chain(tl.exp(x) * x + tl.sum(x), N - 1)

@despina.jit
def kernel(p, q, n):
    i = tl.arange(0, 128)
    x = tl.load(p + i)
{body}
    tl.store(q + i, x)
"""


class Axis(NamedTuple):
    small: int
    large: int
    body: Callable[[int], str]


def on_tile(expression: str) -> Callable[[int], str]:
    return lambda size: (
        f"t = tl.arange(0, {size})\ny = tl.load(p + t, t < n)\ntl.store(q + t, {expression}, t < n)"
    )


def of_rank(rank: int) -> str:
    shape = (2,) * min(rank, 7) + (1,) * (rank - 7)
    return (
        f"t = tl.arange(0, {math.prod(shape)}).reshape({shape})\n"
        f"y = tl.load(p + t).permute({tuple(reversed(range(rank)))}).reshape({shape})\n"
        "tl.store(q + t, y + tl.sum(y, 0, keep_dims=True))"
    )


def unrolled(*lines: str, before: str = "") -> Callable[[int], str]:
    body = "".join(f"\n    {line}" for line in lines)
    return lambda trips: f"{before}\nfor k in tl.static_range({trips}):{body}"


def repeated(template: str, before: str = "") -> Callable[[int], str]:
    return lambda count: "\n".join([before, *(template.format(k=k) for k in range(count))])


def nested_loops(depth: int) -> str:
    levels = (f"for k{d} in range(n):\n x = x * tl.load(p + k{d} + i)" for d in range(depth))
    return "\n".join(textwrap.indent(level, " " * d) for d, level in enumerate(levels))


SQUARE = (
    "r = tl.arange(0, 32)\ns = r[:, None] * 32 + r[None, :]\nc = tl.zeros((32, 32), tl.float32)"
)
AXES = {
    "tile: element-wise": Axis(2**13, 2**16, on_tile("y * y + 1")),
    "tile: reduction": Axis(2**13, 2**16, on_tile("y - tl.max(y)")),
    "tile: scan": Axis(2**13, 2**16, on_tile("tl.cumsum(y)")),
    "tile: transpose": Axis(2**12, 2**15, on_tile("y.reshape(64, y.numel // 64).T.ravel()")),
    "rank": Axis(3, 30, of_rank),
    "unrolling: arithmetic": Axis(500, 5000, unrolled("x = x * x + k")),
    "unrolling: loads": Axis(200, 2000, unrolled("x += tl.load(p + k * n + i, i + k < n)")),
    "unrolling: stores": Axis(200, 2000, unrolled("tl.store(q + k * n + i, x + k)")),
    "unrolling: updates": Axis(100, 1000, unrolled("tl.store(q + i, tl.load(q + k + i) + x)")),
    "unrolling: pointer steps": Axis(200, 2000, unrolled("p += n", "x += tl.load(p + i)")),
    "unrolling: doubled offsets": Axis(20, 200, unrolled("i = i + i + k")),
    "unrolling: squared offsets": Axis(20, 200, unrolled("i = i * i + n", "x += tl.load(p + i)")),
    "unrolling: offset steps": Axis(200, 2000, unrolled("i += n", "x += tl.load(p + i, i < n)")),
    "unrolling: chosen offsets": Axis(20, 200, unrolled("i = tl.where(i < n, i + n, i - k)")),
    "unrolling: masks": Axis(
        20, 200, unrolled("m = m & (m | (i < n + k))", "x += tl.load(p + i, m)", before="m = i < n")
    ),
    "unrolling: step": Axis(
        20,
        200,
        lambda trips: (
            unrolled("s = s + s", before="s = tl.num_programs(0)")(trips)
            + "\nfor j in range(0, n, s):\n    x += tl.load(p + j + i)"
        ),
    ),
    "unrolling: reductions": Axis(50, 500, unrolled("x -= tl.max(x)")),
    "unrolling: dots": Axis(
        20,
        200,
        lambda trips: (
            unrolled(
                "a = tl.load(p + k * n + s).to(tl.float16)", "c += tl.dot(a, a)", before=SQUARE
            )(trips)
            + "\ntl.store(q + s, c)"
        ),
    ),
    "unrolling: branches": Axis(100, 1000, unrolled("if n > k:", "    x += tl.load(p + k + i)")),
    "unrolling: breaks": Axis(100, 1000, unrolled("if n == k:", "    break", "x = x * x + k")),
    "unrolling: loops": Axis(
        50, 500, unrolled("for j in range(n):", "    x += tl.load(p + j + i)")
    ),
    "inlining: calls": Axis(300, 3000, repeated("x = step(x, {k})")),
    "inlining: recursion": Axis(300, 3000, lambda calls: f"x = tree(x, {calls})"),
    "inlining: depth": Axis(12, 120, lambda depth: f"x = chain(x, {depth})"),
    "nesting: elif": Axis(
        10, 100, repeated("elif n == {k}:\n    x += tl.load(p + {k})", "if n < 0:\n    pass")
    ),
    "nesting: returns": Axis(10, 100, repeated("if n == {k}:\n    return\nx += tl.load(p + {k})")),
    "nesting: loops": Axis(2, 19, nested_loops),
    "nesting: expression": Axis(100, 1000, lambda terms: "x = x" + " * x + 1" * (terms // 2)),
    "variables": Axis(100, 1000, repeated("v{k} = x\nif n > {k}:\n    x = x * v{k}")),
}
PAST_A_LIMIT = {
    "tile size": "tl.arange(0, 2**30)",
    "rank": "tl.zeros((1,) * 1000, tl.int8)",
    "unrolling": "for j in tl.static_range(2000):\n for k in tl.static_range(2000):\n  x += k",
    "inlining": "x = tree(x, 2**40)",
    "nesting": repeated("if n == {k}:\n    return\nx += tl.load(p + {k})")(2000),
}


def compile_body(body: str) -> None:
    source = MODULE.format(body=textwrap.indent(body, "    "))
    file = f"<kernel {hash(source)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"despina": despina, "tl": tl}
    exec(compile(source, file, "exec"), scope)
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    signature = {"p": "*fp32", "q": "*fp32", "n": "i32"}
    despina.compile(ASTSource(scope["kernel"], signature, {}, aligned), GPUTarget("cpu", ""))


def cost_of(body: str, patience: int) -> tuple[float, float]:
    """The seconds, and the MiB of peak memory, that a warm process needs to compile `body`."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (patience, patience))
            compile_body("x = tl.cumsum(x)")
            start, peak = time.process_time(), peak_mib()
            compile_body(body)
            os.write(writer, json.dumps([time.process_time() - start, peak_mib() - peak]).encode())
        except Exception as error:
            print(str(error)[:500], file=sys.stderr)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        seconds, mib = json.loads(pipe.read() or "[Infinity, Infinity]")
    os.waitpid(child, 0)
    return seconds, mib


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def refuses_at_once(limit: str) -> bool:
    start = time.process_time()
    try:
        compile_body(PAST_A_LIMIT[limit])
    except despina.CompilationError as error:
        seconds = time.process_time() - start
        print(f"past the limit on {limit}: refused in {seconds:.2f} s")
        return seconds < 1 and f"limit on {limit}" in str(error)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="sim:sm_90", help="a value of DESPINA_BACKEND")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument("--patience", type=int, default=30, help="seconds for one compilation")
    args = parser.parse_args()
    os.environ["DESPINA_BACKEND"] = args.backend

    print("| Axis | Sizes | Seconds | Growth | MiB |\n|---|---|---|---|---|")
    is_steep = False
    for name, axis in AXES.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in args.only):
            continue
        costs = []
        for size in (axis.small, axis.large):
            with tempfile.TemporaryDirectory() as os.environ["DESPINA_CACHE_DIR"]:
                costs.append(cost_of(axis.body(size), args.patience))
        (brief, little), (long, much) = costs
        allowed = (axis.large / axis.small) ** MOST_EXPONENT
        passes = long < allowed * max(brief, LEAST_SECONDS) and much < allowed * max(
            little, LEAST_MIB
        )
        is_steep |= not passes
        print(
            f"| {name} | {axis.small}, {axis.large} | {brief:.2f}, {long:.2f} "
            f"| {long / brief:.0f}x{'' if passes else ' (steep)'} | {little:.0f}, {much:.0f} |",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as os.environ["DESPINA_CACHE_DIR"]:
        refusals = [refuses_at_once(limit) for limit in PAST_A_LIMIT]
    return int(is_steep or not all(refusals))


if __name__ == "__main__":
    sys.exit(main())
