"""Native code is chosen, cached, loaded, dropped and tuned as docs/cpu.md says."""

import gc
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import despina
import despina.language as tl
from despina import _C
from despina.compiler import ASTSource
from despina.language.extra import libdevice
from despina.runtime.errors import ExecutionError

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86's instructions")


@pytest.fixture(autouse=True)
def default_settings(tmp_path, monkeypatch):
    monkeypatch.delenv("DESPINA_BACKEND", raising=False)
    monkeypatch.delenv("DESPINA_ARCH", raising=False)
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(tmp_path / "cache"))


def double(x, out, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, 2 * tl.load(x + index))


def launch(kernel):
    x, out = torch.arange(64.0), torch.zeros(64)
    compiled = kernel[(1,)](x, out, 64)
    assert torch.equal(out, 2 * x)
    return compiled


def test_it_is_the_default_for_cpu_tensors():
    compiled = launch(despina.jit(double))
    assert compiled.asm["object"].startswith(b"\x7fELF")
    assert compiled.recipe["entry"] in compiled.asm["llvm"]


def test_a_second_compilation_comes_from_the_cache():
    first = launch(despina.jit(double))
    stored = _C.cache_usage()
    assert stored[0] > 0
    assert launch(despina.jit(double)).asm["object"] == first.asm["object"]
    assert _C.cache_usage() == stored


@on_x86
def test_each_width_has_its_own_code(monkeypatch):
    registers = {"baseline": "xmm", "avx2": "ymm", "avx512": "zmm"}
    widest = list(registers).index(_C.native_target().processor["name"])
    kernel, hashes = despina.jit(double), set()
    for arch in list(registers)[: widest + 1]:
        monkeypatch.setenv("DESPINA_ARCH", arch)
        compiled = launch(kernel)
        hashes.add(compiled.hash)
        assert [name for name in registers.values() if name in compiled.asm["asm"]][
            -1
        ] == registers[arch]
    assert len(hashes) == widest + 1


@despina.jit
def awkward(x, out):
    """All that a compiler's support library would usually be asked for."""
    index = tl.arange(0, 16)
    value = libdevice.erfinv(tl.load(x + index)) + libdevice.add_rd(tl.load(x + index), 1.0)
    narrow = value.to(tl.float16) * value.to(tl.bfloat16).to(tl.float16)
    tl.store(out + index, tl.sin(narrow.to(tl.float32)).to(tl.float8e5))


@on_x86
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("level", ["x86-64", "x86-64-v4"])
def test_an_object_needs_only_the_c_library(tmp_path, level):
    compiled = despina.compile(ASTSource(awkward, {"x": "*fp64", "out": "*fp8e5"}), level)
    (tmp_path / "kernel.o").write_bytes(compiled.asm["object"])
    link = ["cc", "-shared", "-nostdlib", "-Wl,--no-undefined", "kernel.o", "-lm", "-lc"]
    subprocess.run(link, cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", "-gj", "--defined-only", "kernel.o"], cwd=tmp_path)
    assert symbols.decode().split() == [compiled.recipe["entry"]]


def test_an_unknown_level_is_refused():
    with pytest.raises(ValueError, match=r"one of (x86-64|armv8-a), .*got 'x86-64-v9'"):
        despina.compile(ASTSource(awkward, {"x": "*fp64", "out": "*fp8e5"}), "x86-64-v9")


def test_disable_takes_the_fast_paths_of_either_device(monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "tma,fusion")
    for backend in ("sim:sm_90", "native"):
        monkeypatch.setenv("DESPINA_BACKEND", backend)
        launch(despina.jit(double))
    monkeypatch.setenv("DESPINA_DISABLE", "fusin")
    with pytest.raises(ValueError, match="'fusin', but the fast paths are fusion"):
        launch(despina.jit(double))


def executable_bytes():
    """Of the mappings that no file backs."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def test_a_dropped_kernel_is_unloaded():
    gc.collect()
    before = executable_bytes()
    kernel = despina.jit(double)
    launch(kernel)
    assert executable_bytes() > before
    del kernel
    gc.collect()
    assert executable_bytes() == before


@despina.jit
def follow(addresses):
    tl.store(tl.load(addresses + tl.program_id(0)).to(tl.pointer_type(tl.int64)), 1)


def test_a_null_pointer_raises_and_the_next_launch_works():
    target = torch.zeros(1, dtype=torch.int64)
    with pytest.raises(ExecutionError, match="illegal memory access in kernel 'follow'"):
        follow[(64,)](torch.zeros(64, dtype=torch.int64))
    follow[(64,)](torch.full((64,), target.data_ptr()))
    assert target.item() == 1


@despina.jit
def with_ptx(x, UNUSED: tl.constexpr):
    value = tl.load(x + tl.arange(0, 4))
    more = tl.inline_asm_elementwise("add.s32 $0, $1, 3;", "=r,r", [value], tl.int32, True, 1)
    tl.store(x + tl.arange(0, 4), more)


def test_inline_ptx_runs_on_the_evaluator_and_is_not_timed():
    x = torch.arange(4, dtype=torch.int32)
    tuned = despina.autotune([despina.Config({"UNUSED": n}) for n in (1, 2)], key=[])(with_ptx)
    with pytest.warns(RuntimeWarning, match="inline PTX"):
        tuned[(1,)](x)
    assert not getattr(tuned, "configs_timings", None)
    assert x.tolist() == [3, 4, 5, 6]


def add_repeatedly(x, ROUNDS: tl.constexpr):
    tl.store(x, tl.load(x) + 1)
    for _ in range(ROUNDS):
        tl.atomic_add(x + 1, 0)


def test_tuning_times_configs_but_not_those_that_differ_only_on_a_gpu():
    sizes = (3_000_000, 1)
    configs = [despina.Config({"ROUNDS": n}, num_warps=w) for n in sizes for w in (4, 8)]
    kernel = despina.autotune(configs, key=[])(despina.jit(add_repeatedly))
    x = torch.zeros(2, dtype=torch.int32)
    kernel[(1,)](x)
    assert kernel.best_config is configs[2]
    assert set(kernel.configs_timings) == {configs[0], configs[2]}
    assert x.tolist() == [1, 0]


def test_nothing_is_timed_when_only_gpu_options_differ():
    calls = []
    configs = [despina.Config({"ROUNDS": 1}, num_stages=n, pre_hook=calls.append) for n in (1, 2)]
    despina.autotune(configs, key=[])(despina.jit(add_repeatedly))[(1,)](torch.zeros(2).int())
    assert len(calls) == 1


def test_it_has_no_assembler_log():
    with pytest.raises(ValueError, match="compiled for a CPU"):
        _ = launch(despina.jit(double)).assembler_log
