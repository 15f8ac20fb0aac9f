// Conversions to and from floats.
//
// Bytes are widened two at a time, as they lie in their word. Narrowing is emitted singly, and
// `Emitter::pack` redoes it in pairs once it knows which values end up side by side.
#include "gpu/emit/ByteFields.h"
#include "gpu/emit/Elementwise.h"
#include "gpu/emit/Packing.h"
#include "gpu/emit/ptx/Version.h"
#include "support/NumberFormats.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

using namespace llvm;
namespace arith = mlir::arith;

namespace despina::gpu {

Value *convertFloat(Emitter &emitter, Value *value, Type *type) {
  IRBuilder<> &ir = emitter.ir;
  Type *source = value->getType();
  if (source == type)
    return value;
  if (source->isBFloatTy()) {
    // A bfloat16 is the top half of a float.
    WordPart part = partOf(value);
    Value *word = part.vector ? asWord(ir, part.vector) : emitter.pack(value).front();
    word = part.index ? ir.CreateAnd(word, 0xffff0000) : ir.CreateShl(word, 16);
    return ir.CreateFPCast(ir.CreateBitCast(word, ir.getFloatTy()), type);
  }
  if (source->isHalfTy() && type->isBFloatTy())
    value = ir.CreateFPExt(value, ir.getFloatTy());
  return ir.CreateFPCast(value, type);
}

/// A float that rounds to any narrower type as `value` itself would: what does not fit sets its
/// last bit.
static Value *floatForRounding(Emitter &emitter, Value *value) {
  IRBuilder<> &ir = emitter.ir;
  if (!value->getType()->isDoubleTy())
    return convertFloat(emitter, value, ir.getFloatTy());
  Value *truncated = ir.CreateIntrinsic(Intrinsic::nvvm_d2f_rz, value);
  Value *inexact = ir.CreateFCmpUNE(ir.CreateFPExt(truncated, ir.getDoubleTy()), value);
  Value *sticky = ir.CreateZExt(inexact, ir.getInt32Ty());
  return ir.CreateBitCast(ir.CreateOr(asWord(ir, truncated), sticky), ir.getFloatTy());
}

static Value *narrowTowardZero(Emitter &emitter, Value *value, Type *type) {
  IRBuilder<> &ir = emitter.ir;
  if (type->isFloatTy())
    return ir.CreateIntrinsic(Intrinsic::nvvm_d2f_rz, value);
  value = floatForRounding(emitter, value);
  Value *pair = ir.CreateIntrinsic(type->isHalfTy() ? Intrinsic::nvvm_ff2f16x2_rz
                                                    : Intrinsic::nvvm_ff2bf16x2_rz,
                                   {value, value});
  return ir.CreateExtractElement(pair, uint64_t{0});
}

static Value *encodeFloat8InSoftware(IRBuilder<> &ir, Value *value, FloatFormat format,
                                     bool towardZero) {
  auto number = [&](double x) { return ConstantFP::get(ir.getFloatTy(), x); };
  int bias = (1 << (format.exponentBits - 1)) - 1;
  unsigned dropped = 23 - format.fractionBits;
  uint32_t largest = encodeFloat(HUGE_VAL, format, RoundingMode::NearestEven, OnOverflow::Saturate);
  Value *size = ir.CreateMinNum(ir.CreateUnaryIntrinsic(Intrinsic::fabs, value),
                                number(decodeFloat(largest, format)));

  Value *bits = asWord(ir, size);
  if (!towardZero) {
    Value *odd = ir.CreateAnd(ir.CreateLShr(bits, dropped), 1);
    bits = ir.CreateAdd(ir.CreateAdd(bits, odd), ir.getInt32((1U << (dropped - 1)) - 1));
  }
  Value *normal =
      ir.CreateSub(ir.CreateLShr(bits, dropped), ir.getInt32((127 - bias) << format.fractionBits));
  // A subnormal counts steps of the least one. Adding 2^23 of those leaves the count in the low
  // bits.
  Value *magic = number(std::ldexp(1.0, 24 - bias - int(format.fractionBits)));
  Value *subnormal =
      asWord(ir, towardZero ? ir.CreateIntrinsic(Intrinsic::nvvm_add_rz_f, {size, magic})
                            : ir.CreateFAdd(size, magic));
  Value *code =
      ir.CreateSelect(ir.CreateFCmpOLT(size, number(std::ldexp(1.0, 1 - bias))), subnormal, normal);
  code = ir.CreateOr(code, ir.CreateAnd(ir.CreateLShr(asWord(ir, value), 24), 0x80));
  code = ir.CreateSelect(ir.CreateFCmpUNO(value, value), ir.getInt32(0x7f), code);
  return ir.CreateTrunc(code, ir.getInt8Ty());
}

/// Hopper had these conversions before Ada was given them.
static void noteFloat8Conversion(Emitter &emitter) {
  if (!emitter.options.target.hasSm90Instructions())
    ptx::needVersion(emitter.ir, 81);
}

static Value *encodeFloat8(Emitter &emitter, Value *value, FloatFormat format, bool towardZero) {
  IRBuilder<> &ir = emitter.ir;
  value = floatForRounding(emitter, value);
  if (towardZero || !emitter.options.target.hasFloat8())
    return encodeFloat8InSoftware(ir, value, format, towardZero);
  noteFloat8Conversion(emitter);
  Value *pair = ir.CreateIntrinsic(format == formatE4M3 ? Intrinsic::nvvm_ff_to_e4m3x2_rn
                                                        : Intrinsic::nvvm_ff_to_e5m2x2_rn,
                                   {value, value});
  return ir.CreateTrunc(pair, ir.getInt8Ty());
}

namespace {

/// Widens the bytes of one op's operand. Integer conversions run at a quarter of the speed of
/// arithmetic or less, so bytes are instead planted in the fraction of a float that is then
/// corrected by one exact subtraction.
class ByteWidener {
public:
  explicit ByteWidener(Emitter &emitter) : emitter(emitter), ir(emitter.ir) {}

