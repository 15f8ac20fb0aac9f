"""Each mistake in a kernel is reported at its line, with the actual values."""

import pickle
import re

import pytest

import despina
import despina.language as tl
from despina import _C
from despina.compiler.errors import CompileTimeAssertionFailure, UnsupportedLanguageConstruct
from kernels import define, kernel_of, lower

PRELUDE = """\
i = tl.arange(0, 8)
x = tl.load(p + i)
m = x[:, None] * x[None, :]
block = tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,))
"""

MISTAKES = {
    # Types
    "i.to(tl.int8) + 300": "the constant 300 is out of range for int8",
    "n + 2**64": "the constant 18446744073709551616 is out of range for any integer type",
    "tl.full((), float('inf'), tl.int32)": "the constant inf is out of range for int32",
    "i.to(tl.uint32) // i": "with uint32 and int32 because they have different signedness",
    "x // 2": "invalid operands of type float32 and int32: // needs integers",
    "p * 2": "invalid operands of type pointer<float32> and int32",
    "p + x": "a pointer moves by an integer",
    "-p": "cannot negate pointer<float32>",
    "~x": "~ needs an integer, got float32[8]",
    "abs(p)": "tl.abs needs a number",
    "i**-1": "cannot raise int32[8] to the negative power -1",
    "p**2": "invalid operands of type pointer<float32> and int32",
    "1 in i": "'in' needs a tuple or another compile-time collection, got int32[8]",
    "(lambda a: a)(1, 2)": "cannot call <lambda>(): too many positional arguments",
    "tl.reduce(x, 0, lambda a, b: a + x)": "must return float32, got float32[8]",
    "x + None": "expected a tensor or a number, got None",
    "x.to('fp16')": "expected a type such as tl.float32, got 'fp16'",
    "x.to(tl.int16, bitcast=True)": "cannot bitcast float32, of 32 bits, to int16, of 16",
    "x.to(p.dtype)": "cannot cast float32[8] to pointer<float32>",
    "x.to(tl.float16, 'up')": "fp_downcast_rounding must be 'rtne' or 'rtz', got 'up'",
    "x.to(tl.float8e4b8)": "type fp8e4b8 is not supported in this architecture",
    "tl.zeros((2,), tl.void)": "no value can have type void",
    "tl.exp(i)": "tl.exp needs floats, got int32[8]",
    "tl.sqrt_rn(i)": "tl.sqrt_rn needs floats, got int32[8]",
    "tl.umulhi(i.to(tl.int8), i.to(tl.int8))": "tl.umulhi needs integers of 32 or 64 bits",
    "tl.maximum(x, x, True)": "propagate_nan must be a tl.PropagateNan, got True",
    "libdevice.popc(x)": "libdevice.popc takes (int32) or (int64), got (float32[8])",
    "tl.rand(0.5, i)": "a seed must be an integer, got float32",
    "tl.inline_asm_elementwise('', '', [x], x.dtype, True, 0)": "needs a positive pack, got 0",
    "tl.inline_asm_elementwise('', '=r', [x], (), True, 1)": "needs at least one result type",
    "tl.inline_asm_elementwise(1, '', [x], x.dtype, True, 1)": "constraints are strings, got 1, ''",
    "tl.pointer_type(3)": "a pointer needs a type to point to, got 3",
    "tl.dtype('fp12')": "there is no type called 'fp12'",
    "tl.str_to_ty('f12')": "there is no type spelled 'f12'",
    "tl.philox_impl(i, i, i, i, i, i)": "Philox needs words of uint32 or uint64, got int32[8]",
    "tl.uint_to_uniform_float(x)": "expected integers of 32 or 64 bits, got float32[8]",
    "tl.reduce((), 0, None)": "a reduction or scan needs at least one input",
    "tl.dot(m.to(tl.float8e5), m.to(tl.float8e5), max_num_imprecise_acc=9)": (
        "between 0 and the inner dimension, 8, got 9"
    ),
    "tl.store(p + i, x, boundary_check=(0,))": "boundary_check needs a block pointer",
    "tl.make_tensor_descriptor(p.to(tl.pi32_t), [n], [1], [8], 'nan').load([0])": (
        "padding with NaN needs floats, got int32"
    ),
    # Shapes
    "tl.arange(0, 2**63)": "is out of range: 9223372036854775808",
    "tl.make_block_ptr(p, (), (), (), (), ())": "a block needs at least one axis",
    "tl.make_tensor_descriptor(p, [n] * 6, [1] * 6, [4] * 6)": "a descriptor has at most 5 axes",
    "tl.make_tensor_descriptor(p, [n, n], [n, 1], [8, 8]).gather(i, 0)": (
        "need a block shape of [1, columns]"
    ),
    "tl.dot_scaled(m.to(tl.bfloat16), i.to(tl.uint8), 'bf16', m.to(tl.bfloat16), None, 'bf16')": (
        "cannot scale rows of shape [8, 8]"
    ),
    "tl.map_elementwise(None, x, pack=3)": "cannot take 3 elements at a time",
    "tl.arange(0, n)": "the end of tl.arange must be an integer known at compile time, got int32",
    "tl.arange(4, 4)": "needs an end greater than its start, got 4 and 4",
    "tl.arange(2**31, 2**31 + 2)": "tl.arange must fit in int32",
    "tl.zeros((0, 2), tl.int8)": "extents must be positive, got shape [0, 2]",
    "tl.zeros((2**40, 2**40), tl.int8)": "at most 1048576 elements",
    "x + tl.arange(0, 4)": "cannot broadcast shapes [8] and [4] together",
    "m.broadcast_to(8)": "cannot broadcast float32[8, 8] to shape [8]",
    "x.reshape(4, 4)": "cannot reshape float32[8], of 8 elements, to [4, 4], of 16",
    "tl.zeros((1025, 513), tl.int8)": "each extent counts as the next power of 2",
    "x[8]": "index 8 is out of range for axis 0 of float32[8]",
    "m[0, -9]": "index -9 is out of range for axis 1 of float32[8, 8]",
    "x[0, 0]": "too many indices for float32[8]: got 2",
    "p[10:]": "unsupported tensor index: too many indices for pointer<float32>: got 1",
    "x[5:3]": "the slice 5:3 leaves nothing of axis 0 of float32[8]",
    "x[::0]": "a slice's step cannot be zero",
    "x[n:]": "a slice's length must be known at compile time\n",
    "x[n : 2 * n]": "help: write x[start : start + SIZE] with a tl.constexpr SIZE",
    "x[n : n + 9]": "a slice of length 9 does not fit axis 0 of float32[8]",
    "x[n : n - 2 : -1]": "a slice that starts at run time needs a positive step",
    "x[::n]": "a slice's step must be an integer known at compile time, got int32",
    "x[i : i + 2]": "a slice's bound must be an integer scalar, got int32[8]",
    "m[0, :4] = x": "cannot assign float32[8] to a part of float32[8, 8] whose shape is [4]",
    "p[0] = 1": "help: write to memory with tl.store",
    "q = p + i\nq[0] = 1": "cannot assign 1 to a part of pointer<float32>[8]",
    "i[0] = 2**40": "the constant 1099511627776 is out of range for int32",
    "x[i]": "an index must be an integer scalar, got int32[8]",
    "x[n > 0]": "an index must be an integer scalar, got int1",
    "x[1.5]": "an index must be an integer, a slice, None or '...', got 1.5",
    "tl.cat(x, i[:3])": "tl.cat needs tiles of one type, got float32[8] and int32[3]",
    "tl.topk(x, 9, return_indices=True)": "cannot take 9 elements along axis 0 of float32[8]",
    "tl.argsort(n)": "tl.argsort needs a tile of numbers, got int32",
    "tl.searchsorted(m, x)": "a row of values for each of its rows, got float32[8, 8] and float32",
    "a, b = x": "cannot iterate over or unpack float32[8]",
    "m.permute(0, 0)": "must name each axis of float32[8, 8] once, got [0, 0]",
    "x.trans()": "tl.trans needs a tile of rank 2 or more, got float32[8]",
    "x.squeeze(0)": "tl.squeeze needs an axis of extent 1",
    "x.expand_dims(2)": "invalid axis 2 for a result of rank 2",
    "x.expand_dims((0, -3))": "duplicate axes, normalized axes = [0, 0]",
    "tl.join(x, i)": "tl.join needs operands of one type, got float32[8] and int32[8]",
    "x.split()": "tl.split needs a last axis of extent 2, got float32[8]",
    "tl.cat(x, m)": "tl.cat needs tiles of one shape",
    "x.gather(x, 0)": "tl.gather needs integer indices, got float32[8]",
    "m.gather(i, 0)": "shaped like the source on every axis but 0, got int32[8] for float32[8, 8]",
    "tl.topk(x, 16)": "tl.topk cannot take 16 elements along axis 0 of float32[8]",
    # Reductions
    "x.sum(1)": "invalid axis 1 for float32[8], which has rank 1",
    "tl.reduce((x, m), 0, max)": "need one shape, got float32[8] and float32[8, 8]",
    "tl.reduce((x, x), 0, max)": "the combining function must return 2 values, got 1",
    "tl.reduce(i, 0, tl.fdiv)": "the combining function must return int32, got float32",
    "tl.tensor(0, 8)": "tl.tensor takes another tensor's handle, got 0",
    "tl.load_tensor_descriptor(None, [0])": "load_tensor_descriptor() cannot take (None, (0,))",
    "x.histogram(4)": "tl.histogram needs integers of rank 1, got float32[8]",
    "tl.dot(x, m)": "two tiles of equal rank, 2 or more, got float32[8] and float32[8, 8]",
    "tl.dot(m.reshape(2, 4, 8), m[None])": "tl.dot needs equal batch dimensions",
    "tl.dot(m, m.to(tl.float16))": "tl.dot needs operands of one type, got float32 and float16",
    "tl.dot(m > 0, m > 0)": "tl.dot needs floats or int8, got int1",
    "tl.dot(m, m, x)": "needs an accumulator of float32[8, 8], got float32[8]",
    "tl.dot(m, m, out_dtype=tl.bfloat16)": "tl.dot cannot accumulate in bfloat16",
    "tl.dot(m, m, input_precision='fast')": "input_precision must be one of 'tf32', 'ieee',",
    "tl.dot(m, m, None, 'ieee', True)": "takes input_precision or allow_tf32, not both",
    "tl.dot_scaled(m, None, 'e9', m, None, 'bf16')": "a format must be one of e2m1,",
    "tl.dot_scaled(m, None, 'bf16', m, None, 'bf16')": "float32[8, 8] cannot hold a matrix of bf16",
    # Memory
    "tl.load(i)": "tl.load needs pointers, got int32[8]",
    "tl.load(p + i, mask=i)": "a mask must be boolean, got int32[8]",
    "tl.load(p, cache_modifier='.wb')": "cache_modifier must be one of '', '.ca', '.cg', '.cs'",
    "tl.load(p, eviction_policy=1)": "eviction_policy must be a string, got 1",
    "tl.load(p, boundary_check=(0,))": "need a block pointer",
    "tl.store(p, x)": "cannot write float32[8] through pointers of shape []",
    "tl.store(p + i, x, m > 0)": "a mask of shape [8, 8] does not fit pointers of shape [8]",
    "tl.store(c, 1)": "Cannot store to a constant pointer",
    "tl.atomic_or(p, 1)": "tl.atomic_or does not support float32",
    "tl.atomic_add(p, 1, sem='weak')": "sem must be one of 'acq_rel', 'acquire',",
    "tl.atomic_cas(p.to(tl.pointer_type(tl.int8)), 0, 1)": "tl.atomic_cas does not support int8",
    "tl.load(block, mask=i < n)": "a block pointer takes boundary_check, not mask",
    "tl.load(block, boundary_check=1)": "must name axes of a block of rank 1, got (1,)",
    "tl.load(block, padding_option='one')": "padding_option must be 'zero' or 'nan', got 'one'",
    "tl.store(block, m)": "cannot store float32[8, 8] to a block of shape [8]",
    "tl.advance(block, (8,))": "the result of advance() is not used",
    "b = block.advance((1, 2))": "offsets must be 1 integer scalars, one per axis, got (1, 2)",
    "b = block.advance([n.to(tl.int64)])": "the offsets of a block have 32 bits, got int64",
    "b = tl.advance(p, (1,))": "tl.advance needs a block pointer, got pointer<float32>",
    "tl.make_block_ptr(p, [n], [1], [0], [8], [1])": "order must name each of the block's axes",
    "tl.make_tensor_descriptor(p + i, [n], [1], [8])": "the base must be one pointer",
    "tl.make_tensor_descriptor(p, [2**31], [1], [8])": "shape must fit in int32, got 2147483648",
    "tl.make_tensor_descriptor(p, [n], [n], [8])": "last stride must be the constant 1, got int32",
    "tl.make_tensor_descriptor(p, [n], [1], [2])": "at least 16 bytes in its last dimension, got 2",
    "tl.program_id(3)": "program_id axis must be 0, 1, or 2 but got 3",
    "tl.multiple_of(m, 4)": "needs one number for each axis of float32[8, 8], got [4]",
    "tl.max_contiguous(i, 0)": "needs positive numbers, got [0]",
    # Python
    "blocks": "name 'blocks' is not defined\n",
    "tl.laod(p)": "has no attribute 'laod'",
    "x.shpae": "help: did you mean 'shape'?",
    "tl.load(p, masks=1)": "unexpected keyword argument 'masks'\n",
    "tl.load(p, msak=1)": "help: did you mean 'mask'?",
    "x.sort(largest=True)": "help: its parameters are x, dim, descending",
    "(lambda scale: x)(scael=2)": "help: did you mean 'scale'?",
    "tl.sum(x, axis=0, dim=0)": "sum() got 'axis' twice, under two names",
    "x.float()": "help: write x.to(tl.float32)",
    "x.to(tl.long)": "help: write tl.int64",
    "x.maximum(0)": "help: write tl.maximum(...)",
    "tl.math.expm1(x)": "help: write tl.extra.libdevice.expm1(...)",
    "m.max(dim=1).values": "return_indices=True",
    "any(x > 0)": "reduce it with tl.sum, tl.any or tl.all",
    "m @ 2": "@ needs two tiles, got float32[8, 8] and 2",
    "m @ m[:4]": "needs equal inner dimensions, got 8 and 4",
    "tl.tanh(i)": "tl.tanh needs floats, got int32[8]",
    "a, b = 1, 2, 3": "cannot unpack 3 values into 2 names",
    "(1, 2)[n]": "expected an integer known at compile time, got int32",
    "tl.static_assert(n > 0)": "expected a condition known at compile time, got int1",
    "1 // 0": "division or modulo by zero",
    # Control flow
    "y = x if n else i": "inconsistent types float32[8] and int32[8]",
    "for k in range(x): pass": "range needs integer scalars, got float32[8]",
    "for k in range(0, n, 0): pass": "the step of a range must not be zero",
    "for k in tl.static_range(n): pass": "an unrolled range must be an integer known at compile",
    "for k in range(n): i += x": "but 'i' starts as int32[8] and becomes float32[8]",
    "if n: y = 1\ny": "'y' is assigned in only one arm of the branch on line 7",
    "if n: x = i\nx": "Mismatched type for x after the branch on line 7: int32[8] in one arm and",
    "for k in range(n): y = k\ny": "'y' has no value after the loop on line 7",
    "for k in range(n): pass\nk": "'k' has no value after the loop on line 7",
}

