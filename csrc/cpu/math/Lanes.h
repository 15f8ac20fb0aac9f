// Lanes: a scalar or a vector under construction, with C's operators, so that formulas read as
// such.
//
// A plain number to the right of an operator takes the type on its left. Integers are signed.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::cpu {

class Lanes {
public:
  Lanes(llvm::IRBuilder<> &builder, llvm::Value *value) : builder(&builder), value(value) {}

  llvm::Type *type() const { return value->getType(); }
  bool isFloat() const { return type()->isFPOrFPVectorTy(); }
  unsigned bits() const { return type()->getScalarSizeInBits(); }
  /// The type with as many lanes, of floats or integers of some width.
  llvm::Type *floats(unsigned width) const {
    return type()->getWithNewType(width == 64 ? builder->getDoubleTy() : builder->getFloatTy());
  }
  llvm::Type *integers(unsigned width) const {
    return type()->getWithNewType(builder->getIntNTy(width));
  }

  Lanes with(llvm::Value *other) const { return {*builder, other}; }
  /// `other`, or for a plain number, that number in each lane.
  Lanes like(Lanes other) const { return other; }
  Lanes like(std::floating_point auto number) const {
    return with(llvm::ConstantFP::get(type(), number));
  }
  Lanes like(std::integral auto number) const {
    if (isFloat())
      return like(static_cast<double>(number));
    return with(llvm::ConstantInt::get(type(), llvm::APInt(64, number).trunc(bits())));
  }

  Lanes asBits() const { return with(builder->CreateBitCast(value, integers(bits()))); }
  Lanes asFloat() const { return with(builder->CreateBitCast(value, floats(bits()))); }
  Lanes toFloat(unsigned width) const {
    return with(isFloat() ? builder->CreateFPCast(value, floats(width))
                          : builder->CreateSIToFP(value, floats(width)));
  }
  Lanes toSigned(unsigned width) const {
    return with(builder->CreateSExtOrTrunc(value, integers(width)));
  }
  Lanes toUnsigned(unsigned width) const {
    return with(builder->CreateZExtOrTrunc(value, integers(width)));
  }

  /// An intrinsic whose operands and result all have this type.
  Lanes apply(llvm::Intrinsic::ID intrinsic, auto... others) const {
    return with(builder->CreateIntrinsic(type(), intrinsic, {value, like(others).value...}));
  }
  Lanes abs() const { return apply(llvm::Intrinsic::fabs); }
  Lanes withSignOf(Lanes other) const { return apply(llvm::Intrinsic::copysign, other); }
  /// `this * factor + addend`, rounded once where the processor can.
  Lanes timesPlus(auto factor, auto addend) const {
    return apply(llvm::Intrinsic::fmuladd, factor, addend);
  }
  Lanes isNaN() const { return with(builder->CreateFCmpUNO(value, value)); }

  /// This, but `other` in the lanes where `condition` holds.
  Lanes unless(Lanes condition, auto other) const {
    return with(builder->CreateSelect(condition.value, like(other).value, value));
  }
  /// Both keep a NaN.
  Lanes atLeast(auto bound) const { return unless(*this < bound, bound); }
  Lanes atMost(auto bound) const { return unless(*this > bound, bound); }

  Lanes operator-() const {
    return with(isFloat() ? builder->CreateFNeg(value) : builder->CreateNeg(value));
  }
  Lanes operator+(auto other) const { return combine(Op::FAdd, Op::Add, like(other)); }
  Lanes operator-(auto other) const { return combine(Op::FSub, Op::Sub, like(other)); }
  Lanes operator*(auto other) const { return combine(Op::FMul, Op::Mul, like(other)); }
  Lanes operator/(auto other) const { return combine(Op::FDiv, Op::SDiv, like(other)); }
  Lanes operator&(auto other) const { return combine(Op::And, Op::And, like(other)); }
  Lanes operator|(auto other) const { return combine(Op::Or, Op::Or, like(other)); }
  Lanes operator^(auto other) const { return combine(Op::Xor, Op::Xor, like(other)); }
  Lanes operator<<(auto other) const { return combine(Op::Shl, Op::Shl, like(other)); }
  Lanes operator>>(auto other) const { return combine(Op::AShr, Op::AShr, like(other)); }

  Lanes operator<(auto other) const { return compare(Test::FCMP_OLT, Test::ICMP_SLT, like(other)); }
  Lanes operator>(auto other) const { return compare(Test::FCMP_OGT, Test::ICMP_SGT, like(other)); }
  Lanes equals(auto other) const { return compare(Test::FCMP_OEQ, Test::ICMP_EQ, like(other)); }
  Lanes differsFrom(auto other) const {
    return compare(Test::FCMP_UNE, Test::ICMP_NE, like(other));
  }

  llvm::IRBuilder<> *builder;
  llvm::Value *value;

private:
  using Op = llvm::Instruction::BinaryOps;
  using Test = llvm::CmpInst::Predicate;

  Lanes combine(Op onFloats, Op onIntegers, Lanes other) const {
    return with(builder->CreateBinOp(isFloat() ? onFloats : onIntegers, value, other.value));
  }
  Lanes compare(Test onFloats, Test onIntegers, Lanes other) const {
    return with(builder->CreateCmp(isFloat() ? onFloats : onIntegers, value, other.value));
  }
};

/// While it lives, the builder adds no fast-math flag: these formulas depend on each rounding.
class ExactArithmetic : llvm::IRBuilder<>::FastMathFlagGuard {
public:
  explicit ExactArithmetic(llvm::IRBuilder<> &builder) : FastMathFlagGuard(builder) {
    builder.clearFastMathFlags();
  }
};

} // namespace despina::cpu
