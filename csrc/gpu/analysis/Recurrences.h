// Recurrences: loops that keep a matrix in registers, and update it from a few vectors at a time.
//
//   for t in 0..T:
//     state = state * decay(t)[:, None] + key(t)[:, None] * value(t)[None, :]
//     store(out(t), sum(state * query(t)[:, None], 0))
//
// Linear attention and state-space models decode in this way. The steps are serial, so what counts
// is the latency of one: its loads, the work on each element of a vector, and its reductions.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// The matrix that `loop` carries; or null if the loop has something that should decide the layout
/// itself: an access to a tile of nearly that size, a dot or a gather.
mlir::Value stateOf(mlir::scf::ForOp loop);

} // namespace despina::gpu