UNSUPPORTED = {
    "if x > 0: pass": "a condition must be a scalar, got int1[8]",
    "x.shape = 1": "values in a kernel are immutable",
    "t = (1, 2)\nt[0] = 1": "cannot assign to an element of anything but a tile in a variable",
    "m.T[0] = 1": "cannot assign to an element of anything but a tile in a variable",
    "raise ValueError": "a kernel cannot use 'raise'",
    "f = lambda **named: 1": "a lambda in a kernel cannot take ** parameters",
    "s = {1, 2}": "a kernel cannot use a set, except after 'in'",
    "d = {}": "a kernel cannot use a dictionary",
    "with x: pass": "a kernel cannot use 'with'",
    "tl.load(p, **x)": "cannot unpack keyword arguments",
    "while (k := n): pass": "cannot assign with ':='",
}


@pytest.mark.parametrize("code", MISTAKES | UNSUPPORTED)
def test_mistake(code):
    with pytest.raises(despina.CompilationError) as caught:
        lower(PRELUDE + code, p="*fp32", c="*kfp32", n="i32")
    report = str(caught.value)
    assert (MISTAKES | UNSUPPORTED)[code] in report
    assert re.match(rf"<kernel \d+>:{7 + code.count(chr(10))}:\d+: error: ", report)
    assert isinstance(caught.value, UnsupportedLanguageConstruct) == (code in UNSUPPORTED)


