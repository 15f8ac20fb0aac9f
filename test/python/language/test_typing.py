"""The type that each expression gets. These are Triton's rules, and results depend on them."""

import pytest

import despina.language as tl
from kernels import lower

VARIABLES = {
    "b": "u1",
    "i8": "i8",
    "i16": "i16",
    "i32": "i32",
    "i64": "i64",
    "u8": "u8",
    "u32": "u32",
    "f8": "fp8e5",
    "e4": "fp8e4nv",
    "f16": "fp16",
    "bf16": "bf16",
    "f32": "fp32",
    "f64": "fp64",
    "p": "*fp16",
}

RULES = {
    "int1": ["b + b", "b & True", "i8 < 300", "not i32", "i32 and f32", "p == p", "f8 < f8"],
    "int8": ["i8 + 1", "i8 + b", "tl.where(b, i8, 1)", "-i8", "1 << i8", "i8 // 2"],
    "int16": ["i8 + i16", "u8 + i16"],
    "int32": ["b + 1", "tl.maximum(i8, 1)", "tl.sum(i8[None])", "tl.max(u8[None])", "assigned_one"],
    "int64": ["u32 + i64", "tl.to_tensor(2**32)", "tl.to_tensor(-(2**31) - 1)"],
    "uint8": ["i8 + u8"],
    "uint32": ["i32 + u32", "tl.to_tensor(2**31)", "tl.sum(b[None])", "tl.cumsum(u8[None])"],
    "uint64": ["tl.to_tensor(2**63)"],
    "float8e5": ["f8 * f8", "f8 + 1"],
    "float16": [
        "f16 * 2.0",
        "f16 + bf16",
        "f16 + i64",
        "f8 + e4",
        "tl.sum(f16[None])",
        "tl.max(f16[None], 0, return_indices=True)[0]",
        "tl.exp(f16)",
        "f16 if b else 0",
    ],
    "bfloat16": ["bf16 + bf16", "bf16 * 2", "tl.sum(bf16[None])"],
    "float32": [
        "f16 * assigned_two",
        "f16 / f16",
        "bf16 % 2",
        "i64 / i64",
        "bf16 + i8",
        "i64 * 0.5",
        "tl.maximum(f16, 0.0)",
        "tl.maximum(bf16, bf16)",
        "tl.max(f16[None])",
        "tl.cumsum(bf16[None])",
        "tl.where(b, 1, 0.5)",
    ],
    "float64": ["f32 + f64", "tl.to_tensor(1e300)", "tl.to_tensor(1e-40)"],
}


@pytest.mark.parametrize(
    ("expression", "name"), [(each, name) for name, group in RULES.items() for each in group]
)
def test_type_of(expression, name, capsys):
    body = f"assigned_one, assigned_two = 1, 2.0\ntl.static_print({expression})"
    lower(body, **VARIABLES)
    assert capsys.readouterr().out.removesuffix("\n").removesuffix("[1]") == name


@pytest.mark.parametrize(
    ("bounds", "name"),
    [("4", "int32"), ("i8, i16, i8", "int16"), ("u32", "uint32"), ("0, i32, i64", "int64")],
)
def test_a_loop_index_has_the_promoted_type_of_its_bounds(bounds, name, capsys):
    lower(f"for i in range({bounds}):\n    tl.static_print(i)", **VARIABLES)
    assert capsys.readouterr().out == f"{name}\n"


def test_types_describe_themselves():
    assert (tl.int8.get_int_min_value(), tl.int8.get_int_max_value()) == (-128, 127)
    assert (tl.uint16.get_int_max_value(), tl.uint16.itemsize) == (65535, 2)
    assert (str(tl.bfloat16), repr(tl.bfloat16)) == ("bf16", "triton.language.bfloat16")
    assert tl.float8e4nv.is_fp8() and tl.float8e4nv.primitive_bitwidth == 8
    assert tl.dtype("fp32") == tl.constexpr(tl.float32) != tl.float64
    assert tl.str_to_ty("*kfp16") == tl.pointer_type(tl.float16, const=True)
    assert tl.block_type(tl.int32, [4, 8]).scalar is tl.int32


def test_a_constexpr_acts_as_its_value_on_the_host():
    eight = tl.constexpr(tl.constexpr(8))
    assert (eight // 3).value == 2
    assert (20 - eight).value == 12
    assert list(range(eight)) == list(range(8))
    assert {eight: "found"}[tl.constexpr(8)] == "found"
