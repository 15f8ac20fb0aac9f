#include "gpu/emit/SmallIntegers.h"

#include "gpu/emit/Packing.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace despina::gpu {
namespace {

/// The integer `source >> shift & mask`.
struct Field {
  Value *source;
  unsigned shift = 0;
  uint64_t mask = 0;

  bool liesWithin(Value *value, unsigned further = 0) const {
    return shift + further + std::bit_width(mask) <= value->getType()->getIntegerBitWidth();
  }

  /// Looks through one instruction that only selects bits. Returns whether there is one.
  bool peel() {
    Value *inner = nullptr;
    const APInt *constant = nullptr;
    if (match(source, m_And(m_Value(inner), m_APInt(constant)))) {
      if (mask << shift & ~constant->getZExtValue())
        return false;
    } else if (match(source, m_Shr(m_Value(inner), m_APInt(constant)))) {
      if (!liesWithin(inner, constant->getLimitedValue(64)))
        return false;
      shift += constant->getZExtValue();
    } else if (WordPart part = partOf(source);
               part.vector && part.vector->getType()->isIntegerTy()) {
      shift += part.index * source->getType()->getIntegerBitWidth();
      inner = part.vector;
    } else if (!match(source, m_CombineOr(m_ZExtOrSExt(m_Value(inner)), m_Trunc(m_Value(inner)))) ||
               !liesWithin(inner)) {
      return false;
    }
    source = inner;
    return true;
  }
};

/// `first - second`, both known to fit the fraction.
struct Difference {
  Field first, second;
};

unsigned fractionBits(Type *type) { return type->getFPMantissaWidth() - 1; }

std::optional<Field> fieldOf(Value *integer, Instruction *conversion) {
  APInt possible = ~computeKnownBits(integer, conversion->getDataLayout()).Zero;
  if (possible.isNegative() || possible.getActiveBits() > fractionBits(conversion->getType()))
    return std::nullopt;
  Field field{integer, 0, possible.getZExtValue()};
  while (field.peel()) {
  }
  return field;
}

std::optional<Difference> differenceOf(Instruction *conversion) {
  if (!isa<SIToFPInst, UIToFPInst>(conversion) || !conversion->getType()->is16bitFPTy())
    return std::nullopt;
  Value *whole = conversion->getOperand(0), *first = whole;
  Value *second = Constant::getNullValue(whole->getType());
  if (isa<SIToFPInst>(conversion)) {
    Value *lhs = nullptr, *rhs = nullptr;
    const APInt *constant = nullptr;
    if (match(whole, m_Sub(m_Value(lhs), m_Value(rhs))))
      std::tie(first, second) = std::pair(lhs, rhs);
    else if (match(whole, m_Add(m_Value(lhs), m_APInt(constant))) && constant->isNegative())
      std::tie(first, second) = std::pair(lhs, ConstantInt::get(whole->getType(), -*constant));
  }
  std::optional<Field> minuend = fieldOf(first, conversion),
                       subtrahend = fieldOf(second, conversion);
  return minuend && subtrahend ? std::optional(Difference{*minuend, *subtrahend}) : std::nullopt;
}

/// Two floats whose fractions are the fields, and whose unit in the last place is one.
Value *plant(Emitter &emitter, const Field &low, const Field &high, Type *type) {
  IRBuilder<> &ir = emitter.ir;
  // Whole bytes are left to `prmt`, so that the fields of a word share the few shifts that remain.
  auto locate = [&](const Field &field) {
    unsigned byte = field.shift < 32 && field.liesWithin(ir.getInt32(0)) ? field.shift / 8 : 0;
    Value *word = field.source;
    if (unsigned rest = field.shift - 8 * byte)
      word = ir.CreateLShr(word, rest);
    return std::pair(ir.CreateZExtOrTrunc(word, ir.getInt32Ty()), byte | std::min(byte + 1, 3U)
                                                                             << 4);
  };
  Value *fields = nullptr;
  if (isa<ConstantInt>(low.source) && isa<ConstantInt>(high.source)) {
    auto valueOf = [](const Field &field) {
      return cast<ConstantInt>(field.source)->getZExtValue() >> field.shift & field.mask;
    };
    fields = ir.getInt32(valueOf(low) | valueOf(high) << 16);
  } else {
    auto [first, firstBytes] = locate(low);
    auto [second, secondBytes] = locate(high);
    fields =
        ir.CreateAnd(emitter.permuteBytes(first, second, firstBytes | (secondBytes + 0x44) << 8),
                     low.mask | high.mask << 16);
  }
  APInt unit = cast<ConstantFP>(ConstantFP::get(type, 1U << fractionBits(type)))
                   ->getValue()
                   .bitcastToAPInt();
  return ir.CreateBitCast(ir.CreateOr(fields, unit.getZExtValue() * 0x10001),
                          FixedVectorType::get(type, 2));
}

} // namespace

bool convertsSmallInteger(Instruction *conversion) { return differenceOf(conversion).has_value(); }

Value *convertSmallIntegers(Emitter &emitter, Instruction *low, Instruction *high) {
  std::optional<Difference> first = differenceOf(low), second = differenceOf(high);
  if (!first || !second)
    throw CompilerBug("only small integers are converted in pairs");
  Value *minuends = plant(emitter, first->first, second->first, low->getType());
  return emitter.ir.CreateFSub(minuends,
                               plant(emitter, first->second, second->second, low->getType()));
}

} // namespace despina::gpu
