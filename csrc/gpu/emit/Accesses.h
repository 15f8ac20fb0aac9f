// What loads, stores and atomics share.
#pragma once

#include "gpu/emit/Emitter.h"
#include "gpu/emit/ptx/Memory.h"

namespace despina::gpu {

using RegisterGroup = llvm::SmallVector<unsigned, 8>;

/// The registers of `values` that each instruction of `access` covers, in memory order.
llvm::SmallVector<RegisterGroup> vectorsOf(mlir::Operation *access, mlir::Value values,
                                           unsigned maxBytes = VectorBytes);

/// An access to `address`, with as much of that as possible moved into the constant offset.
ptx::Access accessAt(llvm::Value *address, unsigned bytes, llvm::Value *enabled);

/// As `Emitter::pack` and `unpack`, but 64-bit values stay whole, so that none is read in halves.
ptx::Words toWords(Emitter &emitter, llvm::ArrayRef<llvm::Value *> values);
Registers fromWords(Emitter &emitter, const ptx::Words &words, llvm::Type *type, unsigned count);

/// Sets the op's result from what its owners have `seen` in memory, and gives that to all copies.
void shareResult(Emitter &emitter, mlir::Operation *op, Registers seen);

} // namespace despina::gpu
