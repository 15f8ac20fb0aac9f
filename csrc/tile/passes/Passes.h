// The target-independent passes. Each source file opens with what its pass does and promises.
#pragma once

#include "support/Remark.h"
#include "tile/ir/Tile.h"

namespace despina::tile {

class GuardBuilder;

/// Makes the later uses of a value see a hint whose result the kernel discards.
void attachHints(mlir::func::FuncOp kernel);

/// Folds, merges equal values, drops dead ones, and hoists loop invariants.
void simplify(mlir::func::FuncOp kernel);

/// Replaces each loop-carried tile that only advances by a scalar with that scalar.
void scalarizeInduction(mlir::func::FuncOp kernel);

/// Replaces a load of which only slices are used with loads of those.
void narrowLoads(mlir::func::FuncOp kernel);

/// Rewrites `acc + dot(a, b, 0)` as `dot(a, b, acc)`.
void fuseAccumulators(mlir::func::FuncOp kernel);
/// The same, for a target that sums 8-bit floats as precisely as any others.
void fuseFloat8AccumulatorsToo(mlir::func::FuncOp kernel);

/// Rewrites loads and stores as `tile.read` and `tile.write`, where `wanted` says so, the two are
/// provably the same, and `planTensorMap` accepts the result. `declined` hears why others stay.
void raiseAccesses(
    mlir::func::FuncOp kernel, GuardBuilder &guards, bool allowsWindows,
    llvm::function_ref<bool(mlir::Operation *)> wanted,
    llvm::function_ref<void(mlir::Operation *, const Reason &why)> declined = nullptr);

/// Rewrites every `tile.read` and `tile.write` as an access through a tile of pointers.
void expandBoxes(mlir::func::FuncOp kernel);

/// Marks the 32-bit sums behind addresses `nsw`, where the launcher can check that they are.
void markExactOffsets(mlir::func::FuncOp kernel, GuardBuilder &guards);

} // namespace despina::tile