def failure(kernel, *arguments):
    with pytest.raises(despina.CompilationError) as caught:
        _C.lower(kernel, arguments, _C.FrontendOptions())
    return caught.value


def test_a_report_leads_through_the_calls():
    scope = define("""
    @despina.jit
    def attend(q, k):
        scores = tl.dot(q, k)

    @despina.jit
    def kernel():
        attend(tl.zeros((32, 64), tl.float16),
               tl.zeros((128, 64), tl.float16))
    """)
    error = failure(scope["kernel"])
    assert re.sub(r"<kernel \d+>", "attention.py", str(error)).splitlines() == [
        "attention.py:3:14: error: tl.dot needs equal inner dimensions, got 64 and 128",
        "    scores = tl.dot(q, k)",
        "             ^~~~~~~~~~~~",
        "note: 'q' is float16[32, 64] and 'k' is float16[128, 64]",
        "help: did you mean to transpose the second operand, with tl.trans?",
        "attention.py:7:5: note: called from here",
        "    attend(tl.zeros((32, 64), tl.float16),",
        "    ^~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~",
    ]
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


FUNCTIONS = define("""
@despina.jit
def forever(n):
    return forever(n)

@despina.jit
def fickle(n):
    if n > 0:
        return n
    return 0.5, n

@despina.jit
def writes(n):
    if n > 0:
        tl.store(n.to(tl.pi32_t), n)
    return n

@despina.jit
def bounded(SIZE):
    tl.static_assert(SIZE < 4, f"{SIZE} is too big")

def plain(x):
    return x

@despina.constexpr_function
def broken():
    return {}["key"]

@despina.aggregate
class Pair:
    first: tl.tensor
    second: tl.tensor

@despina.jit
def add(a, b):
    return a + b

@tl.core.extern
def external(x, _semantic=None):
    overloads = {(tl.float32,): ("__nv_sinf", tl.float32)}
    return tl.core.extern_elementwise("", "", [x], overloads, True, _semantic=_semantic)

TABLE = [1, 2]
""")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("forever(n)", "calls are nested more than 128 deep"),
        ("fickle(n)", "Inconsistent return types: (0.5, int32) and int32"),
        ("fickle(n, 2)", "cannot call fickle(): too many positional arguments"),
        ("plain(n)", "plain() is a plain Python function, and cannot take tensors"),
        ("TABLE[0]", "cannot read the global 'TABLE', which is a list"),
        ("broken()", "KeyError: 'key'"),
        ("Pair(n)", "Pair was made without its field 'second'"),
        ("Pair(n, n, n)", "Pair has 2 fields, got 3 values"),
        ("external(n)", "the function takes (fp32), got int32"),
        ("tl.map_elementwise(add, tl.arange(0, 4), pack=2)", "must return a multiple of 2 values"),
        ("Pair(n, n, third=n)", "Pair has no field 'third'"),
        ("tl.map_elementwise(writes, tl.arange(0, 4))", "each element of int1[4] may only compute"),
        (
            "for k in range(n):\n  n += 1\n  if k:\n    for n in range(2): pass\n    continue",
            "'n' has no value after the loop on line 6",
        ),
        ("for k in range(n):\n    pass\nelse:\n    pass", "cannot have an 'else'"),
    ],
)
def test_mistake_with_a_function(code, message):
    kernel = kernel_of("n", code, **FUNCTIONS)
    assert message in str(failure(kernel, _C.RuntimeArgument("i32")))


def test_a_static_assertion_keeps_its_class_through_calls():
    error = failure(kernel_of("", "bounded(8)", **FUNCTIONS))
    assert isinstance(error, CompileTimeAssertionFailure)
    assert error.error_message == "static assertion failed: 8 is too big"


def test_a_tensor_cannot_outlive_its_kernel():
    kept = []
    keep = despina.constexpr_function(lambda x: kept.append(x) or kept[0])
    kernel = kernel_of("", "keep(tl.program_id(0)) + 1", keep=keep)
    _C.lower(kernel, [], _C.FrontendOptions())
    assert "was made while compiling another kernel" in str(failure(kernel))


def test_the_language_needs_a_kernel():
    with pytest.raises(ValueError, match=r"did you forget @despina\.jit"):
        tl.arange(0, 4)


def test_mistakes_outside_a_kernel():
    with pytest.raises(TypeError, match="@jit needs a function made by 'def', got 3"):
        despina.jit(3)
    with pytest.raises(ValueError, match="launch options are known only inside a kernel"):
        tl.extra.cuda.num_warps()
