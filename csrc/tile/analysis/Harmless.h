// Whether code can run on arbitrary values and do no harm: no fault, no output, no endless loop.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

inline bool isHarmless(mlir::Operation &op) {
  // A Bessel function takes a step for each order.
  if (auto call = mlir::dyn_cast<LibraryCallOp>(op))
    return !call.getSymbol().starts_with("__nv_jn") && !call.getSymbol().starts_with("__nv_yn");
  return !op.getNumRegions() && mlir::isMemoryEffectFree(&op) && !mlir::isa<InlineAsmOp>(op);
}

/// For the region of a reduction or scan.
inline bool isHarmless(mlir::Block &combiner) {
  return llvm::all_of(combiner, [](mlir::Operation &op) { return isHarmless(op); });
}

} // namespace despina::tile
