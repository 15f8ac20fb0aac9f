// Arithmetic: element-wise ops, on scalars or on vectors of any length.
#pragma once

#include "cpu/lower/Emitter.h"

namespace despina::cpu::lower {

/// Emits a constant or an element-wise op. If any operand is a vector, the result is one too.
/// It never faults and adds no block, so it may run on lanes that hold anything.
llvm::Value *emitArithmetic(Emitter &emitter, mlir::Operation *op,
                            llvm::ArrayRef<llvm::Value *> operands);

llvm::CmpInst::Predicate predicateOf(mlir::arith::CmpIOp op);

enum class FloatOperation : uint8_t { Add, Subtract, Multiply, Divide, Min, Max };

/// `a` and `b` hold floats of `type`. `Min` and `Max` ignore a NaN, and put -0 below +0.
llvm::Value *emitFloatOperation(Emitter &emitter, FloatOperation operation, mlir::Type type,
                                llvm::Value *a, llvm::Value *b);

} // namespace despina::cpu::lower
