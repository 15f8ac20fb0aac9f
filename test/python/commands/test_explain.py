"""`explain` says, at the right line, what the PTX shows to be true."""

import ctypes
import re

import pytest
import torch

from despina import _C
from despina._inspect.chips import programs_allowed
from explained_kernels import (
    accesses,
    compile_for,
    compiled_accesses,
    compiled_hostile,
    compiled_product,
    many_products,
    ragged_product,
    sampler,
)


def under(explanation, source):
    """The notes under the first line that holds `source`, as one line."""
    lines = explanation.splitlines()
    start = next(
        n for n, line in enumerate(lines) if re.match(r" *\d+ \|", line) and source in line
    )
    notes = re.match(r"(?: +\|.*\n)*", "\n".join(lines[start + 1 :]) + "\n")[0]
    return " ".join(notes.replace("|", " ").split())


def flat(text):
    return " ".join(text.split())


def test_a_product_on_hopper_shows_tma_wgmma_and_the_warps_roles():
    compiled = compiled_product(num_stages=4)
    text = compiled.explain()
    load = under(text, "left =")
    assert "+ load: f16[128, 32] by TMA from the producer warp, through 4 stages of 8 KiB" in load
    assert "cp.async.bulk.tensor" in load
    dot = under(text, "tl.dot")
    assert "f16[128, 32] @ f16[32, 64] by wgmma" in dot and "takes 64 registers" in dot
    assert f"m64n64k16.f32.f16.f16 x{compiled.asm['ptx'].count('wgmma.mma_async')}" in dot
    assert "4 compute, and 4 form the producer" in text
    registers = re.search(r"Used (\d+) registers", compiled.assembler_log)[1]
    assert f"Registers {registers} " in flat(text) and "Spills none" in flat(text)
    assert "overlap" not in text


def test_loads_that_overtake_stores_show_their_guard():
    compiled = compile_for("sm_90", many_products, "*fp16 *fp16 *fp32 i32")
    assert "`out` does not overlap `a` or `b`" in flat(compiled.explain())


def test_another_chip_needs_no_card():
    text = compiled_product().explain("sm_80")
    assert text.startswith("product, compiled for sm_80")
    assert "by cp.async from the same warps, in vectors of 8 (16 bytes)" in under(text, "left =")
    assert "by mma.sync" in under(text, "tl.dot") and "mma.m16n8k16" in under(text, "tl.dot")
    with pytest.raises(ValueError, match="from sm_80 on, got 'sm_75'"):
        compiled_product().explain("sm_75")


@pytest.mark.parametrize(
    ("how", "line", "reason", "remedy"),
    [
        ({"unaligned": ["stride"]}, "left =", "not multiples of 16: `stride`", "pad the rows"),
        ({"num_warps": 2}, "tl.dot", "num_warps is less than 4", "num_warps=4"),
        ({"num_stages": 1, "shape": (128, 64, 256)}, "right =", "not pipelined", "num_stages=2"),
        ({"element": "fp32", "shape": (16, 16, 16)}, "tl.dot", "scalar multiply-adds", '"tf32"'),
        ({"arch": "sm_89", "num_stages": 9}, "def product", "fewer stages", "smaller blocks"),
    ],
    ids=["unaligned", "few-warps", "one-stage", "ieee", "too-deep"],
)
def test_what_was_declined_comes_with_a_reason_and_a_remedy(how, line, reason, remedy):
    notes = under(compiled_product(**how).explain(), line)
    assert re.search(f"- .*{re.escape(reason)}.*> .*{re.escape(remedy)}", notes), notes


def test_each_narrow_access_names_what_holds_it_back():
    text = compiled_accesses().explain()
    wide = under(text, "wide =")
    assert "vectors of 4 (16 bytes)" in wide and "ld.global.v4.b32 x2" in wide and "- " not in wide
    for line, reason in [
        ("shifted =", "aligned, and these arguments in them are not multiples of 16: `shift`"),
        ("gathered =", "each element's address depends on data ptx:"),
        ("masked =", "the mask may switch on and off"),
    ]:  # fmt: skip
        notes = under(text, line)
        assert "one element at a time" in notes and "ld.global.b32 x8" in notes and reason in notes
    # An inlined function is shown too.
    combined = "8 elements in each thread, then 32 lanes by shuffles, then 4 warps through shared"
    assert combined in under(text, "return tl.sum")


def explained_sampler():
    types = "*fp32 *fp32 *fp32 i32"
    return compile_for("sm_90", sampler, types, ["n"], BLOCK=1024).explain()


def test_a_library_function_is_one_step():
    text = explained_sampler()
    selecting, sorting = under(text, "tl.topk"), under(text, "tl.sort")
    assert selecting.count("+ ") == 1
    assert re.match(r"\+ topk: its steps are \d+ in registers, \d+ by shuffles", selecting)
    # The line's own sums are still told.
    assert sorting.count("+ sort:") == 1 and sorting.count("+ reduce:") == 2
    assert 0 < text.html().count("card layout") < 10


def ranking(text):
    return [(int(share), code) for share, code in re.findall(r"(\d+)%  \S+:\d+  (.*)", text)]


def test_lines_are_ranked_by_cost():
    (share, first), (_, second), *_ = ranking(explained_sampler())
    assert "tl.sort" in first and "tl.topk" in second and 50 < share < 100
    # A loop's few instructions outweigh the many after it.
    in_loop = [code for _, code in ranking(compiled_product("sm_80").explain())[:2]]
    assert any("tl.dot" in code for code in in_loop) and "tl.store" not in "".join(in_loop)


