// Sharing: what the race detector needs to know of a kernel. This header names no MLIR header.
#pragma once

#include "tile/Module.h"

#include <set>

namespace mlir {
class Operation;
} // namespace mlir

namespace despina::tile {

/// Whether `op` is `store(p, load(p) + x)`, or a difference. Where addresses repeat in `p`, such a
/// store loses updates even though it writes equal values.
bool accumulates(mlir::Operation *op);

struct Sharing {
  /// For each parameter, the size of what it points to; zero if it is no pointer.
  std::vector<unsigned> elementBytes;
  /// The files and lines of the stores that accumulate.
  std::set<std::pair<std::string, unsigned>> accumulatingLines;
  /// For each parameter, whether all that goes through it is atomics for the whole GPU whose
  /// results are unused, as in a histogram. Those can neither race with each other nor order
  /// anything.
  std::vector<bool> isOnlyReduced;
  /// Whether inline PTX has a fence, an atomic or an ordered access.
  bool synchronizesInPtx = false;
};

Sharing sharingOf(const Module &module);

} // namespace despina::tile
