// ScratchArrays: the shared memory through which an op's threads exchange values.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

/// One value for each result of an op.
using Tuple = llvm::SmallVector<llvm::Value *, 2>;
using Tuples = llvm::SmallVector<Tuple, 4>;

/// Where a thread's tuples lie: tuple `i` is in slot `registers(i) | threads(thread)`.
struct Slots {
  LinearMap registers;
  LinearMap threads;

  static Slots of(const Layout &layout) { return {layout.registers(), layout.threads()}; }
};

class ScratchArrays {
public:
  ScratchArrays(Emitter &emitter, mlir::Operation *op);

  /// Both move neighbouring slots with one instruction. A load that is not enabled gives zeros.
  void store(const Tuples &tuples, const Slots &slots, llvm::Value *enabled);
  Tuples load(const Slots &slots, llvm::Value *enabled = nullptr);

  /// The shared address of a slot of one array.
  llvm::Value *addressOf(llvm::Value *slot, unsigned array = 0);

private:
  struct Array {
    llvm::Type *type;
    unsigned elementBytes;
    uint32_t offset;
  };

  Emitter &emitter;
  llvm::Value *base;
  llvm::SmallVector<Array, 2> arrays;
};

/// A tuple for each register of `values`, and the reverse.
Tuples getTuples(const Emitter &emitter, mlir::ValueRange values);
void setTuples(Emitter &emitter, mlir::ValueRange values, const Tuples &tuples);

} // namespace despina::gpu
