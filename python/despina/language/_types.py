"""The types of scalars, pointers and tiles."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import ClassVar

from despina._base.scalars import SCALARS
from despina.language._constexpr import static_ints, unwrap

#: A float's `dtype.name` is its spelling, and any other's is its attribute in `tl`.
_SCALARS = {each.spelling if each.is_float else each.name: each for each in SCALARS.values()}


class dtype:
    """The type of one element, such as `tl.float32`. `tl.int1` is an unsigned integer."""

    SINT_TYPES: ClassVar = [name for name, each in _SCALARS.items() if each.spelling[0] == "i"]
    UINT_TYPES: ClassVar = [name for name, each in _SCALARS.items() if each.spelling[0] == "u"]
    FP_TYPES: ClassVar = [name for name, each in _SCALARS.items() if each.is_float]
    STANDARD_FP_TYPES: ClassVar = [name for name in FP_TYPES if _SCALARS[name].bits > 8]
    OTHER_TYPES: ClassVar = ["void"]

    class SIGNEDNESS(enum.Enum):
        """The values of an integer type's `int_signedness`."""

        SIGNED = 0
        UNSIGNED = 1

    class KIND(enum.Enum):
        """What `kind` gives."""

        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    def __init__(self, name: str) -> None:
        self.name: str = unwrap(name)
        if not dtype.is_dtype(self.name):
            raise ValueError(f"there is no type called {name!r}")
        facts = _SCALARS[self.name]
        self._spelling: str = facts.spelling
        self.primitive_bitwidth = 0 if self.is_void() else facts.bits
        if self.is_int():
            self.int_bitwidth = facts.bits
            self.int_signedness = dtype.SIGNEDNESS(int(self.is_int_unsigned()))
        elif self.is_floating():
            self.fp_mantissa_width, self.exponent_bias = facts.fraction_bits, facts.exponent_bias

    @property
    def itemsize(self) -> int:
        """The size in whole bytes."""
        return self.primitive_bitwidth // 8

    @property
    def scalar(self) -> dtype:
        """The element type of a tile; any other type itself."""
        return self

    @property
    def cache_key_part(self) -> str:
        """The text that stands for the type in a cache's key."""
        return self.name

    def with_element_ty(self, element_ty: dtype) -> dtype:
        """The type of the same shape whose elements are `element_ty`."""
        return element_ty

    def kind(self) -> dtype.KIND:
        """Boolean, integral or floating: the order in which literals are promoted."""
        if self.is_bool():
            return dtype.KIND.BOOLEAN
        return dtype.KIND.INTEGRAL if self.is_int() else dtype.KIND.FLOATING

    def get_int_max_value(self) -> int:
        """The greatest value of an integer type."""
        return (1 << (self.int_bitwidth - self.is_int_signed())) - 1

    def get_int_min_value(self) -> int:
        """The least value of an integer type."""
        return -(1 << (self.int_bitwidth - 1)) if self.is_int_signed() else 0

    def codegen_name(self) -> str:
        """The type's attribute in `tl`."""
        return _SCALARS[self.name].name if self.is_floating() else self.name

    def mangle(self) -> str:
        """The type as a kernel's signature spells it."""
        return self._spelling

    def to_ir(self, builder: object) -> str:
        """The type as tile IR spells it. That needs nothing of `builder`."""
        return _SCALARS[self.name].ir_name

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        """Whether `type_str`, such as `"fp32"`, is the name of a type."""
        return type_str in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES

    def is_int(self) -> bool:
        """Whether it is an integer type, `int1` included."""
        return self.is_int_signed() or self.is_int_unsigned()

    def is_int_signed(self) -> bool:
        """Whether it is a signed integer type."""
        return self.name in dtype.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        """Whether it is an unsigned integer type, `int1` included."""
        return self.name in dtype.UINT_TYPES

    def is_floating(self) -> bool:
        """Whether it is a float of any width."""
        return self.name in dtype.FP_TYPES

    def is_standard_floating(self) -> bool:
        """Whether it is a float of 16 bits or more."""
        return self.name in dtype.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        """Whether it is one of the 8-bit floats."""
        return self.name.startswith("fp8")

    def is_bool(self) -> bool:
        """Whether it is `int1`."""
        return self.is_int1()

    def is_block(self) -> bool:
        """Whether it is the type of a tile."""
        return False

    def is_ptr(self) -> bool:
        """Whether it is the type of a pointer."""
        return False

    def is_const(self) -> bool:
        """Whether it is the type of a pointer through which nothing is stored."""
        return False

    def is_void(self) -> bool:
        """Whether it is `void`."""
        return self.name == "void"

    def is_int1(self) -> bool:
        """Whether it is `int1`."""
        return self.name == "int1"

    def is_int8(self) -> bool:
        """Whether it is `int8`."""
        return self.name == "int8"

    def is_int16(self) -> bool:
        """Whether it is `int16`."""
        return self.name == "int16"

    def is_int32(self) -> bool:
        """Whether it is `int32`."""
        return self.name == "int32"

    def is_int64(self) -> bool:
        """Whether it is `int64`."""
        return self.name == "int64"

    def is_uint8(self) -> bool:
        """Whether it is `uint8`."""
        return self.name == "uint8"

    def is_uint16(self) -> bool:
        """Whether it is `uint16`."""
        return self.name == "uint16"

    def is_uint32(self) -> bool:
        """Whether it is `uint32`."""
        return self.name == "uint32"

    def is_uint64(self) -> bool:
        """Whether it is `uint64`."""
        return self.name == "uint64"

    def is_fp8e4b15(self) -> bool:
        """Whether it is `float8e4b15`."""
        return self.name == "fp8e4b15"

    def is_fp8e4b8(self) -> bool:
        """Whether it is `float8e4b8`."""
        return self.name == "fp8e4b8"

    def is_fp8e4nv(self) -> bool:
        """Whether it is `float8e4nv`."""
        return self.name == "fp8e4nv"

    def is_fp8e5(self) -> bool:
        """Whether it is `float8e5`."""
        return self.name == "fp8e5"

    def is_fp8e5b16(self) -> bool:
        """Whether it is `float8e5b16`."""
        return self.name == "fp8e5b16"

    def is_fp16(self) -> bool:
        """Whether it is `float16`."""
        return self.name == "fp16"

    def is_bf16(self) -> bool:
        """Whether it is `bfloat16`."""
        return self.name == "bf16"

    def is_fp32(self) -> bool:
        """Whether it is `float32`."""
        return self.name == "fp32"

    def is_fp64(self) -> bool:
        """Whether it is `float64`."""
        return self.name == "fp64"

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        # Code generators paste this into kernels that say `import triton`.
        return f"triton.language.{self.codegen_name()}"


