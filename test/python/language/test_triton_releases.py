"""Where Triton's releases type an expression differently, Despina follows the chosen one."""

import subprocess
import sys

import pytest
import torch

import despina
import despina.language as tl
from despina import _C
from kernels import define, expect, kernel_of

VARIABLES = {
    "b": "u1", "i8": "i8", "i32": "i32", "i64": "i64", "u8": "u8", "u32": "u32", "f8": "fp8e5",
    "e4": "fp8e4nv", "f16": "fp16", "bf16": "bf16", "f32": "fp32", "f64": "fp64",
}  # fmt: skip

#: What `tl.static_print((expression).dtype)` gave in Triton 3.7.1 and 3.8.0, which agree, and in
#: 3.9.0. Of these only `f16 * two()` differs in 3.6.0, as float32. "new" is an error in the older
#: ones, which Despina need not raise.
TYPES = {
    "tl.maximum(f16, 0.0)": ("float32", "float16"),
    "tl.minimum(0.0, f16)": ("float32", "float16"),
    "tl.maximum(f16, 0)": ("float16", "float16"),
    "tl.maximum(bf16, 0.0)": ("float32", "bfloat16"),
    "tl.maximum(bf16, bf16)": ("float32", "bfloat16"),
    "tl.maximum(bf16, f16)": ("float32", "float16"),
    "max(f16, 0.0)": ("float32", "float16"),
    "min(i8, 5)": ("int32", "int8"),
    "tl.minimum(i8, 5)": ("int32", "int8"),
    "tl.minimum(i8, 300)": ("int32", "error"),
    "tl.minimum(i8, 0.5)": ("float32", "float32"),
    "tl.maximum(u32, -1)": ("uint32", "error"),
    "tl.minimum(i32, 2**31)": ("uint32", "error"),
    "tl.minimum(i32, 2**40)": ("int64", "error"),
    "tl.maximum(f32, 1e300)": ("float64", "float32"),
    "tl.maximum(f64, 0.1)": ("float64", "float64"),
    "tl.clamp(f16, 0.0, 1.0)": ("float32", "float16"),
    "tl.clamp(bf16, bf16, bf16)": ("float32", "bfloat16"),
    "tl.clamp(bf16, 0.0, 1.0)": ("float32", "bfloat16"),
    "tl.clamp(f16, 0.0, f32)": ("float32", "float32"),
    "tl.clamp(0.5, f16, 1.0)": ("float32", "float16"),
    "tl.clamp(i8, 0, 5)": ("new", "int8"),
    "tl.fma(f16, 2.0, 1.0)": ("float32", "float16"),
    "tl.fma(2.0, 1.0, bf16)": ("float32", "bfloat16"),
    "tl.fma(f16, f16, f16)": ("float16", "float16"),
    "tl.fma(f16, 2.0, f32)": ("float32", "float32"),
    "tl.cumsum(bf16)": ("float32", "bfloat16"),
    "tl.cumsum(bf16, dtype=tl.float32)": ("float32", "float32"),
    "tl.cumsum(f16)": ("float16", "float16"),
    "tl.cumsum(i8)": ("int32", "int32"),
    "tl.cumprod(bf16)": ("float32", "bfloat16"),
    "tl.cumprod(i8)": ("int8", "int32"),
    "tl.cumprod(u8)": ("uint8", "uint32"),
    "tl.cumprod(b)": ("int1", "uint32"),
    "tl.cumprod(i8, dtype=tl.int64)": ("new", "int64"),
    "tl.sum(bf16)": ("bfloat16", "bfloat16"),
    "tl.max(bf16)": ("float32", "float32"),
    "tl.max(f16)": ("float32", "float32"),
    "tl.max(i8)": ("int32", "int32"),
    "tl.max(u8)": ("int32", "int32"),
    "tl.max(bf16, 0, return_indices=True)[0]": ("float32", "bfloat16"),
    "tl.min(bf16, 0, return_indices=True)[0]": ("float32", "bfloat16"),
    "tl.max(f16, 0, return_indices=True)[0]": ("float16", "float16"),
    "f8 / f8": ("float8e5", "float32"),
    "f8 / e4": ("float16", "float32"),
    "f8 / 2.0": ("float8e5", "float32"),
    "f8 % f8": ("float8e5", "float32"),
    "f16 / f16": ("float32", "float32"),
    "bf16 / 2": ("float32", "float32"),
    "u8 > -1": ("int1", "error"),
    "u32 == -1": ("int1", "error"),
    "i8 < 300": ("int1", "error"),
    "i8 < 100": ("int1", "int1"),
    "i32 < 2**31": ("int1", "error"),
    "i32 < 2**40": ("int1", "error"),
    "i32 == 0xFFFFFFFF": ("int1", "error"),
    "b == 2": ("int1", "int1"),
    "f16 < 0.1": ("int1", "int1"),
    "tl.fdiv(f16, f16)": ("float16", "float32"),
    "tl.fdiv(f16, 2.0)": ("new", "float32"),
    "tl.fdiv(bf16, bf16)": ("bfloat16", "float32"),
    "tl.fdiv(f32, 2)": ("new", "float32"),
    "tl.fdiv(f32, 1e300)": ("new", "float32"),
    "tl.fdiv(f32, f32, approx=True)": ("new", "float32"),
    "tl.fdiv(f16, f16, approx=True)": ("new", "float32"),
    "tl.fdiv(f64, f64, approx=True)": ("error", "error"),
    "tl.umulhi(u32, 5)": ("uint32", "uint32"),
    "tl.umulhi(i32, 0xD2511F53)": ("uint32", "error"),
    "tl.umulhi(i64, 5)": ("int64", "int64"),
    "f16 * two()": ("float16", "float16"),
}