  Value *float8ToHalf(Value *byte, FloatFormat format) {
    return viaPair(byte, ir.getHalfTy(), [&](Value *word, unsigned first) {
      if (format == formatE4M3 && emitter.options.target.hasFloat8()) {
        noteFloat8Conversion(emitter);
        Value *bytes = emitter.unpack(word, ir.getInt16Ty(), 2)[first / 2];
        return asWord(ir, ir.CreateIntrinsic(Intrinsic::nvvm_e4m3x2_to_f16x2_rn, bytes));
      }
      // An e5m2 is the top byte of a half.
      Value *tops = emitter.permuteBytes(word, ir.getInt32(0), 0x1404 + first * 0x1010);
      if (format == formatE5M2)
        return tops;
      Value *size = ir.CreateLShr(ir.CreateAnd(tops, 0x7f007f00), 1);
      Value *isNaN = ir.CreateAnd(ir.CreateAdd(size, ir.getInt32(0x00800080)), 0x40004000);
      Value *small = ir.CreateOr({size, isNaN, ir.CreateAnd(tops, 0x80008000)});
      Value *halves = as(ir.getHalfTy(), small);
      return asWord(ir, ir.CreateFMul(halves, ConstantFP::get(halves->getType(), 256)));
    });
  }

  Value *integerToFloat(Value *byte, bool isSigned, Type *type) {
    uint32_t signs = isSigned ? 0x80808080 : 0;
    double bias = isSigned ? 128 : 0;
    if (type->isHalfTy())
      return viaPair(byte, type, [&](Value *word, unsigned first) {
        Value *halves = as(type, plant(ir.CreateXor(word, signs), first, 0x64));
        return asWord(ir, ir.CreateFSub(halves, ConstantFP::get(halves->getType(), 1024 + bias)));
      });
    if (type->isBFloatTy() && isSigned)
      return viaPair(byte, type, [&](Value *word, unsigned first) {
        // Seven bits fit the fraction; the sign bit doubles what is subtracted from 128 to 256.
        Value *planted = plant(word, first, 0x43);
        Value *low = as(type, ir.CreateAnd(planted, 0xff7fff7f));
        return asWord(ir, ir.CreateFSub(low, as(type, ir.CreateAnd(planted, 0xff80ff80))));
      });
    auto [word, index] = locate(byte);
    Value *planted =
        emitter.permuteBytes(ir.CreateXor(word, signs), ir.getInt32(0x4b000000), 0x7440 + index);
    Value *exact = ir.CreateFSub(ir.CreateBitCast(planted, ir.getFloatTy()),
                                 ConstantFP::get(ir.getFloatTy(), 0x1p23 + bias));
    return convertFloat(emitter, exact, type);
  }

private:
  std::pair<Value *, unsigned> locate(Value *byte) {
    WordPart part = partOf(byte);
    return {part.vector ? asWord(ir, part.vector) : emitter.pack(byte).front(), part.index};
  }

