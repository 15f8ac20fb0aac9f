// What the ops of a kernel that was written by hand do to shared memory, and so where its warps
// must wait for one another.
//
// The author's mbarriers and waits order asynchronous work. What is left to the compiler is that an
// op speaks for the whole partition, though one thread issues it or each thread waits for its own:
//
// - Work in flight is checked against earlier accesses when it starts. It counts as an access
//   itself at each wait that may retire it, since other warps may not have got that far.
// - What an mbarrier tracks never counts. Whoever needs it waits there.
// - An arrival hands over all that the partition has done.
#pragma once

#include "gpu/ir/Attributes.h"
#include "gpu/target/Target.h"

namespace despina::gpu {

struct SharedAccess {
  uint32_t begin, end;
  bool writes;
  /// Accesses with the same non-null keeper, in the same manner, are ordered by other means.
  mlir::Operation *keeper;
  mlir::Attribute manner;

  bool overlaps(const SharedAccess &other) const { return begin < other.end && other.begin < end; }
  bool conflictsWith(const SharedAccess &other) const {
    return (writes || other.writes) && overlaps(other) &&
           !(keeper && keeper == other.keeper && manner == other.manner);
  }
  bool operator==(const SharedAccess &) const = default;
};

using SharedAccessList = llvm::SmallVector<SharedAccess>;

struct SharedEffects {
  /// What earlier accesses must not conflict with.
  SharedAccessList checked;
  /// What later ones must not.
  SharedAccessList recorded;
  /// Whether every earlier access of another thread must be over, in global memory too.
  bool handsOver = false;
};

/// Leaves out the op's scratch. Requires shared memory to be allocated.
SharedEffects sharedEffectsOf(mlir::Operation *op, const Target &target);

/// The bytes that `buffer` may cover.
SharedAccessList bytesOf(mlir::Value buffer, bool writes);

} // namespace despina::gpu
