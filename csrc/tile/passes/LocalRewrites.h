// The rules by which `simplify` replaces one op.
#pragma once

#include "tile/passes/Rewriting.h"

namespace despina::tile {

/// The values that replace an op's results. The op is then erased.
using Replacement = std::optional<llvm::SmallVector<mlir::Value>>;

/// Rewrites an op that has no region. It builds any new ops before it, and may change it in place.
Replacement rewriteOp(mlir::Operation *op, mlir::ImplicitLocOpBuilder &builder);

/// Replaces a loop or a conditional whose path is known with the ops on that path.
Replacement inlineKnownPath(mlir::Operation *op);

/// Replaces the uses of what a loop or a conditional merely passes on. Returns whether it did.
bool forwardUnchanged(mlir::Operation *op);

} // namespace despina::tile
