// Atomics: `tile.atomic` and `tile.compare_exchange`.
//
// Integers use the processor's atomic instructions, and floats a loop round a swap. Long rows of
// floats are updated by plain vectors while the worker grants their page to this thread alone.
#pragma once

#include "cpu/lower/Building.h"
#include "cpu/lower/Emitter.h"

namespace despina::cpu::lower {

/// Whether the kernel has atomics, and all of them are on long rows of floats.
bool gainsFromPageLocks(mlir::func::FuncOp kernel, const Recomputation &recomputation);

/// `operands` are an op's `value`, after its `expected` if it has one. Each update gives the old
/// contents of memory.
class Atomics {
public:
  /// Belongs before the updates, and outside their loops.
  explicit Atomics(Emitter &emitter);

  llvm::Value *updateOne(mlir::Operation *op, llvm::Value *address, const Values &operands);
  /// Takes the lanes of `mask` in order. The others give zero.
  llvm::Value *updateLanes(mlir::Operation *op, llvm::Value *addresses, const Values &operands,
                           llvm::Value *mask);
  /// For lanes that follow each other from `first`, and are all on.
  llvm::Value *updateAdjacent(mlir::Operation *op, llvm::Value *first, const Values &operands);

  /// Belongs after them.
  void finish();

private:
  llvm::Value *swapFloats(tile::AtomicOp op, llvm::Value *address, llvm::Value *operand);
  llvm::Value *combine(tile::AtomicOp op, llvm::Value *old, llvm::Value *operand);
  llvm::Value *lockPageOf(llvm::Value *address);
  /// Whether `bytes` from `address` lie in one aligned block of `blockBytes`.
  llvm::Value *fitsInBlock(llvm::Value *address, uint64_t bytes, uint64_t blockBytes);

  Emitter &emitter;
  llvm::IRBuilder<> &builder;
  Variable lockedPage;
  Variable isAlone;
};

/// Whether `op` is one of the two.
inline bool isAtomic(mlir::Operation *op) {
  return mlir::isa<tile::AtomicOp, tile::CompareExchangeOp>(op);
}

} // namespace despina::cpu::lower
