// Where the dialect leaves a value unspecified, the choice is the evaluator's: `x / 0` is 0,
// `x % 0` is `x`, and a shift that goes too far loses every bit.
#include "cpu/lower/Arithmetic.h"

#include "cpu/lower/Building.h"
#include "cpu/math/Conversions.h"
#include "cpu/math/Math.h"

#include <cmath>

using namespace mlir;

namespace despina::cpu::lower {

using Builder = llvm::IRBuilder<>;

static llvm::Constant *integerLike(llvm::Value *like, const APInt &value) {
  return llvm::ConstantInt::get(like->getType(), value);
}

static llvm::Value *divide(Builder &builder, llvm::Value *a, llvm::Value *b, bool isSigned) {
  llvm::Type *type = a->getType();
  llvm::Value *zero = llvm::Constant::getNullValue(type), *one = llvm::ConstantInt::get(type, 1);
  llvm::Value *byZero = builder.CreateICmpEQ(b, zero);
  llvm::Value *negates = isSigned ? builder.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(type))
                                  : llvm::Constant::getNullValue(byZero->getType());
  llvm::Value *safe = builder.CreateSelect(builder.CreateOr(byZero, negates), one, b);

  llvm::Value *quotient = nullptr;
  if (laneCount(a) > 1 && type->getScalarSizeInBits() <= 32 && !isa<llvm::Constant>(safe)) {
    // Few processors divide vectors of integers, and a double has the bits to do it exactly.
    auto toDouble = [&](llvm::Value *value) {
      return builder.CreateCast(isSigned ? llvm::Instruction::SIToFP : llvm::Instruction::UIToFP,
                                value, typeLike(a, builder.getDoubleTy()));
    };
    llvm::Value *dividend = toDouble(a);
    quotient = builder.CreateCast(isSigned ? llvm::Instruction::FPToSI : llvm::Instruction::FPToUI,
                                  builder.CreateFDiv(dividend, toDouble(safe)), type);
  } else {
    quotient = isSigned ? builder.CreateSDiv(a, safe) : builder.CreateUDiv(a, safe);
  }
  quotient = builder.CreateSelect(negates, builder.CreateNeg(a), quotient);
  return builder.CreateSelect(byZero, zero, quotient);
}

static llvm::Value *emitInteger(Builder &builder, Operation *op, llvm::Value *a, llvm::Value *b) {
  unsigned bits = a->getType()->getScalarSizeInBits();
  llvm::Value *longestShift = integerLike(a, APInt(bits, bits - 1));
  auto shift = [&](llvm::Instruction::BinaryOps kind) {
    llvm::Value *fits = builder.CreateICmpULE(b, longestShift);
    return builder.CreateSelect(fits, builder.CreateBinOp(kind, a, b),
                                llvm::Constant::getNullValue(a->getType()));
  };
  auto pick = [&](llvm::Intrinsic::ID which) { return builder.CreateBinaryIntrinsic(which, a, b); };
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp>(op);
  return TypeSwitch<Operation *, llvm::Value *>(op)
      .Case([&](arith::AddIOp) { return builder.CreateAdd(a, b); })
      .Case([&](arith::SubIOp) { return builder.CreateSub(a, b); })
      .Case([&](arith::MulIOp) { return builder.CreateMul(a, b); })
      .Case([&](arith::AndIOp) { return builder.CreateAnd(a, b); })
      .Case([&](arith::OrIOp) { return builder.CreateOr(a, b); })
      .Case([&](arith::XOrIOp) { return builder.CreateXor(a, b); })
      .Case<arith::DivSIOp, arith::DivUIOp>([&](auto) { return divide(builder, a, b, isSigned); })
      .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) {
        return builder.CreateSub(a, builder.CreateMul(divide(builder, a, b, isSigned), b));
      })
      .Case([&](arith::MinSIOp) { return pick(llvm::Intrinsic::smin); })
      .Case([&](arith::MaxSIOp) { return pick(llvm::Intrinsic::smax); })
      .Case([&](arith::MinUIOp) { return pick(llvm::Intrinsic::umin); })
      .Case([&](arith::MaxUIOp) { return pick(llvm::Intrinsic::umax); })
      .Case([&](arith::ShLIOp) { return shift(llvm::Instruction::Shl); })
      .Case([&](arith::ShRUIOp) { return shift(llvm::Instruction::LShr); })
      .Case([&](arith::ShRSIOp) {
        return builder.CreateAShr(
            a, builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, b, longestShift));
      })
      .Case([&](tile::MultiplyHighOp) {
        llvm::Type *wide = a->getType()->getWithNewBitWidth(2 * bits);
        llvm::Value *left = builder.CreateZExt(a, wide), *right = builder.CreateZExt(b, wide);
        return builder.CreateTrunc(builder.CreateLShr(builder.CreateMul(left, right), bits),
                                   a->getType());
      })
      .Default(nullptr);
}

/// Narrow floats are computed in `f32`, which has enough bits for the second rounding to be exact.
static Type computedType(Type type) {
  return tile::elementBits(type) < 32 ? Float32Type::get(type.getContext()) : type;
}

