// CombinedAxes: choose an access's layout so that the reduction or scan of its tile moves little.
//
// Dealt out in memory order, a 16x512 tile has its rows spread over warps, so a sum over them needs
// shared memory and a barrier. With the warps side by side instead, each still reads whole cache
// lines, and the sum stays within a warp. A scan down the rows also wants each thread's rows to be
// consecutive, which leaves one total for each thread to pass on.
//
// Any layout is legal, so the choice is by an estimate of the accesses, shuffles and barriers.
#pragma once

#include "gpu/ir/Gpu.h"
#include "gpu/layout/Coalescing.h"

namespace despina::gpu {

struct CombiningLayout {
  Layout layout;
  /// The reduction or scan that it serves.
  mlir::Operation *served;
};

/// For the access that loads or stores `tile`. Nothing if the pattern's best layout does as well.
std::optional<CombiningLayout> layoutForCombining(mlir::Value tile, const MemoryPattern &pattern,
                                                  unsigned numWarps);

/// For the state of a recurrence (Recurrences.h). Each thread gets a block of adjacent rows and
/// columns, so that it loads its part of each vector at once. Nothing if no such layout also suits
/// the accesses to the state before and after the loop.
std::optional<Layout> layoutForState(mlir::BlockArgument state, unsigned numWarps);

} // namespace despina::gpu
