// Counting how often a block has run, which gives the phase of an mbarrier that it uses once a run.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// An `i32` that says, throughout `block`, how many times it has run before. The loops and branches
/// around it are replaced by ones that carry the count. Their blocks stay the same.
mlir::Value countRuns(mlir::Block &block);

} // namespace despina::gpu
