"""Inductor's worker processes compile through Despina, and pickle their kernels for the parent."""

import pytest
import torch
import triton
import triton.language as tl
from torch._dynamo.utils import counters
from torch._inductor.async_compile import AsyncCompile, shutdown_compile_workers

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@pytest.fixture(autouse=True)
def workers(fresh_compiler, device):
    with torch._inductor.config.patch(compile_threads=2):
        AsyncCompile.wait_pool_ready()
        assert AsyncCompile.use_process_pool()
        yield
    shutdown_compile_workers()


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 128)], key=[])
@triton.jit
def add_truncated(x, total, n, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, at < n).to(KIND)))


def test_kernels_come_back_from_workers_and_from_the_cache(device):
    def f(x, total):
        add_truncated[lambda meta: (triton.cdiv(520, meta["BLOCK"]),)](x * 4, total, 520, tl.int32)
        return x.softmax(1)

    hits = counters["inductor"]["fxgraph_cache_hit"]
    for _ in range(2):
        x, total = torch.randn(13, 40).to(device), torch.zeros(1, dtype=torch.int32, device=device)
        torch.testing.assert_close(torch.compile(f, fullgraph=True)(x, total), x.softmax(1))
        assert total == (x * 4).int().sum()
        torch.compiler.reset()
        torch._inductor.utils.clear_caches()
    assert counters["inductor"]["fxgraph_cache_hit"] == hits + 1


@pytest.mark.slow
def test_the_parent_compiles_further_configs(device):
    x = torch.randn(300).to(device)
    f = torch.compile(lambda x: x.sin() + 1, options={"coordinate_descent_tuning": True})
    torch.testing.assert_close(f(x), x.sin() + 1)
    assert counters["inductor"]["coordesc_tuning_bench"]
