// Layouts: choose the counter that each nest vectorises, and with it each held tile's layout.
//
// A nest follows its accesses, or else the tiles that it reads, and writes its results with its
// lanes adjacent. Every other step writes rows. A tile that a nest would read across the grain is
// transposed for it first, in blocks.
#pragma once

#include "cpu/lower/Schedule.h"

namespace despina::cpu::lower {

class Layouts {
public:
  /// Gives every nest a `laneCounter`. `lanes` is the number in a vector.
  Layouts(mlir::func::FuncOp kernel, Schedule &schedule, int64_t lanes);

  /// In elements. Along an axis of extent 1 it is zero.
  Extents stridesOf(mlir::Value tile) const;
  bool isRowMajor(mlir::Value tile) const { return !innerAxes.contains(tile); }

  /// The tiles to transpose before `nest`, with the strides that it wants.
  llvm::SmallVector<std::pair<mlir::Value, Extents>> transposedFor(const Step &nest) const;

private:
  void visit(mlir::Block &block, Schedule &schedule);
  void visitNest(Step &nest);
  unsigned chooseLaneCounter(const Step &nest) const;

  int64_t lanes;
  llvm::DenseMap<mlir::Value, unsigned> innerAxes;
};

/// The strides of a tile that is row-major but for `inner`, along which elements are adjacent.
Extents stridesWithInner(llvm::ArrayRef<int64_t> shape, unsigned inner);

} // namespace despina::cpu::lower
