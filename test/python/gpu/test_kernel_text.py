"""What reaches the PTX as text: names, source lines, messages and the user's own assembly."""

import concurrent.futures
import importlib.util
import re

import pytest
import torch

import despina
import despina.language as tl
from despina.runtime.errors import ExecutionError

SOURCE = """\
import despina
import despina.language as tl

@despina.jit
def {name}(x_ptr):
    x = tl.load(x_ptr + tl.arange(0, 64))
    tl.store(x_ptr, tl.sum(tl.sigmoid(x)))
"""


def load_kernel(folder, name):
    path = folder / "mañana's kernel.py"
    path.write_text(SOURCE.format(name=name), encoding="utf-8")
    spec = importlib.util.spec_from_file_location("kernels", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize(
    "name",
    ["größe", "核", "_", "A7", "WARP_SZ", "vprintf", "exp", "__nv_logf", "ret", "x" * 3000],
    ids=lambda name: name[:10],
)
def test_any_function_name_assembles(device, tmp_path, name):
    x = torch.zeros(64, device=device)
    compiled = load_kernel(tmp_path, name)[(1,)](x)
    assert x[0].item() == 32
    assert compiled.asm["cubin"]


@pytest.mark.parametrize(
    "folder", ['the "new" one', 'ends\\"', "a\\", "two\nlines", "\udcff", "a/*b"], ids=ascii
)
def test_any_folder_will_do(device, backend, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    x = torch.zeros(64, device=device)
    compiled = load_kernel(tmp_path / folder, "kernel")[(1,)](x)
    assert x[0].item() == 32
    if "cubin" in compiled.asm:
        assert compiled.asm["cubin"]
        assert "tl.sigmoid(x)" in compiled.explain()


@pytest.mark.backends("reference", "sim:sm_90")
def test_a_path_that_is_not_utf_8_reaches_errors_exports_and_settings(
    device, tmp_path, monkeypatch
):
    (folder := tmp_path / "\udcff").mkdir()
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(folder))
    assert despina.knobs.cache.dir == str(folder)
    kernel = load_kernel(folder, "kernel")
    with pytest.raises(ExecutionError, match=r"x = tl\.load"):
        kernel[(1,)](torch.zeros(8))
    exported = despina.export(kernel, folder, {"x_ptr": "*fp32"}, grid=1, target=["cpu", "sm_90"])
    assert all(file.exists() for file in exported.files)


@pytest.mark.backends("sim:sm_90")
def test_library_code_has_the_users_line(device, tmp_path):
    ptx = load_kernel(tmp_path, "kernel")[(1,)](torch.zeros(64)).asm["ptx"]
    assert len(re.findall(r"\.file\s", ptx)) == 1
    assert re.findall(r"\.loc\s+1 (\d+)", ptx[: ptx.index("ex2.approx")])[-1] == "7"
    assert ".debug_info" not in ptx


@despina.jit
def busy_kernel(x_ptr, BLOCK: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, BLOCK))
    tl.store(x_ptr + tl.arange(0, BLOCK), tl.cumsum(tl.sin(x), 0) / tl.max(tl.log(x)))


def test_threads_compile_the_same_text():
    def ptx(max_registers):
        signature = {"x_ptr": "*fp32", "BLOCK": "constexpr"}
        source = despina.compiler.ASTSource(busy_kernel, signature, {"BLOCK": 256})
        compiled = despina.compile(source, target="sm_90", options={"maxnreg": max_registers})
        return compiled.asm["ptx"].replace(f".maxnreg {max_registers}", "")

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        texts = set(pool.map(ptx, range(100, 108)))
    assert len(texts) == 1
    assert "call" not in texts.pop()


@despina.jit
def print_kernel(x_ptr, HEX: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, 2)[:, None] * 16 + tl.arange(0, 16)[None, :])
    tl.device_print("100% of", x, tl.program_id(0), hex=HEX)


@pytest.mark.parametrize(
    ("dtype", "in_hex"),
    [(torch.int8, False), (torch.bfloat16, False), (torch.float8_e5m2, False), (torch.int16, True)],
)
def test_each_element_prints_once(monkeypatch, capsys, dtype, in_hex):
    printed = {}
    for backend in ("reference", "sim:sm_80"):
        monkeypatch.setenv("DESPINA_BACKEND", backend)
        print_kernel[(1,)](torch.arange(-16, 16).to(dtype), in_hex)
        printed[backend] = sorted(capsys.readouterr().out.splitlines())
    assert len(printed["reference"]) == 33
    assert printed["sim:sm_80"] == printed["reference"]


@despina.jit
def assembly_kernel(x_ptr, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr):
    pointers = x_ptr + tl.arange(0, 64)
    x = tl.load(pointers)
    tl.store(pointers, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [x], x.dtype, True, PACK))


@pytest.mark.parametrize(
    ("dtype", "text", "constraints", "pack"),
    [
        (torch.int8, "not.b32 $0, $1;", "=r,r", 4),
        (torch.int16, "not.b16 $0, $1;", "=h,h", 1),
        (torch.int32, "not.b32 $0, $1; // ¬x, or “not x”", "=r,r", 1),
        (torch.int32, "not.b32 $0, $2; not.b32 $1, $3;", "=r,=r,r,r", 2),
        (torch.int64, "not.b64 $0, $1;", "=l,l", 1),
    ],
)
def test_assembly_takes_packs_of_elements(device, dtype, text, constraints, pack):
    x = torch.arange(64, dtype=dtype, device=device)
    compiled = assembly_kernel[(1,)](x, text, constraints, pack)
    assert torch.equal(x.cpu(), ~torch.arange(64, dtype=dtype))
    assert "cubin" not in compiled.asm or compiled.asm["cubin"]


@pytest.mark.backends("sim:sm_90")
@pytest.mark.parametrize(
    ("text", "constraints", "message"),
    [
        ("not.b32 $0, $1;", "=r,q", "constraint 'q'"),
        ("not.b32 $0, $1;", "=r,r,r", "needs 1 input constraints"),
        ("not.b32 $0, $1;", "r,=r", "outputs first"),
        ("not.b32 $0, $2;", "=r,r", r"uses \$2"),
        ("not.b32 $0, $x;", "=r,r", "names no operand"),
        ("not.b32 $0, $1;", "=r,5", "cannot tie"),
    ],
)
def test_bad_assembly_names_the_line(device, text, constraints, message):
    with pytest.raises(despina.CompilationError, match=message) as raised:
        assembly_kernel[(1,)](torch.zeros(64, dtype=torch.int32), text, constraints, 1)
    assert "inline_asm_elementwise" in str(raised.value)