  Value *as(Type *element, Value *word) {
    return ir.CreateBitCast(word, FixedVectorType::get(element, 2));
  }

  /// Two halves whose low bytes are those from `first` on, and whose high bytes are `top`.
  Value *plant(Value *word, unsigned first, uint8_t top) {
    return emitter.permuteBytes(word, ir.getInt32(top), 0x4140 + first * 0x0101);
  }

  /// `widen` turns two neighbouring bytes of a word into a word of two values.
  Value *viaPair(Value *byte, Type *type, function_ref<Value *(Value *, unsigned)> widen) {
    auto [word, index] = locate(byte);
    Registers &pair = pairs[{word, index / 2}];
    if (pair.empty())
      pair = emitter.unpack(widen(word, index & 2), type, 2);
    return pair[index % 2];
  }

  Emitter &emitter;
  IRBuilder<> &ir;
  DenseMap<std::pair<Value *, unsigned>, Registers> pairs;
};

} // namespace

static std::optional<FloatFormat> float8FormatOf(mlir::Type type) {
  type = mlir::getElementTypeOrSelf(type);
  if (tile::elementBits(type) != 8)
    return std::nullopt;
  require(isa<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>(type), "8-bit floats are e4m3 or e5m2");
  return isa<mlir::Float8E5M2Type>(type) ? formatE5M2 : formatE4M3;
}

Value *toDouble(Emitter &emitter, Value *value, mlir::Type type) {
  if (std::optional<FloatFormat> format = float8FormatOf(type))
    value = ByteWidener(emitter).float8ToHalf(value, *format);
  return convertFloat(emitter, value, emitter.ir.getDoubleTy());
}

static Registers emitFloatToFloat(Emitter &emitter, tile::ConvertOp op) {
  std::optional<FloatFormat> from = float8FormatOf(op.getSource().getType());
  std::optional<FloatFormat> to = float8FormatOf(op.getType());
  Type *type = emitter.typeOf(op.getType());
  bool towardZero = op.getRounding() == tile::Rounding::TowardZero;
  ByteWidener widener(emitter);
  return mapRegisters(emitter, op, [&](Operands x) {
    Value *value = from ? widener.float8ToHalf(x[0], *from) : x[0];
    if (to)
      return encodeFloat8(emitter, value, *to, towardZero);
    bool rounds = value->getType() != type &&
                  value->getType()->getScalarSizeInBits() >= type->getScalarSizeInBits();
    return rounds && towardZero ? narrowTowardZero(emitter, value, type)
                                : convertFloat(emitter, value, type);
  });
}

static Value *integerToFloat(Emitter &emitter, Value *value, bool isSigned, Type *type) {
  IRBuilder<> &ir = emitter.ir;
  auto convert = [&](Type *to) {
    return isSigned ? ir.CreateSIToFP(value, to) : ir.CreateUIToFP(value, to);
  };
  unsigned bits = value->getType()->getIntegerBitWidth();
  if (bits == 1)
    return ir.CreateSelect(value, ConstantFP::get(type, isSigned ? -1 : 1),
                           ConstantFP::get(type, 0));
  if (!type->isBFloatTy() || bits < 32 || emitter.options.target.hasSm90Instructions())
    return convert(type);

  // Older chips go through a float, so its rounding must leave a trace.
  constexpr Intrinsic::ID truncations[2][2] = {{Intrinsic::nvvm_ui2f_rz, Intrinsic::nvvm_i2f_rz},
                                               {Intrinsic::nvvm_ull2f_rz, Intrinsic::nvvm_ll2f_rz}};
  Value *truncated = ir.CreateIntrinsic(truncations[bits == 64][isSigned], value);
  Value *back = isSigned ? ir.CreateFPToSI(truncated, value->getType())
                         : ir.CreateFPToUI(truncated, value->getType());
  Value *sticky = ir.CreateZExt(ir.CreateICmpNE(back, value), ir.getInt32Ty());
  Value *odd = ir.CreateBitCast(ir.CreateOr(asWord(ir, truncated), sticky), ir.getFloatTy());
  return ir.CreateFPTrunc(odd, type);
}

/// `cvt` saturates, whereas LLVM's own conversions would give poison.
static Value *floatToInteger(Emitter &emitter, Value *value, bool isSigned, Type *type) {
  IRBuilder<> &ir = emitter.ir;
  constexpr Intrinsic::ID conversions[2][2][2] = {
      {{Intrinsic::nvvm_f2ui_rz, Intrinsic::nvvm_f2i_rz},
       {Intrinsic::nvvm_f2ull_rz, Intrinsic::nvvm_f2ll_rz}},
      {{Intrinsic::nvvm_d2ui_rz, Intrinsic::nvvm_d2i_rz},
       {Intrinsic::nvvm_d2ull_rz, Intrinsic::nvvm_d2ll_rz}}};
  bool isDouble = value->getType()->isDoubleTy();
  unsigned bits = type->getIntegerBitWidth();
  Value *result =
      ir.CreateIntrinsic(conversions[isDouble][bits == 64][isSigned],
                         isDouble ? value : convertFloat(emitter, value, ir.getFloatTy()));
  if (bits >= 32)
    return result;
  auto clamp = [&](Intrinsic::ID side, int64_t bound) {
    result = ir.CreateBinaryIntrinsic(side, result, ir.getInt32(bound));
  };
  if (isSigned) {
    clamp(Intrinsic::smax, minIntN(bits));
    clamp(Intrinsic::smin, maxIntN(bits));
  } else {
    clamp(Intrinsic::umin, maxUIntN(bits));
  }
  return ir.CreateTrunc(result, type);
}

Registers emitConversion(Emitter &emitter, mlir::Operation *op) {
  if (auto convert = dyn_cast<tile::ConvertOp>(op))
    return emitFloatToFloat(emitter, convert);
  Type *type = emitter.typeOf(op->getResult(0).getType());
  bool isSigned = isa<arith::SIToFPOp, arith::FPToSIOp>(op);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return mapRegisters(emitter, op,
                        [&](Operands x) { return floatToInteger(emitter, x[0], isSigned, type); });
  if (!isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return {};
  if (Registers floats = convertByteFields(emitter, op); !floats.empty())
    return floats;
  ByteWidener widener(emitter);
  return mapRegisters(emitter, op, [&](Operands x) {
    return x[0]->getType()->isIntegerTy(8) && !isa<Constant>(x[0])
               ? widener.integerToFloat(x[0], isSigned, type)
               : integerToFloat(emitter, x[0], isSigned, type);
  });
}

} // namespace despina::gpu
