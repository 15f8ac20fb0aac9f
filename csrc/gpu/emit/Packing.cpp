#include "gpu/emit/Packing.h"

#include "gpu/emit/Emitter.h"
#include "gpu/emit/SmallIntegers.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

using namespace llvm;

namespace despina::gpu {

static Value *withoutBitcasts(Value *value) {
  while (auto *bitcast = dyn_cast<BitCastInst>(value))
    value = bitcast->getOperand(0);
  return value;
}

static Value *reinterpret(IRBuilder<> &ir, Value *value, Type *type) {
  return value->getType() == type ? value : ir.CreateBitCast(withoutBitcasts(value), type);
}

Value *asWord(IRBuilder<> &ir, Value *value) { return reinterpret(ir, value, ir.getInt32Ty()); }

WordPart partOf(Value *value) {
  auto *extract = dyn_cast<ExtractElementInst>(withoutBitcasts(value));
  if (!extract || extract->getVectorOperandType()->getPrimitiveSizeInBits() != 32)
    return {};
  return {withoutBitcasts(extract->getVectorOperand()),
          static_cast<unsigned>(cast<ConstantInt>(extract->getIndexOperand())->getZExtValue())};
}

/// Points the builder just after two instructions of one block. `comesBefore` would renumber the
/// whole block after each insertion, whereas these two are close together.
static void moveAfterBoth(IRBuilder<> &ir, Instruction *a, Instruction *b) {
  Instruction *fromA = a;
  Instruction *fromB = b;
  while (fromA && fromB && fromA != b && fromB != a) {
    fromA = fromA->getNextNode();
    fromB = fromB->getNextNode();
  }
  Instruction *last = fromA == b || !fromB ? b : a;
  ir.SetInsertPoint(last->getParent(), std::next(last->getIterator()));
  ir.SetCurrentDebugLocation(last->getDebugLoc());
}

static Intrinsic::ID intrinsicOf(Value *value) {
  auto *call = dyn_cast<IntrinsicInst>(value);
  return call ? call->getIntrinsicID() : Intrinsic::not_intrinsic;
}

/// Whether one packed instruction can do the work of both.
static bool canPair(Instruction *low, Instruction *high) {
  if (low->getParent() != high->getParent() || low->getOpcode() != high->getOpcode() ||
      low->getType() != high->getType())
    return false;
  switch (low->getOpcode()) {
  case Instruction::FAdd:
  case Instruction::FSub:
  case Instruction::FMul:
  case Instruction::FNeg:
    return true;
  case Instruction::FPTrunc:
    return low->getOperand(0)->getType()->isFloatTy() &&
           high->getOperand(0)->getType()->isFloatTy();
  case Instruction::SIToFP:
  case Instruction::UIToFP:
    return convertsSmallInteger(low) && convertsSmallInteger(high);
  case Instruction::Select:
    return low->getOperand(0) == high->getOperand(0);
  default:
    return intrinsicOf(low) == intrinsicOf(high) &&
           is_contained({Intrinsic::fma, Intrinsic::fabs, Intrinsic::minnum, Intrinsic::maxnum,
                         Intrinsic::minimum, Intrinsic::maximum},
                        intrinsicOf(low));
  }
}

Value *Emitter::pairOperation(Instruction *low, Instruction *high) {
  IRBuilder<>::InsertPointGuard guard(ir);
  moveAfterBoth(ir, low, high);
  if (isa<SIToFPInst, UIToFPInst>(low))
    return convertSmallIntegers(*this, low, high);
  if (isa<FPTruncInst>(low))
    return ir.CreateIntrinsic(low->getType()->isHalfTy() ? Intrinsic::nvvm_ff2f16x2_rn
                                                         : Intrinsic::nvvm_ff2bf16x2_rn,
                              {high->getOperand(0), low->getOperand(0)});

  auto operand = [&](unsigned index) {
    return pair(low->getOperand(index), high->getOperand(index));
  };
  if (isa<SelectInst>(low)) {
    Value *ifTrue = operand(1);
    return ir.CreateSelect(low->getOperand(0), ifTrue, operand(2));
  }
  auto *call = dyn_cast<CallInst>(low);
  auto operands = map_to_vector(seq(call ? call->arg_size() : low->getNumOperands()), operand);
  if (call)
    return ir.CreateIntrinsic(call->getIntrinsicID(), operands.front()->getType(), operands);
  Value *packed = ir.CreateNAryOp(low->getOpcode(), operands);
  if (auto *instruction = dyn_cast<Instruction>(packed))
    instruction->setFastMathFlags(low->getFastMathFlags() & high->getFastMathFlags());
  return packed;
}

/// Two 16-bit values as one vector.
Value *Emitter::pair(Value *low, Value *high) {
  auto *type = FixedVectorType::get(low->getType(), 2);
  WordPart first = partOf(low);
  WordPart second = partOf(high);
  if (first.vector && first.vector == second.vector && first.index == 0 && second.index == 1)
    return reinterpret(ir, first.vector, type);

  auto *lowSource = dyn_cast<Instruction>(withoutBitcasts(low));
  auto *highSource = dyn_cast<Instruction>(withoutBitcasts(high));
  if (!lowSource || !highSource || !canPair(lowSource, highSource))
    return ir.CreateInsertElement(ir.CreateInsertElement(type, low, uint64_t{0}), high, 1);
  Value *packed = pairs.lookup({lowSource, highSource});
  if (!packed) {
    packed = pairOperation(lowSource, highSource);
    pairs[{lowSource, highSource}] = packed;
  }
  return reinterpret(ir, packed, type);
}

namespace {

/// Two bytes of one word, as a `prmt` selector.
struct BytePair {
  Value *word;
  uint32_t selector;
};

} // namespace

/// The instruction that made an 8-bit float, with the other half of its pair left unused.
static IntrinsicInst *float8Conversion(Value *byte) {
  auto *truncation = dyn_cast<TruncInst>(byte);
  if (!truncation ||
      !is_contained({Intrinsic::nvvm_ff_to_e4m3x2_rn, Intrinsic::nvvm_ff_to_e5m2x2_rn},
                    intrinsicOf(truncation->getOperand(0))))
    return nullptr;
  return cast<IntrinsicInst>(truncation->getOperand(0));
}

static BytePair pairBytes(Emitter &emitter, Value *low, Value *high) {
  IRBuilder<> &ir = emitter.ir;
  IntrinsicInst *first = float8Conversion(low);
  IntrinsicInst *second = float8Conversion(high);
  if (first && second && first->getIntrinsicID() == second->getIntrinsicID() &&
      first->getParent() == second->getParent()) {
    IRBuilder<>::InsertPointGuard guard(ir);
    moveAfterBoth(ir, first, second);
    Value *both = ir.CreateIntrinsic(first->getIntrinsicID(),
                                     {second->getArgOperand(1), first->getArgOperand(1)});
    return {ir.CreateZExt(both, ir.getInt32Ty()), 0x10};
  }
  auto locate = [&](Value *byte) -> BytePair {
    if (WordPart part = partOf(byte); part.vector)
      return {asWord(ir, part.vector), part.index};
    auto *truncation = dyn_cast<TruncInst>(byte);
    return {ir.CreateZExtOrTrunc(truncation ? truncation->getOperand(0) : byte, ir.getInt32Ty()),
            0};
  };
  BytePair a = locate(low);
  BytePair b = locate(high);
  if (a.word == b.word)
    return {a.word, a.selector | b.selector << 4};
  return {emitter.permuteBytes(a.word, b.word, a.selector | (4 + b.selector) << 4), 0x10};
}

static Value *packBytes(Emitter &emitter, ArrayRef<Value *> values) {
  IRBuilder<> &ir = emitter.ir;
  Registers bytes;
  for (Value *value : values)
    bytes.push_back(ir.CreateZExt(value, ir.getInt8Ty()));
  if (all_of(bytes, IsaPred<ConstantInt>)) {
    uint32_t word = 0;
    for (auto [index, byte] : enumerate(bytes))
      word |= cast<ConstantInt>(byte)->getZExtValue() << 8 * index;
    return ir.getInt32(word);
  }
  if (bytes.size() == 1)
    return ir.CreateZExt(bytes.front(), ir.getInt32Ty());

  BytePair low = pairBytes(emitter, bytes[0], bytes[1]);
  BytePair high =
      bytes.size() > 2 ? pairBytes(emitter, bytes[2], bytes.back()) : BytePair{low.word, 0x32};
  if (low.word == high.word && low.selector == 0x10 && high.selector == 0x32)
    return low.word;
  return emitter.permuteBytes(low.word, high.word, low.selector | (0x44 + high.selector) << 8);
}

/// The bits that a value takes in a word.
static unsigned packedBits(Type *type) {
  return type->isPointerTy() ? 64 : std::max<unsigned>(8, type->getPrimitiveSizeInBits());
}

Registers Emitter::pack(ArrayRef<Value *> values) {
  Registers words;
  while (!values.empty()) {
    unsigned bits = packedBits(values.front()->getType());
    ArrayRef<Value *> part = values.take_front(std::max(32 / bits, 1U));
    values = values.drop_front(part.size());
    if (bits == 8) {
      words.push_back(packBytes(*this, part));
    } else if (bits == 16 && part.size() == 1) {
      words.push_back(ir.CreateZExt(ir.CreateBitCast(part[0], ir.getInt16Ty()), ir.getInt32Ty()));
    } else if (bits < 64) {
      words.push_back(asWord(ir, bits == 16 ? pair(part[0], part[1]) : part[0]));
    } else {
      Value *halves = reinterpret(ir, ir.CreateBitOrPointerCast(part[0], ir.getInt64Ty()),
                                  FixedVectorType::get(ir.getInt32Ty(), 2));
      words.push_back(ir.CreateExtractElement(halves, uint64_t{0}));
      words.push_back(ir.CreateExtractElement(halves, 1));
    }
  }
  return words;
}

Registers Emitter::unpack(ArrayRef<Value *> words, Type *type, unsigned count) {
  unsigned bits = packedBits(type);
  Registers values;
  while (values.size() < count) {
    Value *word = words.consume_front();
    if (bits == 32) {
      values.push_back(reinterpret(ir, word, type));
    } else if (bits == 64) {
      Value *low =
          ir.CreateInsertElement(FixedVectorType::get(word->getType(), 2), word, uint64_t{0});
      Value *whole = ir.CreateInsertElement(low, words.consume_front(), 1);
      values.push_back(ir.CreateBitOrPointerCast(ir.CreateBitCast(whole, ir.getInt64Ty()), type));
    } else {
      bool isBoolean = type->isIntegerTy(1);
      Value *vector =
          reinterpret(ir, word, FixedVectorType::get(isBoolean ? ir.getInt8Ty() : type, 32 / bits));
      for (unsigned index = 0; index < 32 / bits && values.size() < count; ++index) {
        Value *value = ir.CreateExtractElement(vector, index);
        values.push_back(isBoolean ? ir.CreateIsNotNull(value) : value);
      }
    }
  }
  return values;
}

} // namespace despina::gpu
