// What the address analysis has proved about each load, store and atomic.
//
// The facts are recorded on the op, so they survive cloning and later rewriting.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

class GuardBuilder;

struct AccessShape {
  /// Per axis, the longest run of elements, a power of two, that one instruction may access:
  /// every aligned run of that length is consecutive in memory, starts at a multiple of its own
  /// size in bytes, and has a mask in which no true element follows a false one.
  llvm::SmallVector<int64_t, 4> vector;
  /// Per axis, the length of the pieces of such a run that each have one mask value. For an atomic
  /// or a volatile load, that is the whole run.
  llvm::SmallVector<int64_t, 4> piece;
  /// The axes from the one most likely to be adjacent in memory to the least. This steers
  /// coalescing and proves nothing.
  llvm::SmallVector<int32_t, 4> order;
};

/// Records the shape of every tile access. Where a wider vector needs a value to be non-negative,
/// and the launcher can check that, it is assumed through `guards`. Without `partialVectors`, every
/// vector is one piece.
void annotateAccesses(mlir::func::FuncOp kernel, GuardBuilder &guards, bool partialVectors = true);

/// What was recorded on `access`, a tile of the given rank; single elements in row-major order
/// if nothing was.
AccessShape accessShapeOf(mlir::Operation *access, unsigned rank);
void setAccessShape(mlir::Operation *access, const AccessShape &shape);

/// If `op` makes the mask of an annotated access: per axis, the length of the aligned runs in which
/// it has one value. Otherwise empty.
llvm::ArrayRef<int64_t> maskRunsOf(mlir::Operation *op);
void forgetMaskRuns(mlir::Operation *op);

} // namespace despina::tile
