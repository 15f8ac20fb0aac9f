// Work that outlasts the op that starts it.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// A result that is still in flight may only be waited for, accumulated into, or passed on by
/// control flow. Returns an op that does anything else with it, or null.
mlir::Operation *earlyUserOf(WgmmaOp product);

/// The first wait that surely follows `op`, a product, a TMA store or a `cp.async`, and leaves
/// none of its kind pending. For one that a worker started, the fork's rejoin will do. Null if
/// there is none.
mlir::Operation *drainAfter(mlir::Operation *op);

} // namespace despina::gpu
