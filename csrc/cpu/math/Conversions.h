// Conversions: between float formats, on scalars or on vectors of any length.
//
// Floats of 16 and 8 bits are held as `i16` and `i8`. LLVM's own `half` and `bfloat` would call a
// compiler's support library on some processors, which an exported kernel cannot count on.
#pragma once

#include "cpu/Target.h"

#include <llvm/IR/IRBuilder.h>
#include <mlir/IR/Types.h>

namespace despina::cpu {

/// The LLVM type that holds one `element`: a float, an integer or a pointer.
llvm::Type *storageType(llvm::LLVMContext &context, mlir::Type element);

/// What `tile.convert` does, between the float types `from` and `to`. It adds no block.
llvm::Value *emitConvert(llvm::IRBuilder<> &builder, const Target &target, llvm::Value *value,
                         mlir::Type from, mlir::Type to, bool towardZero = false);

/// Converts integers to the float type `to`, rounding once. It adds no block.
llvm::Value *emitIntegerToFloat(llvm::IRBuilder<> &builder, const Target &target,
                                llvm::Value *value, bool isSigned, mlir::Type to);

} // namespace despina::cpu
