// What passes and emission both need to know of the region of a reduction or scan.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// Whether running the combiner on arbitrary values can do no harm: no fault, no output, and no
/// endless loop.
inline bool isHarmless(mlir::Block &combiner) {
  return llvm::all_of(combiner, [](mlir::Operation &op) {
    return !op.getNumRegions() && mlir::isMemoryEffectFree(&op) &&
           !mlir::isa<tile::InlineAsmOp>(op);
  });
}

} // namespace despina::gpu
