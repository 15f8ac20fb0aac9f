// The shared memory that an op owns.
#pragma once

#include "gpu/ir/Attributes.h"
#include "gpu/layout/Exchange.h"
#include "gpu/layout/Vectors.h"
#include "gpu/target/Target.h"

namespace despina::gpu {

inline constexpr unsigned TensorMapBytes = 128;

struct SharedUse {
  uint32_t bytes = 0;
  uint32_t alignment = 1;
};

/// A ring, or scratch.
SharedUse sharedUseOf(mlir::Operation *op, const Target &target, unsigned ownWarps);

/// The end of the last area that has been placed.
uint32_t sharedBytesOf(mlir::func::FuncOp kernel);

Exchange exchangeFor(ConvertLayoutOp convert, const Target &target);

/// What each `cp.async` of `copy` moves.
VectorShape vectorOf(AsyncCopyOp copy);
/// Whether each vector has the 4 bytes that `cp.async` needs, and lies whole in the buffer too.
bool copiesWholeVectors(AsyncCopyOp copy);

/// From the start of one stage to the next. TMA writes only at multiples of 128 bytes.
uint32_t stageStride(AllocOp ring);

} // namespace despina::gpu