def test_following_a_remedy_helps():
    def notes(from_zero):
        types = "*fp16 *fp16 *i32 *fp32 i32"
        compiled = compile_for("sm_90", ragged_product, types, FROM_ZERO=from_zero)
        return under(compiled.explain(), "left =")

    assert "> count from zero, as in i < end - start" in notes(from_zero=False)
    assert "by TMA" in notes(from_zero=True)


def test_spills_are_those_of_the_assembler():
    compiled = compiled_product("sm_80", maxnreg=32)
    stored = int(re.search(r"(\d+) bytes spill stores", compiled.assembler_log)[1])
    amount, unit = re.search(r"Spills +([\d.]+) (\w+) stored", compiled.explain()).groups()
    assert stored > 0 and float(amount) * (1024 if unit == "KiB" else 1) == pytest.approx(
        stored, rel=0.05
    )


def test_without_an_assembler_registers_are_unknown(monkeypatch):
    compiled = compiled_accesses()
    monkeypatch.setenv("DESPINA_ASSEMBLER", "driver")
    text = flat(compiled.explain("sm_90"))
    assert "Registers unknown" in text and "Occupancy at most 16 programs" in text


def test_an_ordinary_compilation_makes_no_report():
    assert compiled_accesses()._binary["listings"] == {}


def test_source_and_constants_cannot_command_a_terminal():
    assert "\x1b" not in compiled_hostile().explain()


def test_a_launched_kernel_explains_itself_on_every_back_end(device, backend):
    x, indices = torch.ones(512, device=device), torch.zeros(256, dtype=torch.int32, device=device)
    compiled = accesses[(1,)](x, indices, indices, x.clone(), 3, BLOCK=256)
    text = compiled.explain()
    assert "shift: i32" in text and "BLOCK=256" in text and "wide = tl.load(x + i)" in text
    if backend == "native":
        assert "contiguous vectors" in under(text, "wide =") and "Scratch" in text
        assert "- full-vectors: gathered" in under(text, "gathered =")
    if backend == "cuda":
        assert f"Registers {compiled.n_regs} " in flat(text)
    assert ("Occupancy" in text) == backend.startswith(("sim", "cuda"))
    assert "<script>" in text.html() and repr(text) == text


@pytest.mark.parametrize(
    ("arch", "threads", "registers", "shared", "programs"),
    [(90, 128, 32, 0, 16), (90, 384, 168, 0, 1), (80, 128, 65, 0, 7), (86, 32, 16, 0, 16),
     (80, 128, 32, 41 << 10, 3), (89, 96, 96, 0, 6)],
)  # fmt: skip
def test_occupancy_rounds_as_the_hardware_does(arch, threads, registers, shared, programs):
    assert min(programs_allowed(_C.chip_for(arch), threads, registers, shared).values()) == programs


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"num_warps": 8}, {"num_warps": 2}, {"num_stages": 6}])
@pytest.mark.parametrize("unaligned", [(), ["stride"]])
def test_registers_and_occupancy_are_the_drivers(options, unaligned):
    torch.zeros(1, device="cuda")
    compiled = compiled_product(None, unaligned=unaligned, **options)
    programs = ctypes.c_int()
    status = ctypes.CDLL("libcuda.so.1").cuOccupancyMaxActiveBlocksPerMultiprocessor(
        ctypes.byref(programs),
        ctypes.c_void_p(compiled.function),
        compiled.recipe["threads"],
        ctypes.c_size_t(compiled.recipe["shared_bytes"]),
    )
    text = flat(compiled.explain())
    assert status == 0 and f"Occupancy {programs.value} program" in text
    assert f"Registers {compiled.n_regs} " in text


def test_a_program_for_a_card_is_explained_with_or_without_one(command, programs):
    result = command("explain", programs / "model.py", "--arch", "sm_90", "-v", "--", "--limit")
    assert result.stdout.startswith("checked -v --limit\n")
    assert ("there is no GPU" in result.stderr) != torch.cuda.is_available()
    titles = re.findall(r"^(\w+), compiled for (.*)", result.stdout, re.MULTILINE)
    assert titles == [
        ("linear", "sm_90"),
        ("double", "sm_90"),
        ("double", "sm_90, general variant"),
        ("double", "sm_90"),
    ]
    assert "by wgmma" in under(result.stdout, "tl.dot") and "def leaky(x):" in result.stdout
    assert "1 launch failed a guard" in flat(result.stdout)
    assert "`source` overlaps `target`" in flat(result.stdout)


FAILING = """
import numpy, triton, triton.language as tl

@triton.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)

@triton.jit
def other(out):
    tl.store(out, 9)

out = numpy.zeros(1, numpy.int32)
other[(1,)](out)
for value in range(4):
    fill[(1,)](out, value)
raise RuntimeError(f"it holds {out[0]}")
"""


def test_a_program_that_fails_still_gets_its_page(command, tmp_path):
    (tmp_path / "failing.py").write_text(FAILING)
    words = ["--html", "failing.py", "--kernel", "f*l", "--limit", "2", "--dry-run"]
    result = command("explain", *words, status=1)
    assert "RuntimeError: it holds 0" in result.stderr and "runpy" not in result.stderr
    assert "explains 2 kernels" in result.stdout and "2 more specialisations" in result.stdout
    page = (tmp_path / "explain.html").read_text()
    assert (
        "VALUE=1" in page
        and "VALUE=2" not in page
        and "other" not in re.findall("<h1>(.*?) ", page)
    )
    assert (tmp_path / "failing.py").read_text() == FAILING
