// Tools that several passes share.
#pragma once

#include "tile/ir/Tile.h"

#include <mlir/IR/ImplicitLocOpBuilder.h>

namespace despina::tile {

/// Makes an op like `op`, just before it, with other operands and results. It takes `op`'s regions.
mlir::Operation *rebuild(mlir::Operation *op, mlir::ValueRange operands, mlir::TypeRange results);

/// Replaces the op's results, and erases it.
void replace(mlir::Operation *op, mlir::ValueRange values);

/// Whether `tile` is a splat, or a constant.
bool isUniform(mlir::Value tile);
/// The scalar that a uniform tile repeats.
mlir::Value scalarOf(mlir::Value tile, mlir::ImplicitLocOpBuilder &builder);

/// Erases every op whose results and effects are unobserved, and every value that a loop or a
/// conditional carries for nothing.
void removeDeadCode(mlir::func::FuncOp kernel);

} // namespace despina::tile
