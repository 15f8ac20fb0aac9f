// What the instrumenting rewrites share.
#pragma once

#include "tile/ir/Tile.h"

#include <mlir/IR/ImplicitLocOpBuilder.h>

namespace despina::tile {

/// Appends a parameter.
mlir::Value addParameter(mlir::func::FuncOp kernel, mlir::Type type);
/// Appends a parameter that points to 64-bit words.
mlir::Value addWords(mlir::func::FuncOp kernel);

/// `scalar` in every element of a value that is shaped as `model` is.
mlir::Value spreadLike(mlir::ImplicitLocOpBuilder &builder, mlir::Value model, mlir::Value scalar);

/// Combines `values` into `words[index]` where `mask`, which may be null, is true.
void record(mlir::ImplicitLocOpBuilder &builder, mlir::Value words, size_t index, AtomicKind kind,
            mlir::Value values, mlir::Value mask);

/// The loads, stores and atomics through pointers. The first operand of each is its pointers.
llvm::SmallVector<mlir::Operation *> accessesOf(mlir::func::FuncOp kernel);

} // namespace despina::tile
