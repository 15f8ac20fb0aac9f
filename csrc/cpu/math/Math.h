// Math: elementary functions and libdevice, on scalars or on vectors of any length.
//
// Common `f32` functions are inline vector code; docs/cpu.md states their error. The rest go lane
// by lane through the C library. Nothing here adds a block to the caller's function.
#pragma once

#include "cpu/Target.h"

#include <llvm/IR/IRBuilder.h>

namespace mlir {
class Operation;
} // namespace mlir

namespace despina::cpu {

/// Emits `op`, which is a `tile.library_call`, an `arith.remf`, or any op of the `math` dialect.
/// `operands` are all scalars or all vectors of one length, of `storageType`, as the result is.
/// Throws KernelError if libdevice has no such function.
llvm::Value *emitMath(llvm::IRBuilder<> &builder, const Target &target, mlir::Operation *op,
                      llvm::ArrayRef<llvm::Value *> operands);

} // namespace despina::cpu
