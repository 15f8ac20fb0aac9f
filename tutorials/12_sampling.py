"""Sampling: top-k and top-p in one kernel, then its race and its profile.

A language model gives a logit for each token of its vocabulary. This sampler keeps the `k`
likeliest, then as few of those as reach a probability of `top_p`, and draws one. It reads a row in
blocks and carries the best tokens so far, so a vocabulary can be of any size. It also counts how
often the batch chose each token.

## Finding the race

With `--racy`, the count is a load and then a store. When two programs choose the same token, one
addition can be lost. That seldom happens, so a test may well pass. `despina check` reports the
race whether or not a count was lost, and with `--cpu` it needs no GPU:

```text
$ despina check --cpu tutorials/12_sampling.py --racy
The racy kernel counted 32 of 32 tokens.

12_sampling.py:91:33: error: race on usage[393]: nothing orders this load in program (1, 0, 0)
with the store in program (0, 0, 0)
    tl.store(usage + token, tl.load(usage + token) + 1)
                            ^
12_sampling.py:91:9: note: the store in program (0, 0, 0) is here
    tl.store(usage + token, tl.load(usage + token) + 1)
    ^
help: to add from several programs, use tl.atomic_add

despina check: 1 fault in 1 launch of 1 kernel.
```

## Finding the time

`despina profile` times each line. Here is the first of its tables by line, on one core of a Xeon:

```text
$ despina profile tutorials/12_sampling.py
sample_kernel on the grid (32,), for native
  Time: 2.64 ms for one launch, and 2.94 ms (+11.2%) with its lines timed
  Lines: 496 samples in the kernel's code
  Roofline: 24% reached; 3.84 MB need 638.0 us

  share       time  line
  81.5%    2.15 ms  12_sampling.py:78  best[K:], found = tl.topk(block, K, return_indices=True)
  17.7%   468.8 us  12_sampling.py:81  best, ids = tl.sort_by_key(best, ids, descending=True)
```

Nearly all the time goes to selecting and merging. Yet late in a row, most blocks hold no token that
beats the `k` best so far, and one `tl.max` can tell. `SKIPS` adds that test. In the next table of
the same run, the launch takes 0.90 ms and reaches 71% of the roofline.

## The script
"""

import sys

import torch

import despina
import despina.language as tl
from common import DEVICE, GB_PER_SECOND, ON_GPU, benchmark

ROWS, BLOCK = (1024, 2048) if ON_GPU else (64, 256)


@despina.jit
def sample_kernel(
    logits, noise, tokens, usage, width, temperature, top_p,
    K: tl.constexpr, BLOCK: tl.constexpr, RACY: tl.constexpr, SKIPS: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0)
    # The first K places hold the best so far, and the other K the best of the next block.
    best = tl.full((2 * K,), -float("inf"), tl.float32)
    ids = tl.zeros((2 * K,), tl.int32)
    for start in range(0, width, BLOCK):
        column = start + tl.arange(0, BLOCK)
        block = tl.load(logits + row * width + column, column < width, -float("inf"))
        if SKIPS and tl.max(block) <= best[K - 1]:
            continue
        best[K:], found = tl.topk(block, K, return_indices=True)
        ids[K:] = start + found
        # The sort is stable, so of two equal logits the earlier token stays ahead.
        best, ids = tl.sort_by_key(best, ids, descending=True)

    # Top-p keeps a token if the likelier ones have not yet reached `top_p` between them.
    chance = tl.softmax(best[:K] / temperature)
    chance = tl.where(tl.cumsum(chance, exclusive=True) < top_p, chance, 0.0)
    reached = tl.cumsum(chance)
    token = ids[tl.searchsorted(reached, tl.load(noise + row) * reached[-1])]
    tl.store(tokens + row, token)

    if RACY:
        tl.store(usage + token, tl.load(usage + token) + 1)
    else:
        tl.atomic_add(usage + token, 1, sem="relaxed")


def sample(logits, noise, k=16, top_p=0.9, temperature=0.8, racy=False, skips=False):
    """A token for each row, chosen by `noise` from 0 to 1, and how many rows chose each token."""
    height, width = logits.shape
    tokens = logits.new_empty(height, dtype=torch.int32)
    usage = logits.new_zeros(width, dtype=torch.int32)
    arguments = logits.contiguous(), noise, tokens, usage, width, temperature, top_p
    sample_kernel[(height,)](*arguments, K=k, BLOCK=BLOCK, RACY=racy, SKIPS=skips)
    return tokens, usage


def torch_sample(logits, noise, k=16, top_p=0.9, temperature=0.8):
    best, ids = logits.topk(k)
    chance = (best / temperature).softmax(dim=1)
    reached = (chance * (chance.cumsum(dim=1) - chance < top_p)).cumsum(dim=1)
    places = torch.searchsorted(reached, noise[:, None] * reached[:, -1:])
    tokens = ids.gather(1, places)[:, 0]
    return tokens, tokens.bincount(minlength=logits.shape[1])


def inputs(height, width):
    """Rows that agree about which tokens are likely, as a batch of similar prompts does."""
    torch.manual_seed(0)
    logits = 3 * torch.randn(width) + torch.randn(height, width)
    return logits.to(DEVICE), torch.rand(height).to(DEVICE)


def contenders(width):
    logits, noise = inputs(ROWS, width)
    yield "Despina", lambda: sample(logits, noise)
    yield "Despina, skipping", lambda: sample(logits, noise, skips=True)
    yield "PyTorch", lambda: torch_sample(logits, noise)


if __name__ == "__main__":
    logits, noise = inputs(32, 30000)
    if "--racy" in sys.argv:
        tokens, usage = sample(logits, noise, racy=True)
        print(f"The racy kernel counted {usage.sum()} of {len(tokens)} tokens.")
        sys.exit()

    for skips in (False, True):
        results = sample(logits, noise, skips=skips)
        torch.testing.assert_close(results, torch_sample(logits, noise), check_dtype=False)
    print(f"The sampler matches PyTorch's on {DEVICE}.")
    benchmark(
        "sampling",
        contenders,
        axis="vocabulary",
        sizes=[8192, 32000, 128256],
        work=lambda width: 4 * ROWS * width,
        unit=GB_PER_SECOND,
    )
