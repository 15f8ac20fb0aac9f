// Position: which element of a tile a loop nest is at, in terms of the nest's counters.
//
// A nest has one counter for each axis of its tile whose extent is not 1. Ops that only rearrange
// elements cost nothing: they change the position at which their source is read.
//
//   nest over 64x32 with counters (i, j)     y at (i, j)
//   y = permute x                            x at (j, i)
//   x = broadcast w : 32x1                   w at (j, 0)
//   w = slice v from [1, 0] by [2, 1]        v at (2j + 1, 0)
#pragma once

#include "tile/ir/Tile.h"

#include <map>

namespace despina::cpu::lower {

using Extents = llvm::SmallVector<int64_t, 4>;

/// `start` plus a multiple of each counter.
struct Index {
  int64_t start = 0;
  /// By the counter's number. No step is zero.
  std::map<unsigned, int64_t> steps;

  int64_t stepAlong(unsigned counter) const;
  /// Adds `factor` times `other`.
  void add(const Index &other, int64_t factor);
  auto operator<=>(const Index &) const = default;
};

/// One index for each axis. A scalar's has none.
using Position = std::vector<Index>;
/// A value at a position.
using Element = std::pair<mlir::Value, Position>;

struct ElementOrder {
  bool operator()(const Element &a, const Element &b) const {
    return a.first == b.first ? a.second < b.second : a.first.getImpl() < b.first.getImpl();
  }
};

inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) { return tile::shapeOf(value.getType()); }

/// The extents of the counters of a nest over `shape`. There is always one at least.
Extents countersFor(llvm::ArrayRef<int64_t> shape);
/// The position that visits each element of `shape` once.
Position spanning(llvm::ArrayRef<int64_t> shape);
/// The distance of `position` from the first element, in an array with these strides.
Index flatten(const Position &position, llvm::ArrayRef<int64_t> strides);
Extents rowMajorStrides(llvm::ArrayRef<int64_t> shape);

/// Whether each element of `op`'s results is one of its only operand, at an affine position. A
/// reshape that merges axes is no view.
bool isView(mlir::Operation *op);
/// Where `element`, of a view's result, lies in the view's source.
Element throughView(const Element &element);
/// Looks through views for as long as `mayPass` allows.
Element throughViews(Element element, llvm::function_ref<bool(mlir::Value)> mayPass);

/// The position at which `op` reads `operand` for its own element at `position`. `op` is
/// element-wise, an access, a splat or a join.
Position operandPosition(mlir::Operation *op, mlir::Value operand, const Position &position);

} // namespace despina::cpu::lower
