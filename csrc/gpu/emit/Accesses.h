// What loads, stores and atomics share.
#pragma once

#include "gpu/emit/Emitter.h"
#include "gpu/emit/ptx/Memory.h"

namespace despina::gpu {

using RegisterGroup = llvm::SmallVector<unsigned, 8>;

struct AccessVectors {
  /// The registers that each instruction covers, in memory order. Those that are padding in every
  /// thread are left out.
  llvm::SmallVector<RegisterGroup> groups;
  /// How many registers of a group share a mask value. No enabled piece follows a disabled one.
  unsigned piece = 1;
};

AccessVectors vectorsOf(mlir::Operation *access, mlir::Value values,
                        unsigned maxBytes = VectorBytes);

/// An access to `address`, with as much of that as possible moved into the constant offset.
ptx::Access accessAt(llvm::Value *address, unsigned bytes, llvm::Value *enabled);

/// As `Emitter::pack` and `unpack`, but 64-bit values stay whole, so that none is read in halves.
ptx::Words toWords(Emitter &emitter, llvm::ArrayRef<llvm::Value *> values);
Registers fromWords(Emitter &emitter, const ptx::Words &words, llvm::Type *type, unsigned count);

/// Sets the op's result from what its owners have `seen` in memory, and gives that to all copies.
void shareResult(Emitter &emitter, mlir::Operation *op, Registers seen);

void emitPrefetch(Emitter &emitter, PrefetchOp op);

} // namespace despina::gpu
