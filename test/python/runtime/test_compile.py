"""Compiling without a launch or a card, and what a compiled kernel shows of itself."""

from pathlib import Path

import pytest
import torch

import despina
import despina.language as tl
from despina import _C
from despina.backends.compiler import GPUTarget
from despina.compiler import ASTSource
from despina.runtime.errors import CompilerBug

ELF = b"\x7fELF"


@despina.jit
def double(x, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)


def source(**changes):
    aligned = {(0,): [["tt.divisibility", 16]], (1,): [["tt.divisibility", 16]]}
    signature = {"x": "*fp32", "n": "i32", "BLOCK": "constexpr"}
    parts = {"signature": signature, "constexprs": {"BLOCK": 1024}, "attrs": aligned}
    return ASTSource(double, **parts | changes)


@pytest.mark.parametrize(
    ("target", "name"), [("sm_80", "sm_80"), (GPUTarget("cuda", 90, 32), "sm_90a")]
)
def test_a_named_target_needs_no_card(target, name):
    compiled = despina.compile(source(), target, {"num_warps": 8})
    assert f".target {name}" in compiled.asm["ptx"]
    assert compiled.asm["cubin"].startswith(ELF)
    assert "0 bytes spill stores" in compiled.assembler_log
    assert (compiled.metadata.num_warps, compiled.recipe["threads"]) == (8, 256)
    assert "tile.load" in compiled.asm["tile"]
    assert "define" in compiled.asm["llvm"]
    assert compiled.general.recipe["disjoint"] == []


def test_a_simulated_kernel_is_the_one_that_a_card_gets(monkeypatch):
    monkeypatch.setenv("DESPINA_BACKEND", "sim:sm_90")
    simulated = double[(1,)](torch.ones(32), 32, 1024)
    real = despina.compile(source(), "sm_90")
    assert (simulated.asm["ptx"], simulated.recipe) == (real.asm["ptx"], real.recipe)
    assert simulated.asm["cubin"] == real.asm["cubin"]
    with pytest.raises(ValueError, match="compiled for cuda:sm_90, but its tensors are on the CPU"):
        real[(1,)](torch.ones(32), 32, 1024)


def test_the_same_input_gives_the_same_bytes(monkeypatch, tmp_path):
    results = set()
    for run in "ab":
        monkeypatch.setenv("DESPINA_CACHE_DIR", str(tmp_path / run))
        compiled = despina.compile(source(), "sm_90")
        results.add((compiled.hash, compiled.asm["ptx"], compiled.asm["cubin"]))
    assert len(results) == 1


def test_every_stage_can_be_dumped(monkeypatch, tmp_path):
    for run in ("compiled", "cached"):
        monkeypatch.setenv("DESPINA_DUMP_DIR", str(tmp_path / run))
        compiled = despina.compile(source(), "sm_80")
        files = {path.suffix: path for path in (tmp_path / run).glob("double-*")}
        assert {".input", ".tile", ".gpu", ".llvm", ".ptx", ".log", ".cubin"} <= set(files)
        assert files[".ptx"].read_text() == compiled.asm["ptx"]


def test_a_bad_source_or_target_is_explained():
    with pytest.raises(TypeError, match="no parameter 'm'"):
        source(constexprs={"m": 1})
    with pytest.raises(TypeError, match=r"'BLOCK' .* needs a type .* or a value"):
        despina.compile(source(constexprs={}), "sm_80")
    with pytest.raises(ValueError, match="got 'gfx942'"):
        despina.compile(source(), "gfx942")


def test_a_fault_in_the_compiler_leaves_a_reproducer(cache, monkeypatch):
    summarize = _C.summarize

    def spoil(lowered):
        text, *rest = summarize(lowered)
        return text.replace("tile.load", "tile.unheard_of"), *rest

    monkeypatch.setattr(_C, "summarize", spoil)
    with pytest.raises(CompilerBug, match=r"(?s)kernel 'double'.*a fault in Despina") as caught:
        despina.compile(source(), "sm_80", {"num_warps": 2})
    options, text = Path(caught.value.reproducer).read_text().split("\n", 1)
    assert "arch=80 warps=2" in options
    assert "tile.unheard_of" in text


def test_repr_names_the_compiled_kernel(device):
    def name(specialization):
        return f"double<{specialization.signature['x'][1:]}>{specialization.constants['BLOCK']}"

    x = torch.ones(4, device=device)
    compiled = despina.jit(double.fn, repr=name)[(1,)](x, 3, 4)
    assert (compiled.name, x.tolist()) == ("double_fp32_4", [2, 2, 2, 1])
    assert "double_fp32_4" in compiled.asm.get("ptx", compiled.asm["tile"])


def test_preload_compiles_what_a_hook_was_told_of(device, monkeypatch):
    @despina.jit
    def kernel(out, pair, KIND: tl.constexpr):
        tl.store(out, tl.full((), pair[0] + pair[1][0], KIND))

    told = {}
    monkeypatch.setattr(
        despina.knobs.runtime, "jit_cache_hook", lambda compile, **_: told.update(compile)
    )
    compiled = kernel[(1,)](torch.ones(1, device=device), (32, (1,)), tl.float16, num_warps=2)
    assert kernel.preload(told["specialization_data"]).hash == compiled.hash
    with pytest.raises(ValueError, match="Got that of 'kernel'"):
        double.preload(told["specialization_data"])


def test_clusters_need_hopper():
    assert ".target sm_80" in despina.compile(source(), "sm_90", {"arch": "sm80"}).asm["ptx"]
    with pytest.raises(ValueError, match="num_ctas > 1 requires"):
        despina.compile(source(), "sm_80", {"num_ctas": 2})


@pytest.mark.parametrize(
    ("warps", "asked", "granted"), [(4, 100, 100), (4, 1000, 255), (16, 256, 128), (32, 128, 64)]
)
def test_maxnreg_never_allows_more_than_a_program_can_have(warps, asked, granted):
    compiled = despina.compile(source(), "sm_90", {"num_warps": warps, "maxnreg": asked})
    assert f".maxnreg {granted}\n" in compiled.asm["ptx"]


def test_an_ops_name_in_a_string_does_not_choose_the_back_end():
    @despina.jit
    def kernel(x):
        tl.device_print("tile.inline_asm ", tl.load(x))

    assert "object" in despina.compile(ASTSource(kernel, {"x": "*i32"}), "native").asm


def test_each_line_of_a_cpu_listing_has_its_source():
    text, places = despina.compile(source(), "native")._native.tile_lines()
    (store,) = (number for number, line in enumerate(text.split("\n"), 1) if "tile.store" in line)
    assert places[store] == (__file__, double.starting_line_number + 3)
    assert "loc(" not in text
