#include "cpu/lower/Atomics.h"

#include "cpu/lower/Arithmetic.h"
#include "cpu/lower/Building.h"

#include <llvm/Analysis/VectorUtils.h>

using namespace mlir;

namespace despina::cpu::lower {

static llvm::AtomicOrdering orderingOf(tile::Ordering ordering) {
  using enum llvm::AtomicOrdering;
  return std::array{Monotonic, Acquire, Release, AcquireRelease}[static_cast<size_t>(ordering)];
}

static llvm::AtomicRMWInst::BinOp instructionFor(tile::AtomicKind kind) {
  using enum llvm::AtomicRMWInst::BinOp;
  return std::array{Add, And, Or, Xor, Max, Min, UMax, UMin, Xchg}[static_cast<size_t>(kind)];
}

static llvm::Value *compareExchange(llvm::IRBuilder<> &builder, llvm::Value *address,
                                    llvm::Value *expected, llvm::Value *desired,
                                    tile::Ordering ordering) {
  llvm::AtomicOrdering onSuccess = orderingOf(ordering);
  return builder.CreateAtomicCmpXchg(
      address, expected, desired, llvm::MaybeAlign(), onSuccess,
      llvm::AtomicCmpXchgInst::getStrongestFailureOrdering(onSuccess));
}

static bool computesOnFloats(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic && isa<FloatType>(getElementTypeOrSelf(atomic.getType())) &&
         atomic.getKind() != tile::AtomicKind::Exchange;
}

/// Swaps in the updated bits, of one float or of a short vector, until nobody got there first.
static llvm::Value *updateFloats(Emitter &emitter, tile::AtomicOp op, llvm::Value *address,
                                 llvm::Value *operand) {
  llvm::IRBuilder<> &builder = emitter.builder;
  llvm::Type *type = operand->getType(), *word = builder.getIntNTy(type->getPrimitiveSizeInBits());
  FloatOperation operation = op.getKind() == tile::AtomicKind::Add   ? FloatOperation::Add
                             : op.getKind() == tile::AtomicKind::Max ? FloatOperation::Max
                                                                     : FloatOperation::Min;
  llvm::BasicBlock *attempt = newBlock(builder, "attempt"), *done = newBlock(builder, "updated");
  builder.CreateBr(attempt);
  builder.SetInsertPoint(attempt);
  // This is only a guess, which may be torn.
  llvm::Value *old = builder.CreateAlignedLoad(type, address, llvm::Align(1), /*isVolatile=*/true);
  llvm::Value *updated =
      emitFloatOperation(emitter, operation, getElementTypeOrSelf(op.getType()), old, operand);
  llvm::Value *expected = builder.CreateBitCast(old, word);
  llvm::Value *outcome = compareExchange(builder, address, expected,
                                         builder.CreateBitCast(updated, word), op.getOrdering());
  builder.CreateCondBr(builder.CreateExtractValue(outcome, 1), done, attempt);
  builder.SetInsertPoint(done);
  return old;
}

llvm::Value *emitAtomic(Emitter &emitter, Operation *op, llvm::Value *address,
                        ArrayRef<llvm::Value *> operands) {
  llvm::IRBuilder<> &builder = emitter.builder;
  if (computesOnFloats(op))
    return updateFloats(emitter, cast<tile::AtomicOp>(op), address, operands[0]);
  llvm::Type *word = builder.getIntNTy(tile::elementBits(op->getResult(0).getType()));
  auto words = llvm::map_to_vector(operands, [&](llvm::Value *operand) {
    return builder.CreateBitOrPointerCast(operand, word);
  });
  llvm::Value *old = nullptr;
  if (auto atomic = dyn_cast<tile::AtomicOp>(op)) {
    old = builder.CreateAtomicRMW(instructionFor(atomic.getKind()), address, words[0],
                                  llvm::MaybeAlign(), orderingOf(atomic.getOrdering()));
  } else {
    tile::Ordering ordering = cast<tile::CompareExchangeOp>(op).getOrdering();
    old = builder.CreateExtractValue(
        compareExchange(builder, address, words[0], words[1], ordering), 0);
  }
  return builder.CreateBitOrPointerCast(old, operands[0]->getType());
}

llvm::Value *emitAtomics(Emitter &emitter, Operation *op, llvm::Value *addresses,
                         ArrayRef<llvm::Value *> operands, llvm::Value *mask) {
  llvm::IRBuilder<> &builder = emitter.builder;
  unsigned count = laneCount(addresses);
  Variable olds(builder, llvm::Constant::getNullValue(operands[0]->getType()));
  llvm::Value *flags = builder.CreateZExt(mask, typeLike(mask, builder.getInt8Ty()));
  emitLoop(builder, builder.getInt64(count), 1, [&](llvm::Value *lane) {
    auto pick = [&](llvm::Value *vector) { return builder.CreateExtractElement(vector, lane); };
    emitIf(
        builder, isAllTrue(mask) ? builder.getTrue() : builder.CreateIsNotNull(pick(flags)), [&] {
          llvm::Value *address = pick(addresses);
          llvm::Value *old = emitAtomic(emitter, op, address, llvm::map_to_vector(operands, pick));
          if (!op->use_empty())
            olds.set(builder.CreateInsertElement(olds.get(), old, lane));
        });
  });
  return olds.get();
}

llvm::Value *emitAdjacentAtomics(Emitter &emitter, Operation *op, llvm::Value *first,
                                 llvm::Value *addresses, ArrayRef<llvm::Value *> operands) {
  llvm::IRBuilder<> &builder = emitter.builder;
  unsigned count = laneCount(addresses);
  auto oneByOne = [&] {
    return emitAtomics(emitter, op, addresses, operands, spread(builder, builder.getTrue(), count));
  };
  // Floats need a swap anyway, and the widest one costs little more than the narrowest.
  unsigned swappedBytes = emitter.options.target.has("cx16") ? 16 : 8;
  unsigned group = swappedBytes / tile::elementBytes(op->getResult(0).getType());
  if (!computesOnFloats(op) || group < 2 || count < group)
    return oneByOne();

  auto inGroups = [&] {
    Values olds;
    for (unsigned start = 0; start < count; start += group) {
      llvm::Value *part =
          shuffle(builder, operands[0], nullptr, group, [&](int lane) { return start + lane; });
      llvm::Value *address = builder.CreateConstGEP1_64(part->getType(), first, start / group);
      olds.push_back(updateFloats(emitter, cast<tile::AtomicOp>(op), address, part));
    }
    return olds.size() == 1 ? olds[0] : llvm::concatenateVectors(builder, olds);
  };
  llvm::Value *misalignment =
      builder.CreateAnd(builder.CreatePtrToInt(first, builder.getInt64Ty()), swappedBytes - 1);
  return emitBranch(builder, builder.CreateIsNull(misalignment), inGroups, oneByOne);
}

} // namespace despina::cpu::lower