class pointer_type(dtype):
    """The address of an `element_ty` in global memory. Nothing is stored through a `const` one."""

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty: dtype = unwrap(element_ty)
        if not isinstance(self.element_ty, dtype):
            raise TypeError(f"a pointer needs a type to point to, got {element_ty!r}")
        self.address_space = address_space
        self.const = bool(const)
        self.name = f"{'const_pointer' if const else 'pointer'}<{self.element_ty}>"
        self.primitive_bitwidth = 64
        self._spelling = ("*k" if const else "*") + self.element_ty._spelling

    def to_ir(self, builder: object) -> str:
        pointee = int8 if self.element_ty.is_bool() else self.element_ty
        return f"!tile.ptr<{pointee.to_ir(builder)}>"

    def is_ptr(self) -> bool:
        return True

    def is_const(self) -> bool:
        return self.const

    def __repr__(self) -> str:
        return self.name


class block_type(dtype):
    """A tile of `element_ty`. Where an element type is expected, it stands for `element_ty`."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty: dtype = unwrap(element_ty)
        self.shape = static_ints(shape, "an extent")
        self.numel = math.prod(self.shape)
        self.name = f"<{self.shape}, {self.element_ty}>"
        self._spelling = self.element_ty._spelling

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        """The bytes of the whole tile."""
        return self.numel * self.element_ty.itemsize

    def with_element_ty(self, element_ty: dtype) -> dtype:
        """A tile of the same shape, of `element_ty`."""
        return block_type(element_ty, self.shape)

    def get_block_shapes(self) -> tuple[int, ...]:
        """The extents."""
        return self.shape

    def to_ir(self, builder: object) -> str:
        return f"tensor<{'x'.join([*map(str, self.shape), self.element_ty.to_ir(builder)])}>"

    def is_block(self) -> bool:
        return True

    def __repr__(self) -> str:
        return self.name


class const:
    """Annotates a pointer parameter through which the kernel stores nothing."""


void = dtype("void")
int1 = dtype("int1")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
float8e4b15 = dtype("fp8e4b15")
float8e4b8 = dtype("fp8e4b8")
float8e4nv = dtype("fp8e4nv")
float8e5 = dtype("fp8e5")
float8e5b16 = dtype("fp8e5b16")
float16 = dtype("fp16")
bfloat16 = dtype("bf16")
float32 = dtype("fp32")
float64 = dtype("fp64")
pi32_t = pointer_type(int32)

_BY_SPELLING = {value._spelling: value for value in globals().values() if isinstance(value, dtype)}
_BY_SPELLING["i1"] = int1


def str_to_ty(name: str, c: object = None) -> dtype:
    """The type that a signature spells as `name`, such as `i32` or `*fp16`. `c` is unused."""
    if name not in _BY_SPELLING:
        if not name.startswith("*"):
            raise ValueError(f"there is no type spelled {name!r}")
        is_const = name.startswith("*k")
        _BY_SPELLING[name] = pointer_type(str_to_ty(name[1 + is_const :]), const=is_const)
    return _BY_SPELLING[name]


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer type of `bitwidth` bits."""
    return str_to_ty(f"{'i' if signed else 'u'}{int(bitwidth)}")
