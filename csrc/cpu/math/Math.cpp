#include "cpu/math/Math.h"

#include "cpu/math/Conversions.h"
#include "cpu/math/Elementary.h"
#include "cpu/math/Library.h"
#include "tile/ir/Tile.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Analysis/VectorUtils.h>

#include <cmath>

using namespace llvm;

namespace despina::cpu {

namespace {

using Operands = ArrayRef<Lanes>;

/// The functions of `f32` or `f64` that take an instruction or two, under the C library's names.
std::optional<Lanes> emitSimple(StringRef name, Operands operands) {
  const Lanes x = operands[0];
  if (operands.size() == 3 && (name == "fma" || name == "fma_rn"))
    return x.apply(Intrinsic::fma, operands[1], operands[2]);
  if (operands.size() == 2) {
    if (name == "copysign")
      return x.withSignOf(operands[1]);
    if (name == "fmin" || name == "fmax")
      return x.apply(name == "fmin" ? Intrinsic::minimumnum : Intrinsic::maximumnum, operands[1]);
    if (name == "fdivide" || name == "div_rn")
      return x / operands[1];
  }
  if (operands.size() != 1)
    return std::nullopt;
  if (name == "rsqrt")
    return x.like(1) / x.apply(Intrinsic::sqrt);
  if (name == "rcp_rn")
    return x.like(1) / x;
  if (name == "saturate")
    return x.like(0).unless(x > 0, x.atMost(1));
  const Intrinsic::ID intrinsic = StringSwitch<Intrinsic::ID>(name)
                                      .Case("fabs", Intrinsic::fabs)
                                      .Case("ceil", Intrinsic::ceil)
                                      .Case("floor", Intrinsic::floor)
                                      .Case("round", Intrinsic::round)
                                      .Case("trunc", Intrinsic::trunc)
                                      .Cases({"rint", "nearbyint"}, Intrinsic::rint)
                                      .Cases({"sqrt", "sqrt_rn"}, Intrinsic::sqrt)
                                      .Default(Intrinsic::not_intrinsic);
  return intrinsic ? std::optional(x.apply(intrinsic)) : std::nullopt;
}

std::optional<Lanes> emitPredicate(StringRef name, Lanes x) {
  if (name == "isnan")
    return x.isNaN();
  if (name == "isinf")
    return x.abs().equals(HUGE_VAL);
  if (name == "isfinite" || name == "finite")
    return x.abs() < HUGE_VAL;
  if (name == "signbit")
    return x.asBits() < 0;
  return std::nullopt;
}

std::optional<Lanes> emitOnInteger(StringRef name, Lanes x) {
  auto defined = [&](Intrinsic::ID intrinsic) { // even at zero, or at the least number
    return x.with(x.builder->CreateBinaryIntrinsic(intrinsic, x.value, x.builder->getFalse()));
  };
  if (is_contained({"absi", "abs", "llabs"}, name))
    return defined(Intrinsic::abs);
  if (is_contained({"ctlz", "clz", "clzll"}, name))
    return defined(Intrinsic::ctlz);
  if (name == "cttz")
    return defined(Intrinsic::cttz);
  if (is_contained({"ctpop", "popc", "popcll"}, name))
    return x.apply(Intrinsic::ctpop);
  if (name == "brev" || name == "brevll")
    return x.apply(Intrinsic::bitreverse);
  return std::nullopt;
}

/// The name that libdevice's `float` and `double` forms share, or nothing if `symbol` is not the
/// form for `bits`: "tanh" for "tanhf", and "div_rn" for "fdiv_rn".
std::string sharedName(StringRef symbol, unsigned bits) {
  if (symbol == (bits == 32 ? "fmaf_rn" : "fma_rn"))
    return "fma_rn";
  if (symbol.ends_with("_rn"))
    return symbol.consume_front(bits == 32 ? "f" : "d") ? symbol.str() : "";
  if (bits == 32)
    return symbol.consume_back("f") ? symbol.str() : "";
  const bool isPredicate = symbol.starts_with("is") || symbol.starts_with("signbit");
  return (isPredicate && symbol.ends_with("d") ? symbol.drop_back() : symbol).str();
}

/// libdevice's `symbol`, less its prefix. Null if there is none for these types.
Value *emitFunction(const Target &target, StringRef symbol, Operands operands, Type *result) {
  const Lanes x = operands[0];
  IRBuilder<> &builder = *x.builder;
  const std::string name = sharedName(symbol, x.bits());
  std::optional<Lanes> value;
  if (x.isFloat() && all_of(operands, [&](Lanes each) { return each.type() == result; })) {
    value = emitSimple(name, operands);
    if (!value && x.bits() == 32)
      value = emitElementary(target, name, operands);
  } else if (operands.size() == 1 && result->isIntOrIntVectorTy()) {
    value = x.isFloat() ? emitPredicate(name, x) : emitOnInteger(symbol, x);
    if (value)
      value = value->toUnsigned(result->getScalarSizeInBits());
  }
  if (value)
    return value->value;
  const bool reinterprets =
      is_contained({"float_as_int", "float_as_uint", "int_as_float", "uint_as_float",
                    "double_as_longlong", "longlong_as_double"},
                   symbol);
  if (reinterprets && operands.size() == 1 && x.bits() == result->getScalarSizeInBits())
    return builder.CreateBitCast(x.value, result);
  return callLibrary(builder, symbol.str(), result,
                     map_to_vector(operands, [](Lanes each) { return each.value; }));
}

/// `a * b + c` for `f64` copies of narrow floats, whose product is exact. An inexact sum is made
/// odd, so that narrowing it rounds as if once.
Lanes multiplyAddToOdd(Lanes a, Lanes b, Lanes c) {
  const Lanes product = a * b, sum = product + c, absorbed = sum - product;
  const Lanes error = (product - (sum - absorbed)) + (c - absorbed);
  const Lanes truncated = sum.asBits() + ((error.asBits() ^ sum.asBits()) >> 63);
  return sum.unless(error.abs() > 0, (truncated | 1).asFloat());
}

/// An op of `math`, or `arith.remf`. Narrow floats are widened, and the result is rounded.
Value *emitDialectOp(const Target &target, mlir::Operation *op, Operands operands) {
  IRBuilder<> &builder = *operands[0].builder;
  const StringRef opName = op->getName().stripDialect();
  const mlir::Type type = getElementTypeOrSelf(op->getOperand(0));
  if (type.isInteger())
    return emitFunction(target, opName, operands, operands[0].type());
  const unsigned bits = type.getIntOrFloatBitWidth();
  const uint64_t sign = uint64_t{1} << (bits - 1);
  if (bits < 32 && opName == "absf")
    return (operands[0] & ~sign).value;
  if (bits < 32 && opName == "copysign")
    return ((operands[0] & ~sign) | (operands[1] & sign)).value;

  mlir::Builder types(op->getContext());
  const bool isNarrowFma = bits < 32 && opName == "fma";
  const mlir::Type wide = bits == 64 || isNarrowFma ? types.getF64Type() : types.getF32Type();
  const SmallVector<Lanes> widened = map_to_vector<4>(
      operands, [&](Lanes x) { return x.with(emitConvert(builder, target, x.value, type, wide)); });
  const StringRef name = StringSwitch<StringRef>(opName)
                             .Case("absf", "fabs")
                             .Case("powf", "pow")
                             .Case("fpowi", "powi")
                             .Case("remf", "fmod")
                             .Case("roundeven", "rint")
                             .Default(opName);
  const std::string symbol = name.str() + (wide.isF32() ? "f" : "");
  if (getElementTypeOrSelf(op->getResult(0)) != type)
    return emitFunction(target, symbol, widened, operands[0].integers(1));
  Value *result = isNarrowFma ? multiplyAddToOdd(widened[0], widened[1], widened[2]).value
                              : emitFunction(target, symbol, widened, widened[0].type());
  return result ? emitConvert(builder, target, result, wide, type) : nullptr;
}

[[noreturn]] void rejectCall(tile::LibraryCallOp call) {
  std::string text = "libdevice has no function " + call.getSymbol().str() + "(";
  raw_string_ostream out(text);
  interleaveComma(call->getOperandTypes(), out,
                  [&](mlir::Type type) { out << getElementTypeOrSelf(type); });
  out << ") -> " << getElementTypeOrSelf(call.getType()) << " that can run on a CPU";
  throw KernelError(text, tile::sourceStack(call.getLoc()));
}

Value *emitOnRegister(const Target &target, mlir::Operation *op, Operands operands) {
  auto call = dyn_cast<tile::LibraryCallOp>(op);
  if (!call) {
    Value *result = emitDialectOp(target, op, operands);
    require(result != nullptr, "the host has every function of the math dialect");
    return result;
  }
  StringRef symbol = call.getSymbol();
  if (operands.empty() || !symbol.consume_front("__nv_"))
    rejectCall(call);
  symbol.consume_front("fast_");
  Type *element =
      storageType(operands[0].builder->getContext(), getElementTypeOrSelf(call.getType()));
  Value *result =
      emitFunction(target, symbol, operands, operands[0].type()->getWithNewType(element));
  if (!result)
    rejectCall(call);
  return result;
}

} // namespace

Value *emitMath(IRBuilder<> &builder, const Target &target, mlir::Operation *op,
                ArrayRef<Value *> operands) {
  const ExactArithmetic exact(builder);
  const unsigned lanes = operands.empty() ? 1 : laneCount(operands[0]->getType());
  // Some instructions are named outright, and take one register of `f32`.
  const unsigned native = target.vectorBytes / 4, step = lanes % native == 0 ? native : lanes;
  SmallVector<Value *> pieces;
  for (unsigned start = 0; start < lanes; start += step) {
    auto piece = [&](Value *whole) {
      return Lanes(builder, step == lanes ? whole
                                          : builder.CreateShuffleVector(
                                                whole, createSequentialMask(start, step, 0)));
    };
    pieces.push_back(emitOnRegister(target, op, map_to_vector<4>(operands, piece)));
  }
  return pieces.size() == 1 ? pieces[0] : concatenateVectors(builder, pieces);
}

} // namespace despina::cpu
