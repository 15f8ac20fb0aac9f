// The target-independent passes. Each source file opens with what its pass does and promises.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

/// Folds, merges equal values, drops dead ones, and hoists loop invariants.
void simplify(mlir::func::FuncOp kernel);

/// Replaces each loop-carried tile that only advances by a scalar with that scalar.
void scalarizeInduction(mlir::func::FuncOp kernel);

/// Rewrites `acc + dot(a, b, 0)` as `dot(a, b, acc)`.
void fuseAccumulators(mlir::func::FuncOp kernel);

/// Rewrites every `tile.read` and `tile.write` as an access through a tile of pointers.
void expandBoxes(mlir::func::FuncOp kernel);

} // namespace despina::tile
