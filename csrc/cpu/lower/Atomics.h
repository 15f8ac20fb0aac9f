// Atomics: `tile.atomic` and `tile.compare_exchange`, as the processor's own atomic instructions.
//
// `operands` are the op's `value`, after its `expected` if it has one. Each function gives the old
// contents of memory.
#pragma once

#include "cpu/lower/Emitter.h"

namespace despina::cpu::lower {

llvm::Value *emitAtomic(Emitter &emitter, mlir::Operation *op, llvm::Value *address,
                        llvm::ArrayRef<llvm::Value *> operands);

/// Takes the lanes of `mask` in order. The others give zero.
llvm::Value *emitAtomics(Emitter &emitter, mlir::Operation *op, llvm::Value *addresses,
                         llvm::ArrayRef<llvm::Value *> operands, llvm::Value *mask);

/// For `addresses` that follow each other from `first`, and are all on.
llvm::Value *emitAdjacentAtomics(Emitter &emitter, mlir::Operation *op, llvm::Value *first,
                                 llvm::Value *addresses, llvm::ArrayRef<llvm::Value *> operands);

} // namespace despina::cpu::lower
