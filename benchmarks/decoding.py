"""Time one decoding step of a small transformer, as a CUDA graph of dependent kernels.

It fails if a result is wrong, or if Despina is less than 1.15 times as fast as Triton.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from harness import loader
from harness.case import Rng
from harness.check import relative_error
from harness.timing import Call, Timer

CAPACITY = 256
TOLERANCE = 3e-2  # every kernel of every layer rounds to bfloat16
LEAST_RATIO = 1.15


class State(NamedTuple):
    """What a step starts from."""

    x: Tensor
    layers: list[Any]
    positions: Tensor
    angles: Tensor  # each position's cosines, then its sines


def make_state(model: ModuleType, layers: int, device: str) -> State:
    """Draw the weights, and caches that are from a half to wholly full."""
    rng = Rng(device, "full")
    draw = partial(rng.normal, dtype=torch.bfloat16)

    def weight(outputs: int, inputs: int) -> Tensor:
        return draw(outputs, inputs, std=inputs**-0.5)

    def make_layer() -> Any:
        hidden, inner, dim = model.HIDDEN, model.INNER, model.DIM
        return model.Layer(
            1 + draw(hidden, std=0.1),
            weight((model.HEADS + 2 * model.KV_HEADS) * dim, hidden),
            *(draw(model.BATCH, model.KV_HEADS, CAPACITY, dim) for _ in range(2)),
            weight(hidden, model.HEADS * dim),
            1 + draw(hidden, std=0.1),
            *(weight(inner, hidden) for _ in range(2)),
            weight(hidden, inner),
        )

    turns = torch.arange(CAPACITY)[:, None] * 1e4 ** -torch.linspace(0, 1, model.DIM // 2)
    return State(
        draw(model.BATCH, model.HIDDEN),
        [make_layer() for _ in range(layers)],
        rng.integers(model.BATCH, low=CAPACITY // 2, high=CAPACITY, dtype=torch.int32),
        torch.cat([turns.cos(), turns.sin()], dim=1).to(device),
    )


def reference(model: ModuleType, state: State) -> Tensor:
    """The step in float64."""
    x, positions = state.x.double(), state.positions.long()
    cos, sin = state.angles[positions, None, None].double().chunk(2, dim=-1)
    sequences = torch.arange(model.BATCH, device=x.device)
    is_known = torch.arange(CAPACITY, device=x.device) <= positions[:, None, None, None]
    norm = partial(functional.rms_norm, normalized_shape=[model.HIDDEN], eps=model.EPSILON)
    for narrow in state.layers:
        layer = model.Layer(*(each.double() for each in narrow))
        qkv = norm(x, weight=layer.attention_norm) @ layer.qkv.T
        qkv = qkv.view(model.BATCH, model.KV_HEADS, -1, model.DIM)
        low, high = qkv[:, :, :-1].chunk(2, dim=-1)
        rotated = torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1)
        layer.keys[sequences, :, positions] = rotated[:, :, -1]
        layer.values[sequences, :, positions] = qkv[:, :, -1]
        mixed = functional.scaled_dot_product_attention(
            rotated[:, :, :-1], layer.keys, layer.values, is_known
        )
        x = x + mixed.flatten(1) @ layer.output.T
        normed = norm(x, weight=layer.mlp_norm)
        x = x + (functional.silu(normed @ layer.gate.T) * (normed @ layer.up.T)) @ layer.down.T
    return x


def step(model: ModuleType, state: State, launches: dict[str, list[Call]] | None = None) -> Tensor:
    """Run every layer, and add each launch to `launches` under its kernel's name."""

    def call(name: str, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        if launches is not None:
            launches[name].append(partial(function, *arguments))
        return function(*arguments)

    x = state.x
    for layer in state.layers:
        x = model.run_layer(x, layer, state.positions, state.angles, call)
    return x


def capture(calls: Sequence[Call]) -> tuple[Call, Any]:
    """Return what replays the calls as a graph, and the last one's result."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            result = call()
    return graph.replay, result


def main() -> int:
    """Print the time of each kernel in a graph of its own launches, and then of the step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=28)
    args = parser.parse_args()
    folder = tempfile.TemporaryDirectory(prefix="bench-")
    compilers = loader.choose_compilers("triton,despina", "cuda")
    replays: dict[str, dict[str, Call]] = defaultdict(dict)
    counts = {}
    for compiler in compilers:
        loader.stage(Path(folder.name), compiler)
        model = loader.load(Path(folder.name), compiler, "_decoding")
        if not replays:
            state = make_state(model, args.layers, "cuda")
            expected = reference(model, state)
        launches: dict[str, list[Call]] = defaultdict(list)
        step(model, state, launches)
        for name, calls in launches.items():
            # A graph does not own the tensors that it reads.
            replay = capture(calls)[0]
            replays[name][compiler] = lambda replay=replay, _kept=calls: replay()
            counts[name] = len(calls)
        replays["step"][compiler], out = capture([partial(step, model, state)])
        replays["step"][compiler]()
        if (error := relative_error([out], [expected])) > TOLERANCE:
            sys.exit(f"{compiler} is wrong, with an error of {error:.1e}")

    timer = Timer("cuda")
    print(f"{'':<14}{'launches':>9}{'triton us':>12}{'despina us':>12}{'ratio':>8}")
    for name, graphs in replays.items():
        timings = timer.compare(graphs)
        theirs, ours = (timings[each].seconds * 1e6 / counts.get(name, 1) for each in compilers)
        launched = counts.get(name, sum(counts.values()))
        print(f"{name:<14}{launched:9}{theirs:12.2f}{ours:12.2f}{theirs / ours:8.2f}")
    return int(theirs / ours < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