@despina.jit
def two():
    return 2.0


@pytest.mark.parametrize("minor", [7, 8, 9])
def test_each_expression_has_that_tritons_type(minor, capsys):
    loads = "".join(f"{name} = tl.load({name} + tl.arange(0, 2))\n" for name in VARIABLES)
    arguments = [_C.RuntimeArgument(f"*{spelling}") for spelling in VARIABLES.values()]

    def type_of(expression):
        kernel = kernel_of(", ".join(VARIABLES), f"{loads}tl.static_print({expression})", two=two)
        try:
            _C.lower(kernel, arguments, _C.FrontendOptions(triton_minor=minor))
        except despina.CompilationError:
            return "error"
        return capsys.readouterr().out.strip().removesuffix("[2]")

    wanted = {
        each: types[minor == 9] for each, types in TYPES.items() if types[minor == 9] != "new"
    }
    assert {each: type_of(each) for each in wanted} == wanted


@pytest.mark.parametrize("version", ["3.6", "3.9"])
def test_the_rules_change_values_too(device, monkeypatch, version):
    monkeypatch.setenv("DESPINA_TRITON_VERSION", version)
    is_new = version == "3.9"
    half, small = torch.tensor([0.1, 60000]).half(), torch.tensor([20, 20], dtype=torch.int8)
    wants = (
        torch.tensor([is_new, False]),
        (half + half if is_new else half.float() + half.float()).float(),
        torch.tensor([20, 400 if is_new else -112]),
        torch.tensor([20, 400]),
    )
    text = "h == 0.1, tl.maximum(h, 0.0) + h, tl.cumprod(s), s.cumprod(dtype=tl.int64)"
    expect(device, text, wants, h=half, s=small)


def test_a_kernel_is_compiled_again_for_another_version(device, monkeypatch):
    kernel = kernel_of("x", "tl.store(x, tl.maximum(tl.load(x), 0.0).dtype.primitive_bitwidth)")
    for version, bits in [("3.8", 32), ("3.9.0", 16), ("3.7.1", 32)]:
        monkeypatch.setenv("DESPINA_TRITON_VERSION", version)
        x = torch.zeros(1, dtype=torch.float16, device=device)
        kernel[(1,)](x)
        assert x.item() == bits
    monkeypatch.setenv("DESPINA_TRITON_VERSION", "4")
    with pytest.raises(ValueError, match="DESPINA_TRITON_VERSION must be"):
        kernel[(1,)](x)


@pytest.mark.parametrize(
    ("torch_version", "setting", "wanted"),
    [
        ("2.11.0+cu130", "", "3.7.1"),
        ("2.14.1", "", "3.8.0"),
        ("2.15.0+cpu", "", "3.9.0"),
        ("3.0.0a0+git", "", "3.9.0"),
        ("2.16.0", "3.6", "3.7.1"),
    ],
)
def test_the_reported_version_follows_pytorch(
    tmp_path, monkeypatch, torch_version, setting, wanted
):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise ImportError('it need not be imported')")
    (tmp_path / "torch/version.py").write_text(f"__version__ = {torch_version!r}\n")
    monkeypatch.setenv("DESPINA_TRITON_VERSION", setting)
    program = (
        "import despina, importlib.metadata\ndespina.install_as_triton()\nimport triton\n"
        "print(triton.__version__, importlib.metadata.version('triton'))"
    )
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said.split() == [wanted, wanted]


def test_newer_parameters(device):
    x, y = torch.tensor([1.0, 6.0]), torch.tensor([4.0, 2.0])
    expect(device, "tl.fdiv(x, y, approx=True)", x / y, rtol=1e-6, x=x, y=y)
    expect(device, "tl.load(x_ptr + tl.arange(0, 2), cache_modifier='.cs')", x, x=x)
    a = torch.eye(16).half()
    expect(device, "tl.dot(a, a, out_dtype=None), tl.dot(a, a, a, out_dtype=None)", (a, 2 * a), a=a)


SCALED = """
    @despina.aggregate
    class Scaled:
        scale: tl.tensor
        shift: tl.constexpr

        @despina.jit
        def __rmul__(self, x):
            return x * self.scale + self.shift
"""


def test_an_aggregate_is_copied_with_changes_and_outranks_a_tensor(device):
    x = torch.tensor([1.0, 6.0])
    text = "x * tl.aggregate_replace(s := Scaled(2, 1), scale=x), x * s"
    expect(device, text, (x * x + 1, 2 * x + 1), names={"Scaled": define(SCALED)["Scaled"]}, x=x)


def test_a_tuple_has_a_type():
    assert tl.tuple_type([tl.int32, tl.float16], ["a", "b"]).name == "[a:int32,b:fp16]"
    check = kernel_of("n", "tl.static_assert((n, n * 1.0).type.name == '[int32,fp32]')")
    _C.lower(check, [_C.RuntimeArgument("i32")], _C.FrontendOptions())


@pytest.mark.parametrize(
    "claim",
    [
        "(5, (6, 7)).type == tl.constexpr_type((5, (6, 7)))",
        "tl.constexpr_type((5, 6)) == (5, 6).type",
        "(5, 6).type != tl.constexpr_type((5, 7))",
        "(5, n).type != tl.constexpr_type((5,))",
        "(5, 6).type[1] == tl.constexpr_type(6)",
    ],
)
def test_a_tuple_of_constants_has_a_constants_type(claim):
    check = kernel_of("n", f"tl.static_assert({claim})")
    _C.lower(check, [_C.RuntimeArgument("i32")], _C.FrontendOptions())
