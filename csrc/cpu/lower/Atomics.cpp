#include "cpu/lower/Atomics.h"

#include "cpu/lower/Arithmetic.h"
#include "tile/analysis/Values.h"

#include <llvm/Analysis/VectorUtils.h>

using namespace mlir;

namespace despina::cpu::lower {

/// An estimate of how many bytes can be swapped, 16 at a time, for the cost of a lock.
static constexpr int64_t MinLockedRowBytes = 256;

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

bool gainsFromPageLocks(func::FuncOp kernel, const Recomputation &recomputation) {
  unsigned atomics = 0, suited = 0;
  kernel.walk([&](Operation *op) {
    atomics += isAtomic(op);
    // Devices know nothing of the locks.
    if (!computesOnFloats(op) || cast<tile::AtomicOp>(op).getScope() == tile::Scope::System)
      return;
    Value pointers = Access(op).pointers;
    ArrayRef<int64_t> shape = shapeOf(pointers);
    auto isLongRow = [&](auto counter) {
      return counter.value() * tile::pointeeBytes(pointers) >= MinLockedRowBytes &&
             recomputation.likelyStride({pointers, spanning(shape)}, counter.index()) == 1;
    };
    suited += llvm::any_of(llvm::enumerate(countersFor(shape)), isLongRow);
  });
  return atomics != 0 && suited == atomics;
}

// Plain updates under a lock carry no ordering of their own, so one fence on each side of the nest
// gives all of them release and acquire order.
Atomics::Atomics(Emitter &emitter)
    : emitter(emitter), builder(emitter.builder), lockedPage(builder, builder.getInt64(NoPage)),
      isAlone(builder, builder.getFalse()) {
  if (emitter.plan.locksPages)
    builder.CreateFence(llvm::AtomicOrdering::Release);
  else
    emitter.program.noteUnlockedAtomic();
}

void Atomics::finish() {
  if (!emitter.plan.locksPages)
    return;
  builder.CreateFence(llvm::AtomicOrdering::Acquire);
  emitter.program.emitLock(builder.getInt64(NoPage));
}

/// Gives whether the page is this thread's alone.
llvm::Value *Atomics::lockPageOf(llvm::Value *address) {
  if (!emitter.plan.locksPages)
    return builder.getFalse();
  llvm::Value *page =
      builder.CreateLShr(builder.CreatePtrToInt(address, builder.getInt64Ty()), PageBits);
  emitIf(builder, builder.CreateICmpNE(page, lockedPage.get()), [&] {
    isAlone.set(emitter.program.emitLock(page));
    lockedPage.set(page);
  });
  return isAlone.get();
}

llvm::Value *Atomics::fitsInBlock(llvm::Value *address, uint64_t bytes, uint64_t blockBytes) {
  llvm::Value *start =
      builder.CreateAnd(builder.CreatePtrToInt(address, builder.getInt64Ty()), blockBytes - 1);
  return builder.CreateICmpULE(start, builder.getInt64(blockBytes - bytes));
}

llvm::Value *Atomics::combine(tile::AtomicOp op, llvm::Value *old, llvm::Value *operand) {
  if (op.getKind() != tile::AtomicKind::Add) {
    auto rank = [&](llvm::Value *floats) {
      const unsigned width = floats->getType()->getScalarSizeInBits();
      llvm::Value *bits = builder.CreateBitCast(floats, typeLike(floats, builder.getIntNTy(width)));
      return builder.CreateXor(bits, builder.CreateLShr(builder.CreateAShr(bits, width - 1), 1));
    };
    const auto beats =
        op.getKind() == tile::AtomicKind::Max ? llvm::CmpInst::ICMP_SGT : llvm::CmpInst::ICMP_SLT;
    return builder.CreateSelect(builder.CreateICmp(beats, rank(operand), rank(old)), operand, old);
  }
  // What is added has been rounded, as if it had come from memory.
  if (operand->getType()->isFPOrFPVectorTy())
    operand = builder.CreateArithmeticFence(operand, operand->getType());
  return emitFloatOperation(emitter, FloatOperation::Add, getElementTypeOrSelf(op.getType()), old,
                            operand);
}

/// Swaps in the updated bits, of one float or of a short vector, until nobody got there first.
llvm::Value *Atomics::swapFloats(tile::AtomicOp op, llvm::Value *address, llvm::Value *operand) {
  llvm::Type *type = operand->getType(), *word = builder.getIntNTy(type->getPrimitiveSizeInBits());
  llvm::BasicBlock *attempt = newBlock(builder, "attempt"), *done = newBlock(builder, "updated");
  builder.CreateBr(attempt);
  builder.SetInsertPoint(attempt);
  // This is only a guess, which may be torn.
  llvm::Value *old = builder.CreateAlignedLoad(type, address, llvm::Align(1), /*isVolatile=*/true);
  llvm::Value *updated = builder.CreateBitCast(combine(op, old, operand), word);
  llvm::Value *outcome = compareExchange(builder, address, builder.CreateBitCast(old, word),
                                         updated, op.getOrdering());
  builder.CreateCondBr(builder.CreateExtractValue(outcome, 1), done, attempt);
  builder.SetInsertPoint(done);
  return old;
}

llvm::Value *Atomics::updateOne(Operation *op, llvm::Value *address, const Values &operands) {
  lockPageOf(address);
  if (computesOnFloats(op))
    return swapFloats(cast<tile::AtomicOp>(op), address, operands[0]);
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

llvm::Value *Atomics::updateLanes(Operation *op, llvm::Value *addresses, const Values &operands,
                                  llvm::Value *mask) {
  Variable olds(builder, llvm::Constant::getNullValue(operands[0]->getType()));
  llvm::Value *flags = builder.CreateZExt(mask, typeLike(mask, builder.getInt8Ty()));
  emitLoop(builder, builder.getInt64(laneCount(addresses)), 1, [&](llvm::Value *lane) {
    auto pick = [&](llvm::Value *vector) { return builder.CreateExtractElement(vector, lane); };
    llvm::Value *isOn = isAllTrue(mask) ? builder.getTrue() : builder.CreateIsNotNull(pick(flags));
    emitIf(builder, isOn, [&] {
      llvm::Value *address = pick(addresses);
      llvm::Value *old = updateOne(op, address, llvm::map_to_vector<4>(operands, pick));
      if (!op->use_empty())
        olds.set(builder.CreateInsertElement(olds.get(), old, lane));
    });
  });
  return olds.get();
}

llvm::Value *Atomics::updateAdjacent(Operation *op, llvm::Value *first, const Values &operands) {
  llvm::Type *type = operands[0]->getType();
  unsigned count = laneCount(operands[0]), bytes = tile::elementBytes(op->getResult(0).getType());
  auto oneByOne = [&] {
    llvm::Value *addresses =
        builder.CreateGEP(type->getScalarType(), first, laneNumbers(builder.getInt64Ty(), count));
    return updateLanes(op, addresses, operands, spread(builder, builder.getTrue(), count));
  };
  // Floats need a swap anyway, and the widest one costs little more than the narrowest.
  unsigned group = std::min(count, emitter.options.target.swapBytes / bytes);
  if (!computesOnFloats(op))
    return oneByOne();

  auto atomic = cast<tile::AtomicOp>(op);
  auto inGroups = [&] {
    Values olds;
    for (unsigned start = 0; start < count; start += group) {
      llvm::Value *part =
          shuffle(builder, operands[0], nullptr, group, [&](int lane) { return start + lane; });
      llvm::Value *address = builder.CreateConstGEP1_64(part->getType(), first, start / group);
      olds.push_back(swapFloats(atomic, address, part));
    }
    return olds.size() == 1 ? olds[0] : llvm::concatenateVectors(builder, olds);
  };
  auto plainly = [&] {
    llvm::Value *old = builder.CreateAlignedLoad(type, first, llvm::Align(1));
    builder.CreateAlignedStore(combine(atomic, old, operands[0]), first, llvm::Align(1));
    return old;
  };

  if (emitter.plan.locksPages)
    emitter.remark(op, fastpath::PageLocks, "locked-rows",
                   "updates whole rows under the lock of their page");
  llvm::Value *inOnePage = emitter.plan.locksPages
                               ? fitsInBlock(first, count * bytes, uint64_t{1} << PageBits)
                               : builder.getTrue();
  auto swapping = [&] {
    llvm::Value *isAligned = fitsInBlock(first, group * bytes, group * bytes);
    return emitBranch(builder, builder.CreateAnd(isAligned, inOnePage), inGroups, oneByOne);
  };
  return emitBranch(builder, builder.CreateAnd(lockPageOf(first), inOnePage), plainly, swapping);
}

} // namespace despina::cpu::lower