static llvm::Value *convert(Emitter &emitter, llvm::Value *value, Type from, Type to) {
  return from == to ? value : emitConvert(emitter.builder, emitter.options.target, value, from, to);
}

static llvm::Value *widen(Emitter &emitter, llvm::Value *value, Type type) {
  return convert(emitter, value, type, computedType(type));
}

static llvm::Value *asBits(Builder &builder, llvm::Value *value) {
  return builder.CreateBitCast(
      value, typeLike(value, builder.getIntNTy(value->getType()->getScalarSizeInBits())));
}

static llvm::Value *extreme(Builder &builder, llvm::Value *a, llvm::Value *b, bool isMax) {
  llvm::Value *beats = isMax ? builder.CreateFCmpOGT(a, b) : builder.CreateFCmpOLT(a, b);
  llvm::Value *result = builder.CreateSelect(beats, a, b);
  llvm::Value *left = asBits(builder, a), *right = asBits(builder, b);
  llvm::Value *tied = isMax ? builder.CreateAnd(left, right) : builder.CreateOr(left, right);
  tied = builder.CreateBitCast(tied, a->getType());
  result = builder.CreateSelect(builder.CreateFCmpOEQ(a, b), tied, result);
  return builder.CreateSelect(builder.CreateFCmpUNO(b, b), a, result);
}

llvm::Value *emitFloatOperation(Emitter &emitter, FloatOperation operation, Type type,
                                llvm::Value *a, llvm::Value *b) {
  using enum FloatOperation;
  Builder &builder = emitter.builder;
  a = widen(emitter, a, type);
  b = widen(emitter, b, type);
  llvm::FastMathFlags flags;
  flags.setAllowContract(emitter.options.fuseMultiplyAdd);
  llvm::Value *result = operation == Add        ? builder.CreateFAddFMF(a, b, flags)
                        : operation == Subtract ? builder.CreateFSubFMF(a, b, flags)
                        : operation == Multiply ? builder.CreateFMulFMF(a, b, flags)
                        : operation == Divide   ? builder.CreateFDiv(a, b)
                                                : extreme(builder, a, b, operation == Max);
  return convert(emitter, result, computedType(type), type);
}

static llvm::Value *emitFloat(Emitter &emitter, Operation *op, llvm::Value *a, llvm::Value *b) {
  using enum FloatOperation;
  Builder &builder = emitter.builder;
  Type type = getElementTypeOrSelf(op->getResult(0));
  auto apply = [&](FloatOperation kind) { return emitFloatOperation(emitter, kind, type, a, b); };
  auto keepingNaN = [&](FloatOperation kind) {
    llvm::Value *result = apply(kind);
    for (llvm::Value *operand : {a, b}) {
      llvm::Value *wide = widen(emitter, operand, type);
      result = builder.CreateSelect(builder.CreateFCmpUNO(wide, wide), operand, result);
    }
    return result;
  };
  return TypeSwitch<Operation *, llvm::Value *>(op)
      .Case([&](arith::AddFOp) { return apply(Add); })
      .Case([&](arith::SubFOp) { return apply(Subtract); })
      .Case([&](arith::MulFOp) { return apply(Multiply); })
      .Case([&](arith::DivFOp) { return apply(Divide); })
      .Case([&](arith::MinNumFOp) { return apply(Min); })
      .Case([&](arith::MaxNumFOp) { return apply(Max); })
      .Case([&](arith::MinimumFOp) { return keepingNaN(Min); })
      .Case([&](arith::MaximumFOp) { return keepingNaN(Max); })
      .Case([&](arith::NegFOp) {
        if (a->getType()->isFPOrFPVectorTy())
          return builder.CreateFNeg(a);
        return builder.CreateXor(a, integerLike(a, APInt::getSignMask(tile::elementBits(type))));
      })
      .Default(nullptr);
}

/// LLVM's saturating intrinsics would go lane by lane.
static llvm::Value *saturate(Builder &builder, llvm::Value *value, llvm::Type *type,
                             bool isSigned) {
  unsigned bits = type->getScalarSizeInBits();
  double limit = std::ldexp(1.0, static_cast<int>(isSigned ? bits - 1 : bits));
  auto real = [&](double number) { return llvm::ConstantFP::get(value->getType(), number); };
  llvm::Value *result =
      isSigned ? builder.CreateFPToSI(value, type) : builder.CreateFPToUI(value, type);
  auto replaceIf = [&](llvm::Value *condition, const APInt &with) {
    result = builder.CreateSelect(condition, integerLike(result, with), result);
  };
  replaceIf(builder.CreateFCmpOGE(value, real(limit)),
            isSigned ? APInt::getSignedMaxValue(bits) : APInt::getMaxValue(bits));
  if (isSigned)
    replaceIf(builder.CreateFCmpOLE(value, real(-limit)), APInt::getSignedMinValue(bits));
  replaceIf(isSigned ? builder.CreateFCmpUNO(value, value) : builder.CreateFCmpULE(value, real(0)),
            APInt::getZero(bits));
  return result;
}

