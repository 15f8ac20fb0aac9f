// What the ops of tensor memory need of the rest of an explicit kernel.
#pragma once

#include "gpu/ir/Gpu.h"
#include "gpu/target/Target.h"

namespace despina::gpu {

/// What is wrong with `op`; null if nothing is, or if it has nothing to do with tensor memory or
/// with block scaling.
const char *tensorMemoryFault(mlir::Operation *op, const Target &target);

} // namespace despina::gpu
