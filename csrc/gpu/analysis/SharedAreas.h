// SharedAreas: the sizes and lifetimes of all that a kernel keeps in shared memory, and their
// places.
//
// Two areas may overlap if their lifetimes do not; InsertBarriers then keeps the threads from
// racing over them. Small areas are kept apart while there is room, since a barrier saved between
// two reductions is worth more than their few bytes.
#pragma once

#include "gpu/ir/SharedUse.h"

namespace despina::gpu {

struct SharedArea {
  mlir::Operation *owner;
  SharedUse use;
  /// Positions in the program: the owner's, and those between which the area is in use.
  unsigned position, firstUse, lastUse;
  /// The partition that it belongs to, or null for the kernel's own warps.
  mlir::Region *partition = nullptr;
  bool small = false;
  uint32_t offset = 0;
};

/// Requires layouts, on which the scratch of conversions and reductions depends.
llvm::SmallVector<SharedArea> findSharedAreas(mlir::func::FuncOp kernel, const Target &target,
                                              unsigned ownWarps);

bool areInUseTogether(const SharedArea &one, const SharedArea &other);

/// Gives each area its offset, the largest first, and returns the bytes that they take in all.
uint32_t placeSharedAreas(llvm::MutableArrayRef<SharedArea> areas);

} // namespace despina::gpu
