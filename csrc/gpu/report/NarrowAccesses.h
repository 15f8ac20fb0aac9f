// Why the address analysis allowed an access less than the widest vector.
#pragma once

#include "tile/analysis/Guards.h"

namespace despina::gpu {

struct NarrowAccess {
  mlir::Location location;
  /// The most elements that one instruction may access.
  int64_t vector;
  /// What forbids twice as many: "extent", "contiguity", "lookup", "alignment" or "mask".
  const char *limit;
  /// The parameters in the addresses that are not known to be multiples of 16.
  llvm::SmallVector<unsigned> unaligned;
};

/// Requires accesses annotated, and no layouts assigned.
std::vector<NarrowAccess> findNarrowAccesses(mlir::func::FuncOp kernel, tile::GuardBuilder guards);

} // namespace despina::gpu
