// What the emitters of element-wise ops share.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

using Operands = llvm::ArrayRef<llvm::Value *>;

/// Applies `compute` to the op's operands, register by register. Registers with equal operands,
/// as after a broadcast, share one result.
Registers mapRegisters(Emitter &emitter, mlir::Operation *op,
                       llvm::function_ref<llvm::Value *(Operands)> compute);

/// Each gives the op's result, or no registers if the op is not of its kind.
Registers emitIntegerMath(Emitter &emitter, mlir::Operation *op);
Registers emitFloatMath(Emitter &emitter, mlir::Operation *op);
Registers emitConversion(Emitter &emitter, mlir::Operation *op);

/// Converts between LLVM's float types, rounding to nearest.
llvm::Value *convertFloat(Emitter &emitter, llvm::Value *value, llvm::Type *type);
/// Widens an element of any float `type`, 8-bit ones too.
llvm::Value *toDouble(Emitter &emitter, llvm::Value *value, mlir::Type type);

} // namespace despina::gpu