static llvm::Value *emitCast(Emitter &emitter, Operation *op, llvm::Value *value) {
  Builder &builder = emitter.builder;
  const Target &target = emitter.options.target;
  Type from = getElementTypeOrSelf(op->getOperand(0)), to = getElementTypeOrSelf(op->getResult(0));
  llvm::Type *type = typeLike(value, emitter.registerType(op->getResult(0)));
  bool isSigned = isa<arith::ExtSIOp, arith::SIToFPOp, arith::FPToSIOp>(op);
  return TypeSwitch<Operation *, llvm::Value *>(op)
      .Case<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(
          [&](auto) { return builder.CreateIntCast(value, type, isSigned); })
      .Case<arith::BitcastOp, tile::PointerCastOp, tile::HintOp>(
          [&](auto) { return builder.CreateBitOrPointerCast(value, type); })
      .Case<arith::SIToFPOp, arith::UIToFPOp>(
          [&](auto) { return emitIntegerToFloat(builder, target, value, isSigned, to); })
      .Case<arith::FPToSIOp, arith::FPToUIOp>(
          [&](auto) { return saturate(builder, widen(emitter, value, from), type, isSigned); })
      .Case([&](tile::ConvertOp conversion) {
        return emitConvert(builder, target, value, from, to,
                           conversion.getRounding() == tile::Rounding::TowardZero);
      })
      .Default(nullptr);
}

static llvm::Value *emitConstant(Emitter &emitter, arith::ConstantOp op) {
  Attribute value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<Attribute>();
  require(isa<IntegerAttr, FloatAttr>(value), "a constant is a scalar or a splat");
  APInt bits = isa<IntegerAttr>(value) ? cast<IntegerAttr>(value).getValue()
                                       : cast<FloatAttr>(value).getValue().bitcastToAPInt();
  return emitter.builder.CreateBitCast(emitter.builder.getInt(bits), emitter.registerType(op));
}

llvm::CmpInst::Predicate predicateOf(arith::CmpIOp op) {
  using enum llvm::CmpInst::Predicate;
  static constexpr std::array inDialectOrder = {ICMP_EQ,  ICMP_NE,  ICMP_SLT, ICMP_SLE, ICMP_SGT,
                                                ICMP_SGE, ICMP_ULT, ICMP_ULE, ICMP_UGT, ICMP_UGE};
  return inDialectOrder[static_cast<size_t>(op.getPredicate())];
}

static llvm::CmpInst::Predicate predicateOf(arith::CmpFOp op) {
  using enum llvm::CmpInst::Predicate;
  static constexpr std::array inDialectOrder = {
      FCMP_FALSE, FCMP_OEQ, FCMP_OGT, FCMP_OGE, FCMP_OLT, FCMP_OLE, FCMP_ONE, FCMP_ORD,
      FCMP_UEQ,   FCMP_UGT, FCMP_UGE, FCMP_ULT, FCMP_ULE, FCMP_UNE, FCMP_UNO, FCMP_TRUE};
  return inDialectOrder[static_cast<size_t>(op.getPredicate())];
}

static llvm::Value *emitOnLikeOperands(Emitter &emitter, Operation *op,
                                       ArrayRef<llvm::Value *> operands) {
  Builder &builder = emitter.builder;
  if (isa<tile::LibraryCallOp, arith::RemFOp>(op) || isa<math::MathDialect>(op->getDialect()))
    return emitMath(builder, emitter.options.target, op, operands);
  llvm::Value *a = operands.front(), *b = operands.back();
  if (isa<arith::SelectOp>(op))
    return builder.CreateSelect(a, operands[1], b);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return builder.CreateICmp(predicateOf(compare), a, b);
  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    Type type = getElementTypeOrSelf(compare.getLhs());
    a = widen(emitter, a, type);
    return builder.CreateFCmp(predicateOf(compare), a, widen(emitter, b, type));
  }
  if (llvm::Value *converted = emitCast(emitter, op, a))
    return converted;
  return isa<FloatType>(getElementTypeOrSelf(op->getResult(0))) ? emitFloat(emitter, op, a, b)
                                                                : emitInteger(builder, op, a, b);
}

llvm::Value *emitArithmetic(Emitter &emitter, Operation *op, ArrayRef<llvm::Value *> operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return emitConstant(emitter, constant);
  if (auto offset = dyn_cast<tile::OffsetOp>(op))
    return emitter.builder.CreateGEP(emitter.pointeeType(offset), operands[0], operands[1]);

  unsigned count = 0;
  for (llvm::Value *operand : operands)
    count = std::max(count, laneCount(operand));
  auto alike = llvm::map_to_vector(
      operands, [&](llvm::Value *operand) { return spread(emitter.builder, operand, count); });
  llvm::Value *result = emitOnLikeOperands(emitter, op, alike);
  if (!result)
    throw CompilerBug("no host lowering for " + op->getName().getStringRef().str());
  return result;
}

} // namespace despina::cpu::lower
